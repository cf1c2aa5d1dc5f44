"""`where`, and the conditions that analyses ask of each row."""

import polars as pl

from regpipe.load import AttentionNotice
from regpipe.load.views import FAULT, VALUE, view
from regpipe.prepare.rows import Step, first_flag, holds, rows
from regpipe.prepare.sql import Sql


class Where(Step):
    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        passed, frame = holds(self.sql, frame)
        faults = first_flag(frame, [view(FAULT, name) for name in self.sql.names])
        if faults is not None:  # a row that a typo leaves undecided stays, to be reported
            passed = passed.set(passed.is_null() & faults.is_not_null(), True)
        self.tally.add(removed=int((~passed).sum()), kept=int(passed.sum()), unknown=passed.null_count())
        if passed.has_nulls():
            empty = (
                name
                for name in self.sql.names
                if frame[view(VALUE, name)].filter(passed.is_null()).has_nulls()
            )
            self.tally.example = self.tally.example or next(empty, None)
        return frame.filter(passed)

    def summary(self) -> list[str]:
        counts = self.tally.counts
        return [f"{self.sql.setting}: keeps {counts['kept']:,} of {rows(counts.total())}"]

    def notices(self) -> list[str]:
        unknown = self.tally.counts["unknown"]
        removed = f"{self.sql} removed {rows(unknown)}"
        if name := self.tally.example:
            advice = (
                f'Add "OR {name} IS NULL" to keep such rows, or "AND {name} IS NOT NULL" if they should go.'
            )
            return [AttentionNotice(f"{removed} only because a cell was empty. {advice}")]
        undefined = f"{removed} for which it is undefined, as the log of a negative number is."
        return [AttentionNotice(undefined)] if unknown else []


class RowCondition(Step):
    """Adds a column that is true, false, or null where the condition is unknown."""

    def __init__(self, name: str, sql: Sql) -> None:
        self.name, self.sql = name, sql

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        outcome, frame = holds(self.sql, frame)
        return frame.with_columns(outcome.alias(self.name))

"""`where`, and the conditions that analyses ask of each row."""

import polars as pl

from regpipe.load import AttentionNotice
from regpipe.load.views import FAULT, VALUE, view
from regpipe.prepare.rows import Step, first_flag, holds, rows
from regpipe.prepare.sql import Sql


class Where(Step):
    def __init__(self, sql: Sql) -> None:
        self.sql = sql
        self.removed = self.unknown = self._kept = 0
        self._empty_in: str | None = None

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        passed, frame = holds(self.sql, frame)
        faults = first_flag(frame, [view(FAULT, name) for name in self.sql.names])
        if faults is not None:  # a row that a typo leaves undecided stays, to be reported
            passed = passed.set(passed.is_null() & faults.is_not_null(), True)
        self.removed, self._kept = self.removed + int((~passed).sum()), self._kept + int(passed.sum())
        if passed.has_nulls():
            self.unknown += passed.null_count()
            empty = (
                name
                for name in self.sql.names
                if frame[view(VALUE, name)].filter(passed.is_null()).has_nulls()
            )
            self._empty_in = self._empty_in or next(empty, None)
        return frame.filter(passed)

    def summary(self) -> list[str]:
        return [
            f"{self.sql.setting}: keeps {self._kept:,} of {rows(self._kept + self.removed + self.unknown)}"
        ]

    def notices(self) -> list[str]:
        removed = f"{self.sql} removed {rows(self.unknown)}"
        if name := self._empty_in:
            advice = (
                f'Add "OR {name} IS NULL" to keep such rows, or "AND {name} IS NOT NULL" if they should go.'
            )
            return [AttentionNotice(f"{removed} only because a cell was empty. {advice}")]
        undefined = f"{removed} for which it is undefined, as the log of a negative number is."
        return [AttentionNotice(undefined)] if self.unknown else []


class RowCondition(Step):
    """Adds a column that is true, false, or null where the condition is unknown."""

    def __init__(self, name: str, sql: Sql) -> None:
        self.name, self.sql = name, sql

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        outcome, frame = holds(self.sql, frame)
        return frame.with_columns(outcome.alias(self.name))

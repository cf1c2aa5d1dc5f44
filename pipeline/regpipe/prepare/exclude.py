"""[[exclude]]: rows that stay in the table with a reason, and out of the fit."""

from collections.abc import Sequence

import polars as pl

from regpipe.errors import DataError
from regpipe.load import AttentionNotice
from regpipe.load.sheet.headers import HELD_OUT, LINE
from regpipe.load.source import quoted
from regpipe.prepare.rows import KeyLink, Step, described, first_flag, holds, keys_of, rows
from regpipe.prepare.sql import Sql

MOST_NAMED = 5


def _held_out(frame: pl.DataFrame, reasons: pl.Series) -> pl.DataFrame:
    earlier = first_flag(frame, [HELD_OUT])
    return frame.with_columns((reasons if earlier is None else earlier.fill_null(reasons)).alias(HELD_OUT))


class ExcludeRule(Step):
    def __init__(self, sql: Sql, reason: str) -> None:
        self.sql, self._reason = sql, reason

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        matches, frame = holds(self.sql, frame)
        self.tally.add(matched=int(matches.sum()))
        return _held_out(frame, pl.select(pl.when(matches).then(pl.lit(self._reason))).to_series())

    def summary(self) -> list[str]:
        return [f"{self.sql.setting}: matches {rows(self.tally.counts['matched'])} ({self._reason})"]

    def notices(self) -> list[str]:
        notice = f"{self.sql} matches no row, so nothing was excluded as {quoted(self._reason)}."
        return [] if self.tally.counts["matched"] else [AttentionNotice(notice)]


class ExcludeList(Step):
    """A file's rules. Each matches the rows that agree with all its filled cells."""

    def __init__(self, name: str, table: pl.DataFrame, reasons: pl.Series, links: Sequence[KeyLink]) -> None:
        self._name, self._table, self._reasons, self._links = name, table, reasons, links
        self._rules = keys_of(table, links, is_own=False)
        self._filled = [
            tuple(on for on, cell in rule.items() if cell is not None)
            for rule in self._rules.iter_rows(named=True)
        ]
        if () in self._filled:
            raise DataError(
                f"{name}, line {table[LINE][self._filled.index(())]} has only a reason, and would exclude "
                "every row."
            )
        self._rules = self._rules.with_row_index("rule")

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys = keys_of(frame, self._links, is_own=True)
        found = [pl.DataFrame(schema={"row": pl.UInt32, "rule": pl.UInt32})]
        for on in set(self._filled):  # one join for each set of filled columns
            rules = self._rules.filter(pl.Series([each == on for each in self._filled]))
            found.append(keys.with_row_index("row").join(rules, on=on).select("row", "rule"))
        matches = pl.concat(found)
        self.tally.met.update(matches["rule"].unique())
        first = matches.group_by("row").min().sort("row")
        self.tally.add(matched=first.height)
        rule = pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True).scatter(first["row"], first["rule"])
        return _held_out(frame, self._reasons.gather(rule))

    def summary(self) -> list[str]:
        return [f"exclude ({self._name}): matches {rows(self.tally.counts['matched'])}"]

    def notices(self) -> list[str]:
        idle, named = sorted(set(range(self._table.height)) - self.tally.met), []
        for rule in idle[:MOST_NAMED]:
            names = [self._links[int(on)].other for on in self._filled[rule]]
            named.append(f"line {self._table[LINE][rule]} ({described(self._table, names, names, rule)})")
        more = f"; and {len(idle) - MOST_NAMED:,} more" if len(idle) > MOST_NAMED else ""
        return [AttentionNotice(f"In {self._name}, no row matches {'; '.join(named)}{more}.")] if idle else []

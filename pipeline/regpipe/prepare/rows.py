"""What the steps share: SQL and keys on a typed frame, and the flags that travel with its cells."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from regpipe.errors import DataError
from regpipe.load import as_text, cleaned
from regpipe.load.cells.contents import COMPACT
from regpipe.load.cells.keys import comparable, spelled_twice
from regpipe.load.cells.text import respelled, without_missing
from regpipe.load.source import quoted
from regpipe.load.views import FAULT, FLAGS, TEXT, VALUE, view
from regpipe.prepare.sql import Sql


def rows(count: int) -> str:
    return f"{count:,} {'row' if count == 1 else 'rows'}"


def without(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Unlike `drop`, this takes no name for a pattern."""
    gone = set(names)
    return pl.DataFrame([each for each in frame if each.name not in gone], height=frame.height)


def first_flag(frame: pl.DataFrame, columns: Iterable[str]) -> pl.Series | None:
    """Each row's first flag among these columns, of which a frame has only those that it needs."""
    flags = [frame[name] for name in columns if name in frame.columns]
    return pl.select(pl.coalesce(map(pl.lit, flags))).to_series() if flags else None


def flagged(frame: pl.DataFrame, names: Sequence[str], kinds: Sequence[str] = FLAGS) -> pl.DataFrame:
    """With these cells' flags added to those of their rows."""
    for kind in kinds:
        if (flags := first_flag(frame, [kind, *(view(kind, name) for name in names)])) is not None:
            frame = frame.with_columns(flags.alias(kind))
    return frame


def evaluate(sql: Sql, frame: pl.DataFrame, as_label: bool = False) -> tuple[pl.Series, list[str]]:
    """The values, and the names whose flags bear on them."""
    values = {name: frame[view(VALUE, name)] for name in sql.names}
    texts = {}
    for name in sql.labels | sql.copies if as_label else sql.labels:
        if view(TEXT, name) in frame.columns:
            # NA is missing, unless the SQL speaks of it.
            text, faults = cleaned(frame[view(TEXT, name)]), first_flag(frame, [view(FAULT, name)])
            is_missing = values[name].is_null() & ~text.is_in(sql.quoted).fill_null(False)
            texts[name] = text.set(is_missing if faults is None else is_missing & faults.is_null(), None)
    result, by_value = sql.evaluate(pl.DataFrame(values or None, height=frame.height), texts, as_label)
    return result, [name for name in sql.names if name in by_value]


def holds(sql: Sql, frame: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Whether a condition holds, and the frame with the faults of the cells that it read."""
    values, used = evaluate(sql, frame)
    return sql.as_condition(values), flagged(frame, used, [FAULT])


class LinkSide(NamedTuple):
    frame: pl.DataFrame
    name: str
    keys: pl.Series  # the distinct texts, where they are known

    @property
    def is_compact(self) -> bool:
        """Numbers like 20260131, which are dates if the other side's are."""
        is_numeric = self.frame[view(VALUE, self.name)].dtype.is_numeric()
        return is_numeric and len(self.keys) > 0 and self.keys.str.contains(COMPACT["%Y%m%d"]).all()


class KeyLink:
    """A column of the data and one of another table. Dates match by value, and the rest as keys do."""

    def __init__(self, own: LinkSide, other: LinkSide, table: str) -> None:
        self.own, self.other = own.name, other.name
        dtypes = {side.frame[view(VALUE, side.name)].dtype for side in (own, other) if not side.is_compact}
        if len({getattr(each, "time_zone", None) for each in dtypes if each == pl.Datetime}) > 1:
            raise DataError(f"{own.name} cannot be matched with {table}: only one side's times have a zone.")
        self.is_dated = bool(dtypes) and all(each in (pl.Date, pl.Datetime) for each in dtypes)
        self._dtype = pl.Date() if dtypes == {pl.Date()} else pl.Datetime("us")
        self._twice = spelled_twice(cleaned(own.keys), cleaned(other.keys))
        self._is_numeric = own.frame[view(VALUE, own.name)].dtype.is_numeric()
        self._is_plain = len(own.keys) > 0 and self._spelled(own.keys).equals(own.keys)

    def _spelled(self, cells: pl.Series) -> pl.Series:
        text = cleaned(as_text(cells))
        # Among numbers NA is an empty cell, and among labels it may be Namibia.
        return comparable(without_missing(text, (), any_case=True) if self._is_numeric else text, self._twice)

    def key(self, frame: pl.DataFrame, is_own: bool) -> pl.Series:
        name = self.own if is_own else self.other
        if self.is_dated:
            days = frame[view(VALUE, name)]
            days = as_text(days).str.to_date("%Y%m%d", strict=False) if days.dtype.is_numeric() else days
            return days.cast(self._dtype)
        cells = typed(frame, name)
        is_ready = is_own and self._is_plain and cells.dtype == pl.String
        return cells if is_ready else respelled(cells, self._spelled)


def keys_of(frame: pl.DataFrame, links: Sequence[KeyLink], is_own: bool) -> pl.DataFrame:
    """A column for each link, named by its place."""
    keys = {str(n): link.key(frame, is_own) for n, link in enumerate(links)}
    return pl.DataFrame(keys or None, height=frame.height)


def typed(frame: pl.DataFrame, name: str) -> pl.Series:
    return frame[view(TEXT if view(TEXT, name) in frame.columns else VALUE, name)]


def described(frame: pl.DataFrame, names: Iterable[str], headers: Iterable[str], row: int) -> str:
    """A row's keys, as in `site = Leeds, day = 2026-01-31`."""
    values = (
        frame[view(VALUE, name)] if frame[view(VALUE, name)].dtype.is_temporal() else typed(frame, name)
        for name in names
    )
    cells = (as_text(each.slice(row, 1))[0] for each in values)
    return ", ".join(f"{header} = {quoted(cell or '')}" for header, cell in zip(headers, cells, strict=True))


@dataclass
class Tally:
    """All that is kept from one frame to the next, so that shares can be prepared side by side."""

    counts: Counter[str] = field(default_factory=Counter)
    met: set[Any] = field(default_factory=set)
    example: str | None = None  # the first

    def add(self, **counts: int) -> None:
        self.counts.update(counts)

    def merge(self, later: "Tally") -> None:
        self.add(**later.counts)
        self.met |= later.met
        self.example = self.example or later.example


class Step:
    """Takes the frames one by one, the first of them without rows, and keeps count."""

    @cached_property
    def tally(self) -> Tally:
        return Tally()

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        raise NotImplementedError

    def count_kept(self, frame: pl.DataFrame) -> None:
        """Is shown the rows that have passed all the steps."""

    def summary(self) -> list[str]:
        return []

    def notices(self) -> list[str]:
        return []

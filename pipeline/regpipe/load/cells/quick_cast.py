"""Pieces in which every cell is a bare number or an ISO date, read by one cast. Most pieces are."""

import re
from dataclasses import dataclass

import polars as pl

from regpipe.config.data import Reading
from regpipe.load.cells.dates import iso_dates
from regpipe.load.cells.numbers import bare_numbers
from regpipe.load.cells.spellings import ORDERS, Family, is_compact, rivals
from regpipe.load.cells.text import MISSING, without_missing

GLANCE = 200  # cells


@dataclass(frozen=True, eq=False, repr=False)
class QuickCast:
    values: pl.Series
    family: Family
    readers: tuple[str, ...]  # the spellings that give these values
    mark: str = ""
    has_clock: bool = False
    has_rival: bool = False  # each cell is like 1.250 or 980, which the other decimal mark reads too


def quick_cast(cells: pl.Series, settings: Reading) -> QuickCast | None:
    """None where the cells must be weighed one by one, which comes to the same and takes longer."""
    glance = [cell for cell in cells.head(GLANCE).to_list() if cell and cell not in MISSING]
    if not glance or is_compact(settings.date_format):
        return None
    if re.match(r"\d{4}-\d\d-\d\d", glance[0]):
        cast = None if settings.date_format else _dates(cells, has_clock=":" in glance[0])
    else:
        cast = _numbers(cells, glance, settings) if re.fullmatch(r"[-+.,\d][-+.,\deE]*", glance[0]) else None
    if cast and cast.values.null_count() > cells.null_count():
        unread = cells.filter(cast.values.is_null()).unique()
        return None if without_missing(unread, settings.missing, any_case=True).count() else cast
    return cast


def bare_dtype(cells: pl.Series, cast: QuickCast | None) -> pl.DataType | None:
    """The type in which a CSV parser would have read these cells to the same effect, if there is one."""
    if not cast:
        return cells.dtype if cells.dtype.is_numeric() else None
    is_sure = "." in cast.readers and not cast.has_rival and cast.values.count() == cells.count()
    return (
        cast.values.dtype if is_sure and (cast.values.dtype == pl.Int64 or len(cast.readers) == 1) else None
    )


def _dates(cells: pl.Series, has_clock: bool) -> QuickCast | None:
    if (read := iso_dates(cells)) is None:
        return None
    return QuickCast(read["value"], "date", ORDERS, read["mark"][0], has_clock)


def _numbers(cells: pl.Series, glance: list[str], settings: Reading) -> QuickCast | None:
    seen = " ".join(glance)
    marks = [mark for mark in ".," if mark in seen]
    if not marks and (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count():
        return QuickCast(whole, "number", rivals("number", settings))
    marks = marks or [mark for mark in ".," if cells.str.contains(mark, literal=True).any()]
    if not marks:
        return QuickCast(bare_numbers(cells, "."), "number", rivals("number", settings))
    if len(marks) > 1 or marks[0] not in rivals("number", settings):
        return None
    point = marks[0]
    # What cannot be a group of thousands: 1.5, 1.2345, 0.123, .123 and 1234.567.
    proof = r"P(?:\d{0,2}(?:\D|$)|\d{3}\S)|(?:^|[- +])0\d*P|(?:^|\D)P|\d{4}P".replace("P", f"[{point}]")
    proven = settings.decimal or re.search(proof, seen) or cells.str.contains(proof).any()
    return QuickCast(bare_numbers(cells, point), "number", (point,), has_rival=not proven)

"""Pieces in which every cell is a bare number or an ISO date, read by one cast. Most pieces are."""

import re
from dataclasses import dataclass

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.load.cells import spellings
from regpipe.load.cells.spellings import Family, is_compact, rivals, without_missing

GLANCE = 200  # cells


@dataclass(frozen=True)
class Plain:
    values: pl.Series
    family: Family
    readers: tuple[str, ...]  # the spellings that give these values
    mark: str = ""
    has_clock: bool = False
    has_rival: bool = False  # each cell is like 1.250 or 980, which the other decimal mark reads too


def read_plain(cells: pl.Series, data: DataConfig) -> Plain | None:
    """None where the cells must be weighed one by one, which comes to the same and takes longer."""
    glance = [cell for cell in cells.head(GLANCE).to_list() if cell and cell not in spellings.MISSING]
    if not glance or is_compact(data.date_format):
        return None
    if re.match(r"\d{4}-\d\d-\d\d", glance[0]):
        plain = None if data.date_format else _dates(cells, has_clock=":" in glance[0])
    else:
        plain = _numbers(cells, glance, data) if re.fullmatch(r"[-+.,\deE]+", glance[0]) else None
    if plain and plain.values.null_count() > cells.null_count():
        unread = cells.filter(plain.values.is_null()).unique()
        return None if without_missing(unread, data, any_case=True).count() else plain
    return plain


def bare_dtype(cells: pl.Series, plain: Plain | None) -> pl.DataType | None:
    """The type in which a CSV parser would have read these cells to the same effect, if there is one."""
    if not plain:
        return cells.dtype if cells.dtype.is_numeric() else None
    is_sure = "." in plain.readers and not plain.has_rival and plain.values.count() == cells.count()
    return (
        plain.values.dtype
        if is_sure and (plain.values.dtype == pl.Int64 or len(plain.readers) == 1)
        else None
    )


def _dates(cells: pl.Series, has_clock: bool) -> Plain | None:
    if (read := spellings.iso_dates(cells)) is None:
        return None
    return Plain(read["value"], "date", spellings.ORDERS, read["mark"][0], has_clock)


def _numbers(cells: pl.Series, glance: list[str], data: DataConfig) -> Plain | None:
    seen = " ".join(glance)
    marks = [mark for mark in ".," if mark in seen]
    if not marks and (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count():
        return Plain(whole, "number", rivals("number", data))
    marks = marks or [mark for mark in ".," if cells.str.contains(mark, literal=True).any()]
    if not marks:
        return Plain(spellings.bare_numbers(cells, "."), "number", rivals("number", data))
    if len(marks) > 1 or marks[0] not in rivals("number", data):
        return None
    point = marks[0]
    # What cannot be a group of thousands: 1.5, 1.2345, 0.123, .123 and 1234.567.
    proof = r"P(?:\d{0,2}(?:\D|$)|\d{3}\S)|(?:^|[- +])0\d*P|(?:^|\D)P|\d{4}P".replace("P", f"[{point}]")
    proven = data.decimal or re.search(proof, seen) or cells.str.contains(proof).any()
    return Plain(spellings.bare_numbers(cells, point), "number", (point,), has_rival=not proven)

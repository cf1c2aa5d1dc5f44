"""Polars' types: what kind each is, and one type for a column whose pieces differ."""

from collections.abc import Iterable

import polars as pl

from regpipe.load.cells.spellings import Family
from regpipe.load.cells.text import as_text
from regpipe.schema.account import Kind

# Text that a number gives back as it was, unlike 007, 1.10 or an ID of 16 digits.
SURE_NUMBER = r"^(?:-?(?:0|[1-9][0-9]{0,14})(?:\.(?:0|[0-9]{0,20}[1-9]))?(?:e[-+][0-9]{1,2})?|NA)$"
FAMILIES: dict[Kind, Family] = {
    "number": "number",
    "date": "date",
    "datetime": "date",
    "boolean": "boolean",
    "text": "text",
}


def kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype.is_temporal():
        return "date" if dtype == pl.Date else "datetime"
    return "boolean" if dtype == pl.Boolean else "text"


def family_of(dtype: pl.DataType) -> Family:
    return FAMILIES[kind_of(dtype)]


def lossless_dtypes(text: pl.DataFrame) -> dict[str, pl.DataType]:
    """For columns that the model does not use: numbers only where nothing is lost by it."""
    cells = pl.all().str
    sure = pl.DataFrame(
        [text[each.name] for each in text.select(cells.contains(SURE_NUMBER).all()) if each[0]]
    )
    numbers = sure.select(cells.contains("[.e]").filter(pl.all() != "NA").max())
    dtypes = {True: pl.Float64(), False: pl.Int64(), None: pl.Null()}
    return dict.fromkeys(text.columns, pl.String()) | {each.name: dtypes[each[0]] for each in numbers}


def label_dtype(dtype: pl.DataType) -> pl.DataType:
    """The type that a key or a cluster's name is kept in."""
    if dtype == pl.Datetime and getattr(dtype, "time_zone", None):
        return pl.Datetime("us", "UTC")
    is_text = kind_of(dtype) == "text" and dtype != pl.Null
    return pl.String() if is_text or dtype in (pl.Decimal, pl.Time, pl.Duration) else dtype


def common_dtype(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """A type that holds the values of all these types; at worst, text."""
    dtypes = set(dtypes) - {pl.Null()}
    if len(dtypes) == 1:
        return dtypes.pop()
    if dtypes and all(dtype.is_numeric() and dtype not in (pl.UInt64, pl.Int128) for dtype in dtypes):
        return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
    zones = {getattr(dtype, "time_zone", None) is not None for dtype in dtypes}
    if len(zones) == 1 and all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        return pl.Datetime("us", "UTC" if zones.pop() else None)
    return pl.String()


def conformed(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if cells.dtype == dtype:
        return cells
    if dtype == pl.String:
        return as_text(cells)
    if cells.dtype == pl.String:  # numbers and NA, as `lossless_dtypes` found
        return cells.cast(dtype, strict=False) if dtype.is_numeric() else cells.clear(len(cells)).cast(dtype)
    return cells.cast(dtype)

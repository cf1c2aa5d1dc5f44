"""A table's rows as a worksheet's XML, made a column at a time. Cell by cell is ten times as slow."""

from collections.abc import Mapping
from datetime import date

import polars as pl

from regpipe.load import as_text

CELL_CHARACTERS = 32_767
CUT = "… [cut]"
FIRST_DAY = date(1900, 3, 1)  # Excel's calendar is wrong before this
SERIAL_OF_1970 = 25_569
# XML cannot hold these, so ECMA-376 spells them _xHHHH_; text that looks so has its underscore spelled too.
UNWRITABLE = (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {chr(code): f"_x{code:04X}_" for code in UNWRITABLE}


def held(cells: pl.Series) -> pl.Series:
    """The cells in a type that Excel holds without loss; else as text."""
    dtype = cells.dtype
    if dtype == pl.Float32:
        return cells.cast(pl.String).cast(pl.Float64)
    if dtype in (pl.Float64, pl.Boolean):
        return cells
    if dtype.is_numeric() and cells.cast(pl.String).str.count_matches(r"\d").le(15).all():
        return cells.cast(pl.Float64)
    if dtype == pl.Datetime and getattr(dtype, "time_zone", None):
        cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (pl.Date, pl.Datetime) and cells.dt.date().is_between(FIRST_DAY, date.max).all():
        return cells
    text = as_text(cells)
    too_long = (text.str.len_chars() > CELL_CHARACTERS).fill_null(False)
    return (text.str.head(CELL_CHARACTERS - len(CUT)) + CUT).zip_with(too_long, text)


def rows_as_xml(columns: pl.DataFrame, first: int, styles: Mapping[object, int]) -> bytes:
    """`columns` are `held`, and start in the sheet's row `first`. `styles` are those of dates and times."""
    cells = (_cell(pl.col(name), dtype, styles).fill_null("<c/>") for name, dtype in columns.schema.items())
    number = pl.int_range(first, first + pl.len())
    row = pl.concat_str(pl.lit('<row r="'), number, pl.lit('">'), *cells, pl.lit("</row>"))
    xml: bytes = columns.select(row.str.join().cast(pl.Binary)).item()
    return xml


def _cell(value: pl.Expr, dtype: pl.DataType, styles: Mapping[object, int]) -> pl.Expr:
    if dtype == pl.Boolean:
        return pl.format('<c t="b"><v>{}</v></c>', value.cast(pl.UInt8))
    if dtype.is_temporal():
        serial = value.cast(pl.Datetime("us")).dt.epoch("us") / 86_400e6 + SERIAL_OF_1970
        return pl.format(f'<c s="{styles[dtype.base_type()]}"><v>{{}}</v></c>', serial)
    if dtype.is_float():
        word = pl.format('<c t="inlineStr"><is><t>{}</t></is></c>', pl.when(~value.is_finite()).then(value))
        return word.fill_null(pl.format("<c><v>{}</v></c>", value))
    text = value.str.replace_all("_(x[0-9a-fA-F]{4})", "_x005F_$1").str.replace_many(ESCAPES)
    return pl.format('<c t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>', text)

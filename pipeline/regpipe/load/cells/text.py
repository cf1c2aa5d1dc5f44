"""Cells as text: trimmed, missing, or written out from another type."""

import json
from collections.abc import Callable, Iterable

import polars as pl

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null")
# A spreadsheet's errors, in any language: #DIV/0!, #NAME?, #WERT!, #NV, Err:502.
SHEET_ERROR = r"^(?:#[¡¿]?[\p{Lu}/0_ ]+[!?]|#(?:NV|N/[BD]|GETTING_DATA)|Err:\d{3})$"
PADDING = " \t\n\r\0\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"


def without_missing(text: pl.Series, more: Iterable[str], *, any_case: bool) -> pl.Series:
    codes = [code.lower() if any_case else code for code in (*MISSING, *map(str.strip, more))]
    is_code = (text.str.to_lowercase() if any_case else text).is_in(codes)
    return text.set(is_code | text.str.contains(SHEET_ERROR), None)


def cleaned(cells: pl.Series) -> pl.Series:
    """Trimmed and in Unicode NFC, with the empty text as null."""
    text = cells.str.strip_chars(PADDING).replace("", None)
    return text if (text.str.len_bytes() == text.str.len_chars()).all() else text.str.normalize("NFC")


def distinct(cells: pl.Series) -> pl.Series:
    """In order of first appearance, at a third of the cost of `unique`."""
    return cells.gather(cells.hash().arg_unique())


def respelled(cells: pl.Series, spell: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`spell` is spent only once on each distinct cell."""
    new = spell(old := distinct(cells))
    if new.dtype == old.dtype and new.equals(old):
        return cells
    return cells.replace_strict(old, new, return_dtype=new.dtype).cast(new.dtype)


def as_text(cells: pl.Series) -> pl.Series:
    """Values as someone would type them: 7, not 7.0."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(cells.dtype, pl.Datetime):
        whole = "." + "0" * {"ms": 3, "us": 6, "ns": 9}[cells.dtype.time_unit]
        return cells.dt.to_string("iso").str.replace(f"{whole}+", "+", literal=True).str.strip_suffix(whole)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Time:
        return cells.dt.to_string("%H:%M:%S%.f")
    if cells.dtype.is_nested() and "Binary" in str(cells.dtype):  # on which Polars' encoder panics
        texts = [None if cell is None else json.dumps(cell, default=_hex_or_text) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    if cells.dtype.is_nested():
        wrapped = cells.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(pl.struct("v")))
        text = wrapped.to_series().struct.json_encode().str.extract(r'(?s)^\{"v":(.*)\}$')
        return text.alias(cells.name)
    return cells.cast(pl.String)


def _hex_or_text(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def quick_then_slow(
    text: pl.Series, quick: pl.DataFrame, slow: Callable[[pl.Series], pl.DataFrame]
) -> pl.DataFrame:
    """Regular expressions are spent only on the cells that the quick reading left."""
    left = (quick["value"].is_null() & text.is_not_null()).arg_true()
    if left.is_empty():
        return quick
    rest = slow(text.gather(left))
    return pl.DataFrame([column.rechunk().scatter(left, rest[column.name]) for column in quick])


def unmarked(values: pl.Series, mark: str = "") -> pl.DataFrame:
    return values.to_frame("value").with_columns(mark=pl.lit(mark))

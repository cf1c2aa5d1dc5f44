"""CSV that a spreadsheet opens correctly and never runs."""

import codecs
import io
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from regpipe.load.cells.spellings import as_text

ROWS_AT_ONCE = 100_000
# The start of a formula, also behind white space or in full width.
FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
NUMBER = r"^ *[-+](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%? *$"
# Where a spreadsheet splits at semicolons or tabs, a cell can also start after one.
FORMULA_INSIDE = r'([;\t\r\n])([ "]*[=+\-@＝＋－＠])'


def write_csv(batches: Iterable[pl.DataFrame], file: Path) -> None:
    with file.open("wb") as stream:
        stream.write(codecs.BOM_UTF8)  # without it, Excel takes the file for Windows-1252
        for number, batch in enumerate(batches):
            if number == 0:
                stream.write(_csv(pl.DataFrame([[name] for name in batch.columns])))
            for rows in batch.iter_slices(ROWS_AT_ONCE):
                stream.write(_csv(rows))


def _csv(rows: pl.DataFrame) -> memoryview:
    """Through memory, so that a full disk is Python's own OSError."""
    buffer = io.BytesIO()
    pl.DataFrame([_shown(cells.alias(str(place))) for place, cells in enumerate(rows)]).write_csv(
        buffer, include_header=False
    )
    return buffer.getbuffer()


def _shown(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date):
        return cells
    text = as_text(cells)
    if not text.str.contains(f"{FORMULA}|{FORMULA_INSIDE}").any():
        return text
    text = text.str.replace_all(FORMULA_INSIDE, "$1'$2")
    runs = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return ("'" + text).zip_with(runs.fill_null(False), text).alias(cells.name)

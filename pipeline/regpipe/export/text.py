"""CSV that a spreadsheet opens correctly and never runs."""

import codecs
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from regpipe.load import as_text
from regpipe.tables.files import system_errors

# The start of a formula, also behind white space or in full width.
FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
NUMBER = r"^ *[-+](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%? *$"
# Where a spreadsheet splits at semicolons or tabs, a cell can also start after one.
FORMULA_INSIDE = r'([;\t\r\n])([ "]*[=+\-@＝＋－＠])'
# Nearly every cell is like this, which one pass shows.
HARMLESS = rf"^(?:[^\s;=+\-@＝＋－＠][^;\t\r\n]*)?$|{NUMBER}"


def write_csv(batches: Iterable[pl.DataFrame], file: Path) -> None:
    with file.open("wb", buffering=0) as stream, system_errors(file):
        stream.write(codecs.BOM_UTF8)  # without it, Excel takes the file for Windows-1252
        for number, batch in enumerate(batches):
            if number == 0:
                _shown(pl.DataFrame([batch.columns])).transpose().write_csv(stream, include_header=False)
            if batch.height:
                _shown(batch).write_csv(stream, include_header=False)


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    shown = pl.DataFrame({str(place): _plain(cells.alias("")) for place, cells in enumerate(table)})
    harmless = shown.lazy().select(pl.col(pl.String).str.contains(HARMLESS).all()).collect()
    defused = [_defused(pl.col(each.name)) for each in harmless if not each.item()]
    return shown.with_columns(defused) if defused else shown


def _plain(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date) else as_text(cells)


def _defused(text: pl.Expr) -> pl.Expr:
    text = text.str.replace_all(FORMULA_INSIDE, "$1'$2")
    runs = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text).name.keep()

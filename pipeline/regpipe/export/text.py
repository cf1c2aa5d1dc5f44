"""CSV that a spreadsheet opens correctly and never runs."""

import codecs
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from regpipe.load import as_text
from regpipe.tables.files import system_errors

SIGNS = r"[=+\-@＝＋－＠\t\r]"  # most columns have none, which is quick to see
# The start of a formula, also behind white space or in full width.
FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
NUMBER = r"^ *[-+](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%? *$"
# Where a spreadsheet splits at semicolons or tabs, a cell can also start after one.
FORMULA_INSIDE = r'([;\t\r\n])([ "]*[=+\-@＝＋－＠])'


def write_csv(batches: Iterable[pl.DataFrame], file: Path) -> None:
    with file.open("wb", buffering=0) as stream, system_errors(file):
        stream.write(codecs.BOM_UTF8)  # without it, Excel takes the file for Windows-1252
        for number, batch in enumerate(batches):
            if number == 0:
                names = _shown(pl.Series(batch.columns)).to_list()
                pl.DataFrame([names], orient="row").write_csv(stream, include_header=False)
            shown = {str(place): _shown(cells) for place, cells in enumerate(batch)}
            pl.DataFrame(shown).write_csv(stream, include_header=False)


def _shown(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date):
        return cells
    text = as_text(cells.alias(""))
    if not (text.str.contains(SIGNS).any() and text.str.contains(f"{FORMULA}|{FORMULA_INSIDE}").any()):
        return text
    text = text.str.replace_all(FORMULA_INSIDE, "$1'$2")
    runs = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return ("'" + text).zip_with(runs.fill_null(False), text)

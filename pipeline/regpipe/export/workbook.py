"""All the tables as one workbook. What Excel cannot hold is carried over or reported, never just cut."""

import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from regpipe.load.cells.spellings import as_text

SHEET_ROWS = 1_048_575  # below the header
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
MOST_SHEETS = 3  # for one table; a workbook with more takes too long to write and to open
CUT = "… [cut]"
FIRST_DAY = date(1900, 3, 1)  # Excel's calendar is wrong before this

Batches = Callable[[], Iterator[pl.DataFrame]]


def write_workbook(tables: Mapping[str, Batches], file: Path) -> list[str]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    notices: list[str] = []
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        try:
            for name, batches in tables.items():
                notices += _write_table(book, name, batches)
            book.close()
        except (OSError, FileCreateError) as error:
            cause = error.args[0] if isinstance(error, FileCreateError) else error
            _abandon(book, cause)
            raise OSError(cause.errno, cause.strerror, file.name) from None
    return notices


def _abandon(book: Any, error: OSError) -> None:
    """XlsxWriter leaves its files open, and each would fail again, with a traceback, when it is collected."""
    held = [each for frame, _ in traceback.walk_tb(error.__traceback__) for each in frame.f_locals.values()]
    archives = [each for each in held if isinstance(each, ZipFile)]
    for stream in (*archives, *(sheet.row_data_fh for sheet in book.worksheets())):
        with suppress(OSError, ValueError):
            stream.close()


def _write_table(book: Any, name: str, batches: Batches) -> list[str]:
    shapes = [batch.shape for batch in batches()]
    rows, width = sum(height for height, _ in shapes), shapes[0][1] if shapes else 0
    if rows > MOST_SHEETS * SHEET_ROWS or width > SHEET_COLUMNS:
        notice = (
            f"{name} has {rows:,} rows and {width:,} columns, too many for tables.xlsx. "
            f"All of it is in {name}.parquet."
        )
        book.add_worksheet(name).write_string(0, 0, notice)
        return [notice]
    styles = {
        pl.Date: book.add_format({"num_format": "yyyy-mm-dd"}),
        pl.Datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    sheet, done, cut = None, 0, 0
    for batch in batches():
        sheet = sheet or _new_sheet(book, name, batch)
        for part in batch.iter_slices(50_000):
            columns = [_held(cells.alias("")) for cells in part]
            cut += sum(int(each.str.ends_with(CUT).sum()) for each in columns if each.dtype == pl.String)
            formats = [styles.get(cells.dtype.base_type()) for cells in columns]
            for row in zip(*(cells.to_list() for cells in columns), strict=True):
                if done and done % SHEET_ROWS == 0:
                    sheet = _new_sheet(book, f"{name} ({done // SHEET_ROWS + 1})", batch)
                _write_row(sheet, done % SHEET_ROWS + 1, row, formats)
                done += 1
    notices = []
    if rows > SHEET_ROWS:
        notices.append(f"In tables.xlsx, {name} has more rows than a sheet holds and goes on in {name} (2).")
    if cut:
        notices.append(
            f"In tables.xlsx, {cut:,} of the cells of {name} are longer than Excel's {CELL_CHARACTERS:,} "
            f'characters and end in "{CUT}". They are whole in {name}.parquet.'
        )
    return notices


def _new_sheet(book: Any, name: str, batch: pl.DataFrame) -> Any:
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True, "bottom": 1})
    sheet.freeze_panes(1, 0)
    for place, cells in enumerate(batch.head(100)):
        lengths = [12] if cells.dtype.is_float() else as_text(cells.alias("")).str.len_chars().drop_nulls()
        sheet.set_column(place, place, min(50, max(chain([len(cells.name), 8], lengths)) + 2))
        _write_text(sheet, 0, place, cells.name, bold)
    return sheet


def _held(cells: pl.Series) -> pl.Series:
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


def _write_row(sheet: Any, line: int, row: tuple[Any, ...], formats: list[Any]) -> None:
    for place, value in enumerate(row):
        if isinstance(value, float) and value - value == 0:
            sheet.write_number(line, place, value)
        elif isinstance(value, bool):
            sheet.write_boolean(line, place, value)
        elif isinstance(value, date):
            sheet.write_datetime(line, place, value, formats[place])
        elif value is not None:
            _write_text(sheet, line, place, str(value))


def _write_text(sheet: Any, line: int, place: int, text: str, style: Any = None) -> None:
    # XlsxWriter copies text of the form <r>…</r> into the file as markup, unless it is given in parts.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(line, place, text, style)

"""All the tables as one workbook. What Excel cannot hold is carried over or reported, never just cut."""

import io
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from regpipe.export.sheet_rows import CELL_CHARACTERS, CUT, held, rows_as_xml
from regpipe.load import as_text

SHEET_ROWS = 1_048_575  # below the header
SHEET_COLUMNS = 16_384
MOST_SHEETS = 3  # for one table; a workbook with more takes too long to write and to open
CELLS_AT_ONCE = 500_000
END_OF_ROWS = b"</sheetData>"

Batches = Callable[[], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Sheet:
    table: str
    start: int  # its first row in the table
    rows: int


def write_workbook(tables: Mapping[str, Batches], file: Path) -> list[str]:
    """XlsxWriter makes the workbook with its headings, and the rows are then put below them."""
    import xlsxwriter

    book = xlsxwriter.Workbook(empty := io.BytesIO(), {"in_memory": True})
    formats = {
        pl.Date: book.add_format({"num_format": "yyyy-mm-dd"}),
        pl.Datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    notices: list[str] = []
    sheets = [sheet for name in tables for sheet in _add_sheets(book, name, tables[name], formats, notices)]
    book.close()
    styles: dict[object, int] = {dtype: each.xf_index for dtype, each in formats.items()}
    by_file = {f"xl/worksheets/sheet{number}.xml": sheet for number, sheet in enumerate(sheets, 1)}
    cut = dict.fromkeys(tables, 0)
    with (
        ZipFile(empty) as headings,
        file.open("wb") as stream,
        ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=1) as whole,
        tempfile.TemporaryDirectory(dir=file.parent) as scratch,
    ):
        for name in headings.namelist():
            if not (sheet := by_file.get(name)) or not sheet.rows:
                whole.writestr(name, headings.read(name))
                continue
            # Through a file, since an entry of unknown size needs Zip64, which older programs cannot open.
            with Path(scratch, "sheet").open("wb") as xml:
                cut[sheet.table] += _fill(xml, headings.read(name), sheet, tables[sheet.table], styles)
            whole.write(xml.name, name)
    return notices + [
        f"In tables.xlsx, {count:,} of the cells of {name} are longer than Excel's {CELL_CHARACTERS:,} "
        f'characters and end in "{CUT}". They are whole in {name}.parquet.'
        for name, count in cut.items()
        if count
    ]


def _add_sheets(
    book: Any, name: str, batches: Batches, formats: Mapping[Any, Any], notices: list[str]
) -> list[Sheet]:
    rows, first = sum(batch.height for batch in batches()), next(batches())
    if rows > MOST_SHEETS * SHEET_ROWS or first.width > SHEET_COLUMNS:
        notices.append(
            f"{name} has {rows:,} rows and {first.width:,} columns, too many for tables.xlsx. "
            f"All of it is in {name}.parquet."
        )
        book.add_worksheet(name).write_string(0, 0, notices[-1])
        return [Sheet(name, 0, 0)]
    if rows > SHEET_ROWS:
        notices.append(f"In tables.xlsx, {name} has more rows than a sheet holds and goes on in {name} (2).")
    sheets = [Sheet(name, start, min(SHEET_ROWS, rows - start)) for start in range(0, rows or 1, SHEET_ROWS)]
    for number in range(len(sheets)):
        _add_headings(book, f"{name} ({number + 1})" if number else name, first, formats)
    return sheets


def _add_headings(book: Any, name: str, batch: pl.DataFrame, formats: Mapping[Any, Any]) -> None:
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True, "bottom": 1})
    sheet.freeze_panes(1, 0)
    for place, cells in enumerate(batch.head(100)):
        lengths = [12] if cells.dtype.is_float() else as_text(cells.alias("")).str.len_chars().drop_nulls()
        width = min(50, max(chain([len(title := cells.name), 8], lengths)) + 2)
        sheet.set_column(place, place, width, formats.get(cells.dtype.base_type()))
        # XlsxWriter copies text of the form <r>…</r> into the file as markup, unless it is given in parts.
        if title.startswith("<r>") and title.endswith("</r>"):
            sheet.write_rich_string(0, place, title[:1], title[1:2], title[2:])
        else:
            sheet.write_string(0, place, title, bold)


def _fill(
    xml: IO[bytes], headings: bytes, sheet: Sheet, batches: Batches, styles: Mapping[object, int]
) -> int:
    """Writes the sheet, and gives the number of cells that were cut."""
    above, _, below = headings.partition(END_OF_ROWS)
    last_column = re.findall(rb'<c r="([A-Z]+)1"', above)[-1]
    xml.write(re.sub(rb'(?<=<dimension ref=")[^"]*', b"A1:%s%d" % (last_column, sheet.rows + 1), above))
    seen, written, cut = 0, 0, 0
    for batch in batches():
        own = batch.slice(max(sheet.start - seen, 0), sheet.rows - written)
        seen += batch.height
        for part in own.iter_slices(max(1, CELLS_AT_ONCE // batch.width)):
            columns = pl.DataFrame([held(cells.alias(str(place))) for place, cells in enumerate(part)])
            cut += sum(int(each.str.ends_with(CUT).sum()) for each in columns if each.dtype == pl.String)
            xml.write(rows_as_xml(columns, written + 2, styles))
            written += part.height
    xml.write(END_OF_ROWS + below)
    return cut

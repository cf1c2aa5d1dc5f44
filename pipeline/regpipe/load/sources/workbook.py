"""A workbook -> the table on the sheet that has the wanted columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load.cells.spellings import as_text
from regpipe.load.sheet.headers import HEADER_ROWS, best_header, distinct_names, find, header_score
from regpipe.load.source import (
    Pieces,
    Source,
    UnsettledError,
    counting,
    first_line,
    quoted,
    without_blank_rows,
)

if TYPE_CHECKING:
    from fastexcel import ExcelReader

AS: tuple[Literal["string", "float", "boolean"], ...] = ("string", "float", "boolean")


def read(source: Source, file: Path, wanted: Sequence[str], data: DataConfig) -> Pieces:
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read_bytes())
        sheet, top = _find_table(book, source, wanted, data)
        texts, floats, flags = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars() for dtype in AS
        )
    except fastexcel.FastExcelError as error:
        raise DataError(
            f"{source.name} cannot be read as a workbook: {first_line(error)}. If it has a password, "
            "save a copy without; if it is a zip archive, unpack it."
        ) from None
    if texts.is_empty():
        return
    source.laid_out = True
    if len(book.sheet_names) > 1:
        source.unit = f"sheet {quoted(sheet)}, row"
        source.how.append(f"sheet {quoted(sheet)}")
    if top:
        source.how.append(f"header in row {top + 1}")
    names = distinct_names([cell or "" for cell in texts.row(top)], wanted, source.name)
    _, lines = without_blank_rows(texts[top + 1 :], counting(top + 2, texts.height - top - 1))
    columns = zip(names, texts[lines - 1], floats[lines - 1], flags[lines - 1], strict=True)
    frame = pl.DataFrame({name: _column(t, f, b, data.decimal) for name, t, f, b in columns})
    for cells in frame:
        if cells.dtype == pl.String and header_score([cells.name], wanted):
            _refuse_half_read_dates(cells, lines, source)
    yield frame, lines


def _refuse_half_read_dates(cells: pl.Series, lines: pl.Series, source: Source) -> None:
    """A spreadsheet that expects the month first makes 2 January of 01/02, and leaves 13/02 as text."""
    days = cells.str.extract(r"^\d{4}-\d\d-(\d\d)").drop_nulls()
    is_text = cells.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d\d")
    has_late_day = cells.filter(is_text).str.contains(r"^(?:\d\d?\D)?(?:1[3-9]|[23]\d)\D")
    if len(days) and is_text.any() and (days <= "12").all() and has_late_day.all():
        row = is_text.arg_true()[0]
        raise DataError(
            f"{source.place(lines[row])}: in {cells.name}, {quoted(cells[row])} is text, and only days up to "
            "the 12th are true dates, so the spreadsheet has probably swapped their day and month. "
            "Import the column into it again, with the right order."
        )


def _find_table(
    book: "ExcelReader", source: Source, wanted: Sequence[str], data: DataConfig
) -> tuple[str, int]:
    sheets = book.sheet_names
    if data.sheet:
        if not (named := find(data.sheet, sheets, source.name)):
            raise ConfigError(
                f"{source.name} has no sheet {quoted(data.sheet)}.{did_you_mean(data.sheet, sheets)} "
                f"Its sheets are: {', '.join(map(quoted, sheets))}."
            )
        sheets = [named]
    scores, tops = {}, {}
    for name in sheets:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
        rows = sheet.to_polars().fill_null("").rows()
        score, tops[name], _ = best_header(rows, wanted)
        scores[name] = (score, len(rows) > tops[name] + 1, sheet.visible == "visible")
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0] == len(wanted):
        raise UnsettledError(
            f"In {source.name}, the sheets {' and '.join(map(quoted, best))} each have the columns. "
            f"Name one under [data], as in sheet = {quoted(best[0])}."
        )
    return best[0], tops[best[0]]


def _column(texts: pl.Series, floats: pl.Series, flags: pl.Series, decimal: str | None) -> pl.Series:
    """A column's cells, from reading it three ways.

    As text, a number is rounded; as a float, the text "007" is 7; only a true number also reads as a flag.
    """
    is_number = flags.is_not_null() & floats.is_not_null() & ~texts.is_in(["true", "false"])
    typed = texts.filter(~is_number).drop_nulls()
    if typed.is_empty() and is_number.any():
        whole = ((floats == floats.round()) & (floats.abs() < 2**53)).all()
        return floats.cast(pl.Int64) if whole else floats
    # True numbers join those stored as text, in their spelling, and never only in the doubtful form 1.234.
    numbers = as_text(floats)
    if numbers.filter(is_number).str.contains(r"^-?(?:\d+|[1-9]\d{0,2}\.\d{3})$").all():
        numbers = numbers.str.replace(r"(\.\d{3})$", "${1}0")
    if decimal is None and typed.str.contains(r"^[^\pL]*\d,(\d\d?|\d{4,})[^\pL\d]*$").any():
        decimal = ","
    cells = numbers.str.replace(".", decimal or ".", literal=True).zip_with(is_number, texts)
    # A date cell reads as ISO text, and a time of day as one on Excel's day zero.
    cells = cells.str.replace("^1899-12-31 ", "1970-01-01 ")
    moments = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    days = cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    if cells.null_count() == moments.null_count() < len(cells):
        return moments.dt.date() if (days != cells).all() else moments
    return days

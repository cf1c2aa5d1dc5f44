"""A workbook -> the table on the sheet that has the wanted columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load.cells.text import as_text
from regpipe.load.sheet.headers import HEADER_ROWS, HeaderRow, distinct_names, find, find_header, header_score
from regpipe.load.source import (
    Pieces,
    Source,
    UnsettledError,
    counting,
    first_line,
    quoted,
    without_blank_rows,
)
from regpipe.load.sources.workbook_xml import UNCALCULATED, marked

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader

DAY = 86_400_000  # milliseconds
AS: tuple["DType", ...] = ("string", "float", "boolean")


def read(source: Source, file: Path, wanted: Sequence[str]) -> Pieces:
    import fastexcel

    try:
        book = fastexcel.read_excel(marked(file.read_bytes()))
        sheet, header = _find_table(book, source, wanted)
        texts, floats, flags = (_cells(book, sheet, dtype, source.settings.last_line) for dtype in AS)
        texts = _with_times(texts, book, sheet, header.place + 1)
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
    if (top := header.place) > 0:
        source.how.append(f"header in row {top + 1}")
    names = distinct_names([*header.cells, *[""] * texts.width][: texts.width], wanted, source.name)
    _, lines = without_blank_rows(texts[top + 1 :], counting(top + 2, texts.height - top - 1))
    columns = zip(names, texts[lines - 1], floats[lines - 1], flags[lines - 1], strict=True)
    frame = pl.DataFrame(
        {
            name: _column(_calculated(t.alias(name), lines, wanted, source), f, b, source.settings.decimal)
            for name, t, f, b in columns
        }
    )
    if (comment := source.settings.comment) and frame.dtypes[0] == pl.String:
        keep = ~frame.to_series().str.starts_with(comment).fill_null(False)
        frame, lines = frame.filter(keep), lines.filter(keep)
    for cells in frame:
        if cells.dtype == pl.String and header_score([cells.name], wanted):
            _refuse_half_read_dates(cells, lines, source)
    yield frame, lines


def _cells(book: "ExcelReader", sheet: str, dtype: "DType", rows: int | None) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype).to_polars()


def _with_times(texts: pl.DataFrame, book: "ExcelReader", sheet: str, first: int) -> pl.DataFrame:
    """A time, elapsed or of the day, reads as a date on or soon after day zero. It becomes 26:30:00."""
    early = [each.name for each in texts if each.str.contains(r"^(?:1899|19[0-2]\d)-\d\d-\d\d \d").any()]
    if not early:
        return texts
    lengths = _cells(book, sheet, "duration", texts.height)
    guessed = book.load_sheet(sheet, header_row=None, skip_rows=first).to_polars().schema
    for name in early:
        ms = lengths[name].dt.total_milliseconds()
        ms = ms.set(~texts[name].str.contains(r"^\d{4}-").fill_null(False), None)
        is_elapsed = guessed.get(name) == pl.Duration or (ms < 366 * DAY).all()
        size = ms.abs()
        parts = ((size // 60_000 % 60), (size // 1_000 % 60))
        written = (ms < 0).replace_strict({True: "-", False: ""}) + (size // 3_600_000).cast(pl.String)
        written += ":" + parts[0].cast(pl.String).str.zfill(2) + ":" + parts[1].cast(pl.String).str.zfill(2)
        written = (written + "." + (size % 1_000).cast(pl.String).str.zfill(3)).str.strip_suffix(".000")
        is_time = ((ms < DAY) | (is_elapsed and ms.is_not_null())).fill_null(False)
        texts = texts.with_columns(written.zip_with(is_time, texts[name]).alias(name))
    return texts


def _calculated(cells: pl.Series, lines: pl.Series, wanted: Sequence[str], source: Source) -> pl.Series:
    """A formula without a value does no harm in a column that nobody reads, or in a last row of totals."""
    is_blank = cells.eq_missing(UNCALCULATED)
    if is_blank[:-1].any() and header_score([cells.name], wanted):
        raise DataError(
            f"{source.place(lines.filter(is_blank)[0])}: {cells.name} holds formulas that were never "
            "calculated. Open the workbook in a spreadsheet program, recalculate and save it. Or work the "
            "column out under [columns], by another name."
        )
    return cells.set(is_blank, None)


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


def _find_table(book: "ExcelReader", source: Source, wanted: Sequence[str]) -> tuple[str, HeaderRow]:
    sheets = book.sheet_names
    if source.settings.sheet:
        if not (named := find(source.settings.sheet, sheets, source.name)):
            raise ConfigError(
                f"{source.name} has no sheet "
                f"{quoted(source.settings.sheet)}.{did_you_mean(source.settings.sheet, sheets)} Its sheets "
                f"are: {', '.join(map(quoted, sheets))}."
            )
        sheets = [named]
    scores, tops = {}, {}
    for name in sheets:
        depth = HEADER_ROWS + (source.settings.header_line or 0)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=depth, dtypes="string")
        rows = sheet.to_polars().fill_null("").rows()
        top = tops[name] = find_header(rows, wanted, source.settings)
        scores[name] = (top.score, len(rows) > top.place + 1, sheet.visible == "visible")
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0] and scores[best[0]][1]:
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
    # A date cell reads as ISO text.
    moments = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    days = cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    if cells.null_count() == moments.null_count() < len(cells):
        return moments.dt.date() if (days != cells).all() else moments
    return days

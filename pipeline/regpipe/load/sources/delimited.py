"""Delimited text -> pieces of text cells.

Polars parses a block whose rows are all regular. Any other block goes to Python's `csv`, which reads stray
quotes as a spreadsheet does and can say on which line a row is wrong.
"""

import codecs
import csv
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from regpipe.errors import DataError
from regpipe.load.sheet.headers import NOTE, has_figure
from regpipe.load.sheet.last_cell import is_cut, may_be_cut
from regpipe.load.sheet.text_layout import TextLayout, header_advice, is_word, lay_out, records
from regpipe.load.source import (
    AttentionNotice,
    Pieces,
    Source,
    UnsettledError,
    counting,
    quoted,
    without_blank_rows,
)
from regpipe.load.sources.text_blocks import (
    LONGEST_ROW,
    not_text,
    occurrences,
    pairs,
    up_to_line,
    utf8_blocks,
)

HEAD_BYTES = 500_000
REMEMBERED = 20_000  # bytes of the last rows
NOTICES = {
    "short": "has fewer cells than the header{more}. The missing ones were taken to be the last.",
    "words": "has words after its last column{more}. Those words were not read.",
    "gapped": "has too few cells{more}. Such rows were left out.",
}
END = "\x1e"  # a last row, which a quote that is still open would swallow


def read(source: Source, file: Path, wanted: Sequence[str]) -> Pieces:
    source.unit, source.laid_out = "line", True
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
    settings = source.settings
    blocks = utf8_blocks(source, file, settings.encoding)
    blocks = up_to_line(blocks, settings.last_line) if settings.last_line else blocks
    head = b""
    for block in blocks:
        head += block
        if len(head) >= HEAD_BYTES:
            break
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head or head.isspace():
        raise DataError(f"{source.name} is empty.")
    parser = _RowParser(source, lay_out(source, head[:HEAD_BYTES].decode(errors="replace"), wanted))
    start = 0
    for _ in range(parser.line - 1):
        start = head.find(b"\n", start) + 1 or len(head)
    yield pl.DataFrame(schema=dict.fromkeys(parser.names, pl.String)), counting(0, 0)
    rest = b""
    for block in chain([head[start:]], blocks):
        block = rest + block
        if settings.comment:
            block = re.sub(rb"(?m)^[ \t]*%b.*" % re.escape(settings.comment.encode()), b"", block)
        end = _end_of_rows(block)
        frame, lines, unfinished = parser.parse(block[:end])
        rest = unfinished + block[end:]
        yield frame, lines
        if len(rest) > LONGEST_ROW:
            raise DataError(
                f"{source.place(parser.line)} starts a row that is longer than the limit of 16 MB. "
                "Look there for a quote that is never closed."
            )
    if rest.strip():
        yield from parser.parse_last(rest)
    for kind, (first, count) in parser.noted.items():
        more = f", as have {count - 1:,} more" if count > 1 else ""
        notice = f"{source.place(first)} {NOTICES[kind].format(more=more)}"
        # Programs drop an empty last cell of text. Where it is a figure, another may be the one that is gone.
        is_harmless = kind == "words" or (kind == "short" and not parser.layout.ends_in_figures)
        source.notices.append(notice if is_harmless else AttentionNotice(notice))


def _end_of_rows(block: bytes) -> int:
    """The last line end that seems to lie outside quotes. The parser does not rely on it."""
    end = last = block.rfind(b"\n") + 1
    if b'"' not in block:
        return last
    quotes = occurrences(b'"', block[:end])
    for _ in range(100):
        if quotes % 2 == 0:
            return end or last
        earlier = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return last


class _RowParser:
    def __init__(self, source: Source, layout: TextLayout) -> None:
        self.source, self.layout = source, layout
        self.separator, self.names, self.width = layout.separator, layout.names, layout.width
        self.line = layout.first_line  # where the next block starts
        self.noted: dict[str, tuple[int, int]] = {}  # of each of NOTICES, the first line and the count
        self.last_rows = b""

    def parse(self, block: bytes) -> tuple[pl.DataFrame, pl.Series, bytes]:
        """The rows of some whole lines, their line numbers, and the start of a row that they do not end."""
        frame, lines, unfinished = (
            (self.source.bare and self._regular(block, self.source.bare))
            or self._regular(block, {})
            or self._irregular(block)
        )
        frame, lines = without_blank_rows(frame, lines)
        for spare in frame.get_columns()[len(self.names) :]:
            if (filled := spare.str.strip_chars() != "").any():
                raise self._too_many(lines.filter(filled)[0], self.width)
        frame = frame[:, : len(self.names)]
        frame.columns = self.names
        if frame.height:
            self.last_rows = (self.last_rows + block[-REMEMBERED:])[-REMEMBERED:]
        return frame, lines, unfinished

    def parse_last(self, rest: bytes) -> Pieces:
        """What follows the last whole row. With no line end after it, the file may have been cut there."""
        start = rest.rfind(b"\n") + 1
        frame, lines, unfinished = self.parse(rest[:start])
        yield frame, lines
        row, place = unfinished + rest[start:], self.source.place(self.line)
        if unfinished and not rest[start:]:
            raise self._unclosed(self.line)
        text = row.decode(errors="replace")
        rows = [cells for _, cells in records(f"{text}\n{END}", self.separator)]
        cells, is_open = rows[0], rows[-1] != [END]
        if is_open and unfinished:
            raise self._unclosed(self.line)
        if not "".join(cells).strip():
            return
        above = self.last_rows.decode(errors="replace").split("\n")[len(self.last_rows) == REMEMBERED : -1]
        above = [each.rstrip(" ").rpartition(self.separator)[2].strip('" ') for each in above if each]
        is_whole = len(cells) == len(self.names)
        is_cut_inside = is_whole and is_cut(cells[-1].strip(), above)
        is_note = re.match(NOTE, text) or (len(cells) == 1 and " " in text.strip() and not has_figure(cells))
        is_short = len(cells) < len(self.names) and "short" not in self.noted and not is_note
        if is_open or is_short or (is_cut_inside and self.layout.last_is_wanted):
            notice = f"{place}, the last, is cut off and was left out: {quoted(text)}. Is the file complete?"
            self.source.notices.append(AttentionNotice(f"{notice} If it is, end the line."))
            return
        if is_cut_inside or (is_whole and may_be_cut(cells[-1], above)):
            notice = (
                f"{place}, the last, may be cut off: it has no line end, and its last cell, "
                f"{quoted(cells[-1])}, seems short. It was read as it stands."
            )
            self.source.notices.append(AttentionNotice(notice))
        yield self.parse(row + b"\n")[:2]

    def _regular(
        self, block: bytes, bare: Mapping[int, pl.DataType]
    ) -> tuple[pl.DataFrame, pl.Series, bytes] | None:
        separator, has_quotes = self.separator.encode(), b'"' in block
        if separator == b" " or (has_quotes and pairs(b' "', block) and separator + b' "' in block):
            return None
        try:
            # A header of our own keeps Polars from judging the width, or a compression, by the first row.
            schema = {str(place): bare.get(place, pl.String()) for place in range(self.width)}
            header = self.separator.join(schema).encode() + b"\n"
            frame = pl.read_csv(header + block, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame.to_series(-1).has_nulls():  # Polars pads a short row without a word
            inside = self._count(frame, self.separator).sum() if has_quotes else 0
            missing = frame.height * (self.width - 1) + inside - occurrences(separator, block)
            if missing and missing != (self.width - 1) * len(re.findall(rb"(?m)^\n", block)):
                return None
        lines, length = counting(self.line, frame.height), frame.height
        if has_quotes:
            frame = frame.with_columns(pl.col(pl.String).replace("", None))
            if (length := occurrences(b"\n", block)) != frame.height:
                breaks = self._count(frame, "\n")
                if breaks.sum() + frame.height != length:
                    return None
                lines += breaks.cum_sum() - breaks
                self._refuse_swallowed_rows(frame.filter(breaks > 0), lines.filter(breaks > 0))
        self.line += length
        return frame, lines, b""

    def _irregular(self, block: bytes) -> tuple[pl.DataFrame, pl.Series, bytes]:
        try:
            text = block.decode()
        except UnicodeDecodeError as error:
            line = self.line + block.count(b"\n", 0, error.start)
            raise not_text(self.source.place(line), "UTF-8") from None
        ends, read = zip(*records(text + END, self.separator), strict=True)
        done = ends[-2] if len(ends) > 1 else 0
        unfinished = b"" if read[-1] == [END] else block.split(b"\n", done)[-1]
        lines = pl.Series((0, *ends)[:-2], dtype=pl.Int64) + self.line
        rows = self._mended(list(read[:-1]), lines, text)
        widths = pl.Series([len(row) if "".join(row).strip() else 0 for row in rows], dtype=pl.Int64)
        padded = ((row + [""] * self.width)[: self.width] for row in rows)
        columns = list(zip(*padded, strict=True)) or [()] * self.width
        frame = pl.DataFrame(
            [pl.Series(str(place), cells, pl.String).replace("", None) for place, cells in enumerate(columns)]
        )
        if done > len(rows):
            self._refuse_swallowed_rows(frame, lines)
        if (long := widths > self.width).any():
            raise self._too_many(lines.filter(long)[0], widths.filter(long)[0])
        self._note("short", lines.filter((widths > 1) & (widths < len(self.names))).to_list())
        self.line += done
        return frame, lines, unfinished

    def _mended(self, rows: list[list[str]], lines: pl.Series, text: str) -> list[list[str]]:
        """Without words that trail the last column. Between spaces, a gap is known only by its position."""
        layout, width, typed = self.layout, self.width, text.split("\n") if self.separator == " " else []
        for place, row in enumerate(rows):
            may_hide_a_gap = row and layout.spans and layout.ends_in_figures and is_word(row[-1])
            if not row or (len(row) == width and not may_hide_a_gap):
                continue
            if typed and (len(row) <= width or not has_figure(row[:width])):
                line = typed[lines[place] - self.line]
                is_note = re.match(NOTE, line)
                placed = None if is_note else layout.by_position(line)
                if not placed and len(row) < width and has_figure(row) and not is_note:
                    self._leave_out_gapped(lines[place], len(row))
                    rows[place] = []
                    continue
                row = placed or (row if len(row) == width else [line.strip()])
            if is_word(" ".join(row[width:])) and layout.ends_in_figures and not is_word(row[width - 1]):
                self._note("words", [lines[place]])
                del row[width:]
            rows[place] = row
        return rows

    def _leave_out_gapped(self, line: int, cells: int) -> None:
        if self.source.settings.bad_values == "error":
            raise UnsettledError(
                f"{self.source.place(line)} has {cells} cells, and the header has {len(self.names)}. "
                "Between spaces, nothing shows which is missing. Write NA there, or set bad_values = "
                '"exclude" under [data].'
            )
        self._note("gapped", [line])

    def _note(self, kind: str, lines: list[int]) -> None:
        if lines:
            first, count = self.noted.get(kind, (lines[0], 0))
            self.noted[kind] = (first, count + len(lines))

    def _refuse_swallowed_rows(self, frame: pl.DataFrame, lines: pl.Series) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        if self.width == 1:
            return
        cell = pl.col(pl.String).str
        breaks, separators = cell.count_matches("\n"), cell.count_matches(self.separator, literal=True)
        between_numbers = cell.contains(rf"\d{re.escape(self.separator)}|{re.escape(self.separator)}-?\d")
        like_rows = (breaks > 0) & (separators >= breaks * (self.width - 1)) & between_numbers
        like_rows &= cell.contains(rf"{re.escape(self.separator)}\S")  # prose has a space after a comma
        if (swallowed := frame.select(pl.any_horizontal(like_rows)).to_series()).any():
            raise self._unclosed(lines.filter(swallowed)[0])

    @staticmethod
    def _count(frame: pl.DataFrame, text: str) -> pl.Series:
        counts = pl.col(pl.String).str.count_matches(text, literal=True)
        return frame.select(pl.sum_horizontal(pl.zeros(pl.len(), pl.Int64), counts)).to_series()

    def _unclosed(self, line: int) -> DataError:
        return DataError(
            f"{self.source.place(line)} opens a quote that is not closed, and so takes in the rows below. "
            "Close it or remove it."
        )

    def _too_many(self, line: int, cells: int) -> DataError:
        return UnsettledError(
            f"{self.source.place(line)} has {cells} cells, and the header has {len(self.names)}. "
            f"A cell that holds a {quoted(self.separator)} must be in quotes.\nOr, under [data]: name every "
            f"column, as in {header_advice(self.names)}; if the table ends above, set last_line = {line - 1}."
        )

"""Delimited text -> pieces of text cells.

Polars parses a block whose rows are all regular. Any other block goes to Python's `csv`, which reads stray
quotes as a spreadsheet does and can say on which line a row is wrong.
"""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from regpipe.config.data import DataConfig
from regpipe.config.encoding import detect_encoding
from regpipe.errors import DataError
from regpipe.load import source as sources
from regpipe.load.sheet.headers import HEADER_ROWS, best_header, distinct_names, header_score
from regpipe.load.source import (
    Pieces,
    Source,
    UnsettledError,
    counting,
    quoted,
    without_blank_rows,
)

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are decimal
LONGEST_ROW = 16_000_000
HEAD_BYTES = 500_000
END = "\x1e"  # a last row, which a quote that is still open would swallow


def read(source: Source, file: Path, wanted: Sequence[str], data: DataConfig) -> Pieces:
    source.unit, source.laid_out = "line", True
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
    blocks = _utf8_blocks(source, file, data.encoding)
    head = b""
    for block in blocks:
        head += block
        if len(head) >= HEAD_BYTES:
            break
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head or head.isspace():
        raise DataError(f"{source.name} is empty.")
    parser = _parser(source, head[:HEAD_BYTES].decode(errors="replace"), wanted, data.separator)
    start = 0
    for _ in range(parser.line - 1):
        start = head.find(b"\n", start) + 1 or len(head)
    yield pl.DataFrame(schema=dict.fromkeys(parser.names, pl.String)), counting(0, 0)
    rest = b""
    for block in chain([head[start:]], blocks):
        block = rest + block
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
    if parser.short:
        source.notices.append(
            f"{source.place(parser.first_short)} has fewer cells than the header"
            + (f", as have {parser.short - 1:,} more" if parser.short > 1 else "")
            + ". The missing cells were taken to be the last ones, and empty."
        )


def _utf8_blocks(source: Source, file: Path, encoding: str | None) -> Iterator[bytes]:
    """The text in UTF-8 with Unix line ends. The first block that is not ASCII settles the encoding."""
    decoder, held = None, b""
    for block in _blocks(file):
        if not decoder and (encoding or not block.isascii() or b"\0" in block):
            encoding = codecs.lookup(encoding or detect_encoding(block)).name
            decoder = codecs.getincrementaldecoder(encoding)()
            if not encoding.startswith("utf-8"):
                source.how.append(encoding.upper().replace("CP125", "Windows-125"))
        if decoder and not str(encoding).startswith("utf-8"):
            try:
                block = decoder.decode(block).encode()
            except UnicodeError:
                raise _not_text(source.name, str(encoding)) from None
        block, held = held + block, b""
        if b"\r" in block:
            if block.endswith(b"\r"):  # its \n may open the next block
                block, held = block[:-1], b"\r"
            if _pairs(b"\r\n", block) == _occurrences(b"\r", block):
                block = block.replace(b"\r", b"")
            else:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block
    if held:
        yield b"\n"


def _blocks(file: Path) -> Iterator[bytes]:
    """Each up to a line end, which is found first so that the bytes are not copied again."""
    with file.open("rb") as stream:
        while True:
            start = stream.tell()
            stream.seek(start + sources.PIECE_BYTES)
            size = sources.PIECE_BYTES + len(stream.readline(LONGEST_ROW))
            stream.seek(start)
            if not (block := stream.read(size)):
                return
            yield block


def _not_text(place: str, encoding: str) -> DataError:
    return UnsettledError(
        f"{place} is not {encoding} text. If it is a text table, save it as UTF-8, "
        'or name its encoding under [data], as in encoding = "cp1250".'
    )


def _codes(block: bytes) -> npt.NDArray[np.uint8]:
    """NumPy counts and compares bytes several times as fast as `bytes` does."""
    return np.frombuffer(block, np.uint8)


def _occurrences(byte: bytes, block: bytes) -> int:
    return int(np.count_nonzero(_codes(block) == ord(byte)))


def _pairs(pair: bytes, block: bytes) -> int:
    return int(np.count_nonzero((_codes(block)[:-1] == pair[0]) & (_codes(block)[1:] == pair[1])))


def _end_of_rows(block: bytes) -> int:
    """The last line end that seems to lie outside quotes. The parser does not rely on it."""
    end = last = block.rfind(b"\n") + 1
    if b'"' not in block:
        return last
    quotes = _occurrences(b'"', block[:end])
    for _ in range(100):
        if quotes % 2 == 0:
            return end or last
        earlier = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return last


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of lines up to its end."""
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _parser(source: Source, head: str, wanted: Sequence[str], separator: str | None) -> "_Parser":
    """The header is the first row that, under some separator, holds all the wanted names."""
    if not separator and (hint := re.match(r'"?sep=([^\w\n"])"?\n', head, re.ASCII)):
        separator = hint[1] if hint[1].isascii() else None
    found, depth = [], HEADER_ROWS
    for candidate in separator or SEPARATORS:
        records = (cells for _, cells in islice(_records(head, candidate), depth))
        score, top, width = best_header(records, wanted)
        if score == len(wanted):
            depth = top + 1
        found.append(((score, -top if score == len(wanted) else 0, width), candidate, top))
    (score, *_), chosen, top = max(found, key=lambda each: each[0])
    line, header = next(islice(_records(head, chosen), top, None))
    header = header or [""]
    if not score and re.search(r"[\0-\x08]", head):
        raise DataError(f"{source.name} is not a text table, a workbook, Parquet, Arrow or JSON Lines.")
    if len(header) == 1 and not separator:
        chosen = NO_SEPARATOR
        if score < len(wanted) == header_score(header[0].replace('"', "").split(), wanted):
            raise UnsettledError(
                f'{source.name} has spaces between its columns. Set separator = " " under [data].'
            )
    elif chosen != ",":
        source.how.append(f"separated by {SEPARATORS.get(chosen, quoted(chosen))}")
    if top:
        source.how.append(f"header on line {line}")
    source.separator = chosen
    if header_score(bare := [header[0].lstrip("# "), *header[1:]], wanted) > score:  # as NumPy writes it
        header = bare
    names = distinct_names(header, wanted, source.name)
    # Some programs end every row with a separator, the header or not.
    below = islice(_records(head, chosen), top + 1, top + 200)
    widths = Counter(len(cells) for _, cells in below if any(cells)).most_common(1)
    named = max((place for place, cell in enumerate(header, 1) if cell.strip()), default=1)
    width = max(named, widths[0][0]) if widths else len(names)
    return _Parser(source, chosen, names[:width], width, line + 1)


@dataclass
class _Parser:
    source: Source
    separator: str
    names: list[str]
    width: int  # the cells in a whole row; any beyond `names` must be empty
    line: int  # where the next block starts
    short: int = 0
    first_short: int = 0
    last_rows: bytes = b""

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
            self.last_rows = (self.last_rows + block[-20_000:])[-20_000:]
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
        records = [cells for _, cells in _records(f"{text}\n{END}", self.separator)]
        cells, is_open = records[0], records[-1] != [END]
        if is_open and unfinished:
            raise self._unclosed(self.line)
        if not "".join(cells).strip():
            return
        if is_open or (len(cells) < len(self.names) and not self.short):
            self.source.notices.append(
                f"{place}, the last, is cut off and was left out: {quoted(text)}. Is the file complete?"
            )
            return
        above = self.last_rows.decode(errors="replace").split("\n")[1:-1]
        lengths = [len(each.rpartition(self.separator)[2].strip('" ')) for each in above if each]
        if len(cells) == len(self.names) and len(lengths) >= 4 and len(cells[-1]) < min(lengths):
            self.source.notices.append(
                f"{place}, the last, may be cut off: it has no line end, and its last cell, "
                f"{quoted(cells[-1])}, is shorter than those above. It was read as it stands."
            )
        yield self.parse(row + b"\n")[:2]

    def _regular(
        self, block: bytes, bare: Mapping[int, pl.DataType]
    ) -> tuple[pl.DataFrame, pl.Series, bytes] | None:
        separator, has_quotes = self.separator.encode(), b'"' in block
        if separator == b" " or (has_quotes and _pairs(b' "', block) and separator + b' "' in block):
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
            missing = frame.height * (self.width - 1) + inside - _occurrences(separator, block)
            if missing and missing != (self.width - 1) * len(re.findall(rb"(?m)^\n", block)):
                return None
        lines, length = counting(self.line, frame.height), frame.height
        if has_quotes:
            frame = frame.with_columns(pl.col(pl.String).replace("", None))
            if (length := _occurrences(b"\n", block)) != frame.height:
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
            raise _not_text(self.source.place(line), "UTF-8") from None
        if self.separator == " ":
            text = re.sub(r"(?m) +$", "", text)
        ends, rows = zip(*_records(text + END, self.separator), strict=True)
        done = ends[-2] if len(ends) > 1 else 0
        unfinished = b"" if rows[-1] == [END] else block.split(b"\n", done)[-1]
        rows, lines = rows[:-1], pl.Series((0, *ends)[:-2], dtype=pl.Int64) + self.line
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
        if len(short := lines.filter((widths > 1) & (widths < len(self.names)))):
            self.short, self.first_short = self.short + len(short), self.first_short or short[0]
        self.line += done
        return frame, lines, unfinished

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
        return DataError(
            f"{self.source.place(line)} has {cells} cells, and the header has {len(self.names)}. "
            f"A cell that holds a {quoted(self.separator)} must be in quotes."
        )

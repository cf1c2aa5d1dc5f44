"""What the readers of all formats share: the record of an input, and the pieces that they cut it into."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import polars as pl

from regpipe.errors import DataError

# Fixed, so that nothing that the reader decides depends on the memory budget.
PIECE_BYTES = 8_000_000

Content = bytes | Path  # an input's bytes: in memory, or in a copy that nobody else writes to
Pieces = Iterator[tuple[pl.DataFrame, pl.Series]]  # some rows, and the line that each starts on


class UnsettledError(DataError):
    """The data can be read once a key under [data] says how."""


@dataclass(eq=False)
class Source:
    """One file or query. Its reader fills this in."""

    name: str
    unit: str = "row"  # what a message counts in
    laid_out: bool = False  # text or a sheet, where people put units, totals and notes among the data
    ragged: bool = False  # any row may bring a new column
    separator: str | None = None
    sha256: str = ""
    rows: int = 0
    how: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def opened(content: Content) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def counting(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.Int64, eager=True)


def size_in_memory(frame: pl.DataFrame) -> int:
    """Polars' estimate leaves out the 16 bytes that each cell of text takes besides its characters."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of a few rows. A slice would keep their whole piece in memory."""
    return pl.read_ipc(rows.write_ipc(None).getvalue())


def without_blank_rows(frame: pl.DataFrame, lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    # Only white space sorts before "!", so one cheap test usually clears the whole piece.
    if not (frame.to_series(-1) < "!").fill_null(True).any():
        return frame, lines
    filled = frame.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    return frame.filter(filled), lines.filter(filled)


def quoted(cell: object) -> str:
    """A cell for a message: short, and with nothing that a terminal would act on."""
    text = str(cell)
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text[:60])
    return f'"{shown}{"…" if len(text) > 60 else ""}"'


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300]

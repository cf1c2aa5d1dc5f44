"""What the readers of all formats share: the record of an input, and the pieces that they cut it into."""

import io
import re
import uuid
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from regpipe.config.data import Reading
from regpipe.errors import DataError, RegpipeError

# Fixed, so that nothing that the reader decides depends on the memory budget.
PIECE_BYTES = 4_000_000

Pieces = Generator[tuple[pl.DataFrame, pl.Series], None, None]  # some rows, and the line that each starts on


class UnsettledError(DataError):
    """The data can be read once a key under [data] says how."""

    def under(self, section: str) -> "UnsettledError":
        """For a table that another section names."""
        return UnsettledError(re.sub(r"([Uu]nder) \[data\]", rf"\1 {section}", str(self)))


class IndivisibleError(RegpipeError):
    """Shares would not give what one reading gives, so one task must read it all."""


class AttentionNotice(str):
    """A notice that bears on the numbers."""

    __slots__ = ()


class Stretch(NamedTuple):
    """Some of a Parquet file's rows, as fractions of them all."""

    start: float
    end: float
    version: object  # of the file, which must be the same for every stretch


@dataclass(eq=False, repr=False)
class Source:
    """One file or query. Its reader fills this in. The copies that tasks make of it are equal."""

    name: str
    settings: Reading
    stretch: Stretch | None = None
    token: int = field(default_factory=lambda: uuid.uuid4().int)
    unit: str = "row"  # what a message counts in
    laid_out: bool = False  # text or a sheet, where people put units, totals and notes among the data
    ragged: bool = False  # any row may bring a new column
    separator: str | None = None
    # Columns that have been nothing but bare numbers so far, by place. A reader may try them as such.
    bare: dict[int, pl.DataType] = field(default_factory=dict)
    sha256: str = ""
    rows: int = 0
    skipped: int = 0  # the rows above its stretch
    how: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    head: pl.DataFrame = field(default_factory=pl.DataFrame)  # the first rows of text or a sheet
    units: dict[str, str] = field(default_factory=dict)  # by column, from a row below the header

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.token == other.token

    def __hash__(self) -> int:
        return self.token

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def counting(first: int, count: int) -> pl.Series:
    return pl.Series(np.arange(first, first + count, dtype=np.int64))


def size_in_memory(frame: pl.DataFrame) -> int:
    """Polars' estimate leaves out the 16 bytes that each cell of text takes besides its characters."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of a few rows. A slice would keep their whole piece in memory."""
    return pl.DataFrame.deserialize(io.BytesIO(rows.serialize()))


def without_blank_rows(frame: pl.DataFrame, lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    # Only white space sorts before "!", so one cheap test usually clears the whole piece.
    last = frame.to_series(-1)
    doubtful = ((last < "!").ne_missing(False) if last.dtype == pl.String else last.is_null()).arg_true()
    if doubtful.is_empty():
        return frame, lines
    filled = (
        frame[doubtful]
        .select(pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != ""))
        .to_series()
    )
    if (blank := doubtful.filter(~filled.fill_null(False))).is_empty():
        return frame, lines
    keep = pl.repeat(True, frame.height, eager=True).scatter(blank, False)
    return frame.filter(keep), lines.filter(keep)


def quoted(cell: object) -> str:
    """A cell for a message: short, and with nothing that a terminal would act on."""
    text = str(cell)
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text[:60])
    return f'"{shown}{"…" if len(text) > 60 else ""}"'


def first_line(error: BaseException | str) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300]

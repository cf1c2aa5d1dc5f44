"""Where pieces wait while their columns are being decided: in memory, and past a limit on disk."""

import uuid
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import polars as pl

from regpipe.errors import MachineError
from regpipe.load.cells.quick_cast import QuickCast
from regpipe.load.sheet.headers import LINE
from regpipe.load.source import Source, first_line, size_in_memory


@dataclass(frozen=True, eq=False, repr=False)
class Piece:
    source: Source
    frame: pl.DataFrame  # the input's columns, and LINE
    casts: dict[str, QuickCast] = field(default_factory=dict)  # columns already read by a cast

    @property
    def lines(self) -> pl.Series:
        return self.frame[LINE]

    @property
    def nulls(self) -> pl.Series:
        return pl.repeat(None, self.frame.height, dtype=pl.Null, eager=True)

    def cells(self, name: str) -> pl.Series:
        """A column, which is empty if this input does not have it."""
        cells: pl.Series | None = self.frame.get_column(name, default=None)
        # Without its name, which Polars would take for a pattern if it were ^a$.
        return self.nulls if cells is None else cells.alias("")

    def filter(self, keep: pl.Series) -> "Piece":
        return Piece(self.source, self.frame.filter(keep))


class Bucket(Protocol):
    def put(self, name: str, frame: pl.DataFrame) -> None: ...
    def scan(self, names: Sequence[str]) -> pl.LazyFrame: ...


class Spool:
    def __init__(self, scratch: Path | Bucket, limit: int | None = None) -> None:
        """Without a limit it is for another task, which may run twice: all is written, and stays."""
        self._scratch, self._room, self._is_shared = scratch, limit or 0, limit is None
        self._held: list[tuple[Piece, str | None]] = []
        self.rows = Counter[Source]()

    def add(self, piece: Piece) -> None:
        self._room -= size_in_memory(piece.frame)
        self.rows[piece.source] += piece.frame.height
        if self._room >= 0:
            self._held.append((piece, None))
            return
        self._held.append((Piece(piece.source, pl.DataFrame()), name := uuid.uuid4().hex))
        if not isinstance(self._scratch, Path):
            self._scratch.put(name, piece.frame)
            return
        try:
            with (self._scratch / name).open("wb") as file:
                piece.frame.write_ipc_stream(file)  # compressing would take longer than all the rest
        except OSError as error:
            raise MachineError(
                f"Cannot write a scratch file in {self._scratch}: {first_line(error)}. "
                "Free some space, or set compute.scratch."
            ) from None

    def of(self, sources: Container[Source]) -> Iterator[Piece]:
        return (self._fetch(piece, name) for piece, name in self._held if piece.source in sources)

    def drain(self) -> Iterator[Piece]:
        """The pieces for the last time, each freed as it goes."""
        self._held.reverse()
        while self._held:
            piece, name = self._held.pop()
            piece = self._fetch(piece, name)
            if name and isinstance(self._scratch, Path) and not self._is_shared:
                (self._scratch / name).unlink()
            yield piece

    def _fetch(self, piece: Piece, name: str | None) -> Piece:
        if not name:
            return piece
        if isinstance(self._scratch, Path):
            return replace(piece, frame=pl.read_ipc_stream(self._scratch / name))
        return replace(piece, frame=self._scratch.scan([name]).collect())

"""Where pieces wait while their columns are being decided: in memory, and past a limit on disk."""

import tempfile
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from regpipe.errors import MachineError
from regpipe.load.cells.quick_cast import QuickCast
from regpipe.load.sheet.headers import LINE
from regpipe.load.source import Source, first_line, size_in_memory


@dataclass(frozen=True)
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


class Spool:
    def __init__(self, scratch: Path, limit: int) -> None:
        self._scratch, self._room = scratch, limit
        self._held: list[tuple[Piece, Path | None]] = []

    def add(self, piece: Piece) -> None:
        self._room -= size_in_memory(piece.frame)
        if self._room >= 0:
            self._held.append((piece, None))
            return
        try:
            with tempfile.NamedTemporaryFile(dir=self._scratch, suffix=".arrows", delete=False) as file:
                piece.frame.write_ipc_stream(file.file)  # compressing would take longer than all the rest
        except OSError as error:
            raise MachineError(
                f"Cannot write a scratch file in {self._scratch}: {first_line(error)}. "
                "Free some space, or set compute.scratch."
            ) from None
        self._held.append((Piece(piece.source, pl.DataFrame()), Path(file.name)))

    def of(self, sources: Container[Source]) -> Iterator[Piece]:
        return (_fetch(piece, file) for piece, file in self._held if piece.source in sources)

    def drain(self) -> Iterator[Piece]:
        """The pieces for the last time, each freed as it goes."""
        self._held.reverse()
        while self._held:
            piece, file = self._held.pop()
            piece = _fetch(piece, file)
            if file:
                file.unlink()
            yield piece


def _fetch(piece: Piece, file: Path | None) -> Piece:
    return replace(piece, frame=pl.read_ipc_stream(file)) if file else piece

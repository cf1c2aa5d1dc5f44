"""What a typed frame carries beside the columns that `augmented` shows, each under `kind:name`.

For a name in SQL or a join there is its VALUE and, for labels, its TEXT as typed. FLAGS say what became of a
cell: for such a name, and under `model(column)` for a column of the model.
"""

from dataclasses import dataclass, field

import polars as pl

from regpipe.config.data import JoinConfig
from regpipe.load.cells.column import InputColumn
from regpipe.load.cells.text import as_text
from regpipe.load.sheet.headers import CENSORED, HELD_OUT
from regpipe.load.source import Source, UnsettledError

VALUE, TEXT, FAULT = ".value", ".text", ".fault"
FLAGS = (FAULT, CENSORED, HELD_OUT)
KINDS = (VALUE, TEXT, *FLAGS)


def view(kind: str, name: str) -> str:
    return f"{kind}:{name}"


def model(column: str) -> str:
    return f"={column}"


def is_view(column: str) -> bool:
    return ":" in column and column.partition(":")[0] in KINDS


@dataclass(eq=False, repr=False)
class BadCells:
    """A cell that cannot be read travels with its row as a FAULT, since it may yet turn out not to matter."""

    _readers: list[tuple[Source, InputColumn]] = field(default_factory=list)

    def faults(
        self, source: Source, column: InputColumn, cells: pl.Series, lines: pl.Series, bad: pl.Series
    ) -> pl.Series:
        if (source, column) not in self._readers:
            self._readers.append((source, column))
        reader = pl.lit(self._readers.index((source, column)), pl.UInt32)
        fault = pl.struct(reader=reader, line=pl.lit(lines), cell=pl.lit(as_text(cells).str.strip_chars()))
        return pl.select(pl.when(bad).then(fault)).to_series()

    def reasons(self, faults: pl.Series) -> pl.Series:
        """Why each row is excluded. Stops at the first fault whose input does not allow that."""
        readers, cells = faults.struct.field("reader"), faults.struct.field("cell")
        stops = pl.Series([source.settings.bad_values == "error" for source, _ in self._readers]).gather(
            readers
        )
        for fault in faults.filter(stops).head(1):
            source, column = self._readers[fault["reader"]]
            error = UnsettledError(f"{source.place(fault['line'])}: {column.refusal(source, fault['cell'])}")
            raise error.under("[[data.join]]") if isinstance(source.settings, JoinConfig) else error
        complaints = pl.Series([column.complaint(source) for source, column in self._readers]).gather(readers)
        return complaints + ': "' + cells + '"'

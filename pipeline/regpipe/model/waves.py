"""Fetches rows for several blocks together, and puts their results back together.

A block's rows lie all over the table. Block by block, each would pull every column through the processor's
cache again; column by column, each is pulled through once.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from regpipe.core.arrays import Floats, Value, at
from regpipe.core.blocks import BLOCK_CELLS, Block
from regpipe.engine.threads import in_threads

CELLS_FOR_A_THREAD = 4 * BLOCK_CELLS


def in_waves(blocks: Sequence[Block], threads: int) -> Iterator[slice]:
    """Runs of blocks that keep every thread busy, in a bounded amount of memory."""
    first, cells = 0, 0
    for end, block in enumerate(blocks, 1):
        cells += block.cells
        if end == len(blocks) or (end - first >= threads and cells >= threads * CELLS_FOR_A_THREAD):
            yield slice(first, end)
            first, cells = end, 0


class Wave:
    def __init__(self, blocks: Sequence[Block], threads: int) -> None:
        self._blocks, self._edges = blocks, np.cumsum([0, *(len(each.groups) * each.size for each in blocks)])
        self._threads = threads if self._edges[-1] > 2**16 else 1
        self._fetched: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.rows = np.empty(self._edges[-1], np.intp)
        in_threads(lambda n: blocks[n].rows(self.of_block(n, self.rows)), range(len(blocks)), self._threads)

    def of_block(self, number: int, fetched: NDArray[Value]) -> NDArray[Value]:
        """A block's part of a column that was fetched: (groups, rows)."""
        block, own = self._blocks[number], fetched[self._edges[number] : self._edges[number + 1]]
        return own.reshape(-1, block.size, order=block.layout)

    def fetch(self, column: NDArray[Value]) -> NDArray[Value]:
        """Once for each array, which is kept so that no other takes its id."""
        if id(column) in self._fetched:
            return self._fetched[id(column)][1]
        fetched = np.empty(len(self.rows), column.dtype)
        self._fetched[id(column)] = column, fetched
        pieces = list(zip(*(np.array_split(a, self._threads) for a in (self.rows, fetched)), strict=True))
        # No row number needs wrapping, but the default mode makes a copy.
        in_threads(lambda piece: column.take(piece[0], out=piece[1], mode="wrap"), pieces, self._threads)
        return fetched

    def put_back(self, results: Mapping[int, Mapping[str, Floats]], columns: Mapping[str, Floats]) -> None:
        """`results` are by a block's number."""

        def put(name: str) -> None:
            for number, own in results.items():
                rows, last = self.of_block(number, self.rows), self._blocks[number].counts - 1
                columns[name][rows] = own[name]
                if last.min() + 1 < rows.shape[1]:  # the padding has that row's number too
                    columns[name][rows[:, -1]] = at(own[name], last)

        in_threads(put, list(columns), self._threads)

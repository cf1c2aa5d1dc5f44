"""Stacks groups of like size into rectangular blocks, padded with rows of weight zero.

A group's padded size depends on its own size alone, so its arithmetic, and with it every bit of its
result, does not depend on the other groups or on the number of threads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from regpipe.core.arrays import SHORT, Flags, Ints

BLOCK_CELLS = 2**20
# Padded: 1 to 8, 10, 13, 16, 20, 26 and so on. More sizes would cost more calls than they save rows.
SIZES = np.r_[1:8, np.outer(2 ** np.arange(32), [8, 10, 13]).ravel()]


@dataclass(frozen=True, eq=False, repr=False)
class Segments:
    """Row numbers, one group after another."""

    rows: Ints
    starts: Ints
    counts: Ints

    @classmethod
    def of(cls, rows: Ints, counts: Ints) -> "Segments":
        return cls(rows, np.cumsum(counts) - counts, counts)

    def keeping(self, wanted: Flags) -> "Segments":
        """Only the rows for which `wanted`, indexed by row number, is true."""
        if wanted.all():
            return self
        kept = wanted[self.rows]
        places = np.flatnonzero(kept)
        return Segments.of(
            self.rows.take(places), np.diff(places.searchsorted(self.starts), append=len(places))
        )


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    segments: Segments
    groups: Ints
    size: int
    cells: int  # a measure of the memory that its fit takes

    @cached_property
    def counts(self) -> Ints:
        return self.segments.counts[self.groups]

    @property
    def layout(self) -> Literal["F", "C"]:
        return "F" if self.size <= SHORT else "C"

    def rows(self, out: Ints | None = None) -> Ints:
        """Each group's row numbers, padded by repeating its last."""
        places = np.minimum(np.arange(self.size), self.counts[:, None] - 1, order=self.layout)
        places += self.segments.starts[self.groups, None]
        rows = np.empty_like(places) if out is None else out
        self.segments.rows.take(places.ravel("K"), out=rows.ravel("K"), mode="wrap")  # see `Wave.fetch`
        return rows

    def present(self) -> Flags:
        """The rows that are not padding."""
        return np.less(np.arange(self.size), self.counts[:, None], order=self.layout)


def blocks(
    segments: Segments, groups: Ints, columns: int, unwritten: int = 0, threads: int = 1
) -> Iterator[Block]:
    """Blocks that hold `groups`, none of which may be empty; the largest groups come first.

    Of the columns, `unwritten` take no room in each row.
    """
    kinds = SIZES.searchsorted(segments.counts[groups])
    for kind in np.flatnonzero(np.bincount(kinds))[::-1]:
        size, alike = int(SIZES[kind]), groups[kinds == kind]
        cells = (size + columns) * (columns + 4) - size * unwritten
        count = -(-len(alike) * cells // BLOCK_CELLS)
        count += -count % threads * (count > threads)  # so that no thread is left to finish alone
        for members in np.array_split(alike, min(len(alike), count)):
            yield Block(segments, members, size, len(members) * cells)

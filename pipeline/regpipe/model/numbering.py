"""Numbers the distinct rows of a frame."""

from functools import reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from regpipe.core.arrays import Ints
from regpipe.engine.threads import in_threads

STRETCH = 2**18  # rows that stay in the processor's cache

Numbers = NDArray[np.uint32]


def numbered(labels: pl.DataFrame, threads: int, seed: int = 0) -> tuple[Numbers, pl.DataFrame]:
    """A number for each row, and the keys that each number stands for. It is twice as fast as a `group_by`.

    Each slot of a hash table goes to one of the keys that fall into it. The others try again.
    """
    bits, numbers = labels.height.bit_length(), np.empty(labels.height, np.uint32)
    slots = np.zeros(2**bits, np.uint32)

    def claim(own: slice) -> None:
        hashes = reduce(np.add, (key.hash(seed + n).to_numpy() for n, key in enumerate(labels[own])))
        numbers[own] = slot = (hashes >> (64 - bits)).view(np.intp)
        slots[slot] = np.arange(own.start + 1, own.start + 1 + len(slot), dtype=np.uint32)

    in_threads(claim, stretches(labels.height), threads)
    taken = np.flatnonzero(slots > 0)
    distinct, slots[taken] = with_own_text(labels[slots[taken] - 1]), np.arange(len(taken))
    in_threads(
        lambda own: np.copyto(numbers[own], slots.take(numbers[own])), stretches(len(numbers)), threads
    )
    found = pl.lit(pl.Series(numbers))
    differs = (pl.lit(key).gather(found).ne_missing(pl.nth(n)) for n, key in enumerate(distinct))
    if (rest := labels.lazy().select(pl.any_horizontal(differs).arg_true()).collect().to_series()).len():
        again, more = numbered(labels[rest], threads, seed + labels.width)
        numbers[rest.to_numpy()] = again + distinct.height
        distinct = pl.concat([distinct, more], rechunk=True)
    return numbers, distinct


def first_rows(numbers: Numbers, count: int) -> Ints:
    """For each of `count` numbers."""
    first = np.full(count, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return first


def with_own_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Text that is taken from a frame keeps all that frame's text in memory, until it is copied."""
    return pl.DataFrame([column + "" if column.dtype == pl.String else column for column in rows])


def stretches(length: int) -> list[slice]:
    return [slice(start, start + STRETCH) for start in range(0, length, STRETCH)]

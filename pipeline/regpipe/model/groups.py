"""Which rows belong to which group, and the order of the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import takewhile

import numpy as np
import polars as pl

from regpipe.core.arrays import Flags, Ints
from regpipe.core.blocks import Segments
from regpipe.engine.threads import in_threads
from regpipe.model.ordering import time_order

GROUP = ".group"  # a group's place among its fellows
RUN = ".run"
STRETCH = 2**17  # rows that stay in the processor's cache


@dataclass(frozen=True)
class Groups:
    keys: pl.DataFrame  # `.group` and the key columns, a row for each group
    segments: Segments

    @classmethod
    def of(
        cls, frame: pl.DataFrame, keys: Sequence[str], order_by: str | None = None, threads: int = 1
    ) -> "Groups":
        """Within a group, rows stay in the frame's order unless `order_by` gives another."""
        order = time_order(frame[order_by]) if order_by else None
        if not keys:
            rows = np.arange(frame.height) if order is None else order
            return cls(
                pl.DataFrame({GROUP: [0]}, {GROUP: pl.UInt32}), Segments.of(rows, np.array([len(rows)]))
            )
        labels = pl.DataFrame([frame[key] for key in keys])
        rows = _by_hash(labels, order, threads)
        # Keys whose hashes collide lie interleaved, in several runs each. Sorting the runs joins them.
        starts = _run_starts(labels, rows, threads)
        runs = in_key_order(labels[rows[starts]].with_row_index(RUN), keys)
        run, firsts = (
            runs[RUN].to_numpy(),
            np.flatnonzero(np.r_[len(starts) > 0, _differs(runs := runs.drop(RUN))]),
        )
        lengths = np.diff(starts, append=len(rows))[run]
        places = np.repeat(starts[run] - (np.cumsum(lengths) - lengths), lengths)
        places += np.arange(len(rows))
        return cls(
            with_own_text(runs[firsts]).with_row_index(GROUP),
            Segments.of(rows[places], np.add.reduceat(lengths, firsts)),
        )

    def __len__(self) -> int:
        return self.keys.height

    @cached_property
    def of_row(self) -> Ints:
        group = np.empty_like(self.segments.rows)
        group[self.segments.rows] = np.repeat(np.arange(len(self)), self.segments.counts)
        return group


def in_key_order(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Numbers by value, then text by code point, then the empty key. Rows of one group keep their order."""
    by: list[pl.Series] = []
    for key in keys:
        column = frame[key]
        if column.dtype == pl.String:
            value = column.cast(pl.Float64, strict=False)
            by += [value] if value.null_count() < len(value) else []
        by.append(column)
    if not by:
        return frame
    # Sorting numbers is several times as fast, and leaves only their ties to be sorted in full.
    order = np.argsort(outline := _outline(by[0]))
    same = outline[order[1:]] == outline[order[:-1]]
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])[: frame.height]
    rows = np.sort(order[tied])
    order[tied] = pl.DataFrame({"row": rows}).sort(
        [each[rows] for each in by], nulls_last=True, maintain_order=True
    )["row"]
    return frame[order]


def _outline(key: pl.Series) -> np.ndarray:
    """Numbers in the key's order, with some ties. For text, eight bytes after those that all of it shares."""
    if key.dtype == pl.String:
        ends = zip(str(key.min()).encode(), str(key.max()).encode(), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], ends)))
        leading = (key + "\0" * 8).cast(pl.Binary).bin.slice(shared, 8)
        return leading.bin.reinterpret(dtype=pl.UInt64, endianness="big").fill_null(2**64 - 1).to_numpy()
    if key.dtype.is_numeric() or key.dtype.is_temporal():
        return key.to_physical().cast(pl.Float64).fill_nan(None).fill_null(np.inf).to_numpy()
    return np.zeros(len(key))


def set_numbers(keys: pl.DataFrame, within: Sequence[str]) -> Ints:
    """For each row, which set of the keys `within` it has. Sets are numbered from 0, in key order."""
    return Groups.of(keys, within).of_row


def with_own_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Text that is taken from a frame keeps all that frame's text in memory, until it is copied."""
    return pl.DataFrame([column + "" if column.dtype == pl.String else column for column in rows])


def _by_hash(labels: pl.DataFrame, order: Ints | None, threads: int) -> Ints:
    """Row numbers with equal keys together. One sort of integers is several times as fast as a `group_by`."""
    place_bits = labels.height.bit_length()
    packed = np.empty(labels.height, np.intp)

    def pack(own: slice) -> None:
        some = labels[own if order is None else order[own]]
        hashes = sum(column.hash(seed).to_numpy().view(np.intp) for seed, column in enumerate(some))
        packed[own] = hashes >> place_bits << place_bits | np.arange(own.start, own.start + some.height)

    def sort(share: Ints) -> None:
        share.sort()
        share &= 2**place_bits - 1

    in_threads(pack, _stretches(labels.height), threads)
    edges = labels.height * np.arange(1, threads if labels.height > STRETCH else 1) // threads
    packed.partition(edges)
    in_threads(sort, np.split(packed, edges), threads)
    return packed if order is None else order[packed]


def _run_starts(labels: pl.DataFrame, rows: Ints, threads: int) -> Ints:
    """The places in `rows` whose keys differ from those before."""

    def starts(own: slice) -> Ints:
        places: Ints = np.flatnonzero(_differs(labels[rows[own.start : own.stop + 1]])) + (own.start + 1)
        return places

    first = np.zeros(min(len(rows), 1), np.intp)
    places: Ints = np.concatenate([first, *in_threads(starts, _stretches(len(rows)), threads)])
    return places


def _differs(labels: pl.DataFrame) -> Flags:
    """For each row but the last, whether the next has other keys."""
    return reduce(np.logical_or, (column[1:].ne_missing(column[:-1]).to_numpy() for column in labels))


def _stretches(length: int) -> list[slice]:
    return [slice(start, start + STRETCH) for start in range(0, length, STRETCH)]

"""Which rows belong to which group, and the order of the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments
from regpipe.model.ordering import time_order

GROUP = ".group"  # a group's place among its fellows
RUN = ".run"


@dataclass(frozen=True)
class Groups:
    keys: pl.DataFrame  # `.group` and the key columns, a row for each group
    segments: Segments

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: Sequence[str], order_by: str | None = None) -> "Groups":
        """Within a group, rows stay in the frame's order unless `order_by` gives another."""
        order = time_order(frame[order_by]) if order_by else None
        if not keys:
            rows = np.arange(frame.height) if order is None else order
            return cls(
                pl.DataFrame({GROUP: [0]}, {GROUP: pl.UInt32}), Segments.of(rows, np.array([len(rows)]))
            )
        labels = pl.DataFrame([frame[key] for key in keys])
        rows = _by_hash(labels, order)
        labels = labels[rows]
        # Keys whose hashes collide lie interleaved, in several runs each. Sorting the runs joins them.
        starts = _run_starts(labels)
        runs = in_key_order(labels[starts].with_row_index(RUN), keys)
        run, firsts = runs[RUN].to_numpy(), _run_starts(runs := runs.drop(RUN))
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
    return frame.sort(by, nulls_last=True, maintain_order=True) if by else frame


def set_numbers(keys: pl.DataFrame, within: Sequence[str]) -> Ints:
    """For each row, which set of the keys `within` it has. Sets are numbered from 0, in key order."""
    return Groups.of(keys, within).of_row


def with_own_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Text that is taken from a frame keeps all that frame's text in memory, until it is copied."""
    return pl.DataFrame([column + "" if column.dtype == pl.String else column for column in rows])


def _by_hash(labels: pl.DataFrame, order: Ints | None) -> Ints:
    """Row numbers with equal keys together. One sort of integers is several times as fast as a `group_by`."""
    packed = np.zeros(labels.height, np.intp)
    for seed, column in enumerate(labels):
        packed += column.hash(seed).to_numpy().view(np.intp)
    packed = packed if order is None else packed[order]
    place_bits = len(packed).bit_length()
    packed >>= place_bits
    packed <<= place_bits
    packed |= np.arange(len(packed))
    packed.sort()
    packed &= 2**place_bits - 1
    return packed if order is None else order[packed]


def _run_starts(labels: pl.DataFrame) -> Ints:
    """The rows that differ from the one before."""
    differs = np.zeros(labels.height, bool)
    differs[:1] = True
    for column in labels:
        differs[1:] |= column[1:].ne_missing(column[:-1]).to_numpy()
    return np.flatnonzero(differs)

"""Which rows belong to which group, and the order of the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
import polars as pl

from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments
from regpipe.engine.threads import in_threads
from regpipe.model.numbering import Numbers, numbered, stretches
from regpipe.model.ordering import is_in_time_order, time_order

GROUP = ".group"  # a group's place among its fellows


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    keys: pl.DataFrame  # `.group` and the key columns, a row for each group
    segments: Segments

    @classmethod
    def of(
        cls, frame: pl.DataFrame, keys: Sequence[str], order_by: str | None = None, threads: int = 1
    ) -> "Groups":
        """Within a group, rows stay in the frame's order unless `order_by` gives another."""
        if not keys:
            rows = time_order(frame[order_by]) if order_by else np.arange(frame.height)
            return cls(
                pl.DataFrame({GROUP: [0]}, {GROUP: pl.UInt32}), Segments.of(rows, np.array([len(rows)]))
            )
        number, distinct = numbered(pl.DataFrame([frame[key] for key in keys]), threads)
        order, place = key_order(distinct), np.empty(distinct.height, np.intp)
        place[order] = np.arange(len(order))
        segments = _sorted(number, place, None, threads)
        if order_by and not is_in_time_order(frame[order_by], segments):
            segments = _sorted(number, place, time_order(frame[order_by]), threads)
        return cls(_without_signed_zeros(distinct[order]).with_row_index(GROUP), segments)

    def __len__(self) -> int:
        return self.keys.height

    @cached_property
    def of_row(self) -> Ints:
        group = np.empty_like(self.segments.rows)
        group[self.segments.rows] = np.repeat(np.arange(len(self)), self.segments.counts)
        return group


def key_order(keys: pl.DataFrame) -> Ints:
    """Numbers by value, then text by code point, then the empty key."""
    by: list[pl.Series] = []
    for column in keys:
        if column.dtype == pl.String:
            value = column.cast(pl.Float64, strict=False)
            by += [value] if value.null_count() < len(value) else []
        by.append(column)
    if not by:
        return np.arange(keys.height)
    # Sorting numbers is several times as fast, and leaves only their ties to be sorted in full.
    order = np.argsort(outline := _outline(by[0]))
    same = outline[order[1:]] == outline[order[:-1]]
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])[: keys.height]
    rows = np.sort(order[tied])
    order[tied] = pl.DataFrame({"row": rows}).sort(
        [each[rows] for each in by], nulls_last=True, maintain_order=True
    )["row"]
    return order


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


def _without_signed_zeros(keys: pl.DataFrame) -> pl.DataFrame:
    """0 and -0 are one key, which either may have come to stand for."""
    return pl.DataFrame([key.set(key == 0, 0) if key.dtype.is_float() else key for key in keys])


def _sorted(number: Numbers, place: Ints, order: Ints | None, threads: int) -> Segments:
    """The rows by their number's place: `stable_order`, on threads."""
    packed, high = np.empty(len(number), np.intp), place << 32

    def pack(own: slice) -> None:
        some = number[own if order is None else order[own]]
        np.add(high.take(some), np.arange(own.start, own.start + len(some)), out=packed[own])

    in_threads(pack, stretches(len(packed)), threads)
    if (packed[1:] < packed[:-1]).any():
        edges = len(packed) * np.arange(1, threads if len(stretches(len(packed))) > 1 else 1) // threads
        packed.partition(edges)
        in_threads(np.ndarray.sort, np.split(packed, edges), threads)
    counts = np.diff(packed.searchsorted(np.arange(len(place) + 1) << 32))
    packed &= 2**32 - 1
    return Segments.of(packed if order is None else order[packed], counts)

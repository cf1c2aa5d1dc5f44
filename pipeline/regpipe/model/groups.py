"""Which rows belong to which group, and the order of the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments

GROUP = ".group"  # a group's place among its fellows
ROWS = ".rows"


@dataclass(frozen=True)
class Groups:
    keys: pl.DataFrame  # `.group` and the key columns, a row for each group
    segments: Segments

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: Sequence[str], order_by: str | None = None) -> "Groups":
        """Within a group, rows stay in the frame's order unless `order_by` gives another."""
        rows = frame.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias(ROWS), *keys)
        if order_by:
            rows = rows.sort(frame[order_by], nulls_last=True, maintain_order=True)
        listed = (
            in_key_order(rows.group_by(keys).agg(ROWS), keys) if keys else rows.select(pl.col(ROWS).implode())
        )
        return cls(
            listed.with_row_index(GROUP).drop(ROWS),
            Segments.of(
                listed[ROWS].explode().to_numpy().astype(np.intp),
                listed[ROWS].list.len().to_numpy().astype(np.intp),
            ),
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

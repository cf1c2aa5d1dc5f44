"""Arrays in which each group has its own number of values."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from regpipe.core.arrays import Ints

FEW = 6  # values in each group, which are copied faster one by one


@dataclass(frozen=True, eq=False, repr=False)
class Ragged:
    """Where each group's values lie in a flat array that holds one group after another."""

    lengths: Ints

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def owner(self) -> Ints:
        """The group of each value."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def size(self) -> int:
        return int(self.lengths.sum())

    def places(self, groups: Ints) -> Ints:
        """(groups, length), for groups of equal length."""
        places: Ints = self.starts[groups] + np.arange(self.lengths[groups[0]])[:, None]
        return places.T

    def put(self, groups: Ints, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Into each flat array, the values of some ascending groups of equal length."""
        starts, length = self.starts[groups], int(self.lengths[groups[0]])
        places = slice(starts[0], starts[-1] + 1, length) if groups[-1] - groups[0] < len(groups) else starts
        for flat, values in pairs:
            own = values.reshape(len(groups), length, *flat.shape[1:])
            if length > FEW:
                sliding_window_view(flat, length, axis=0, writeable=True)[starts] = np.moveaxis(own, 1, -1)
            else:
                for place in range(length):
                    flat[place:][places] = own[:, place]

    def as_lists(self, flat: pl.Series) -> pl.Series:
        """A list for each group that has any value."""
        frame = pl.DataFrame({"owner": pl.Series(self.owner).set_sorted(), "values": flat})
        return frame.group_by("owner", maintain_order=True).agg("values")["values"]

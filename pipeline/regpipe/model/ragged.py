"""Arrays in which each group has its own number of values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.core.arrays import Ints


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

    def as_lists(self, flat: pl.Series) -> pl.Series:
        """A list for each group that has any value."""
        frame = pl.DataFrame({"owner": pl.Series(self.owner).set_sorted(), "values": flat})
        return frame.group_by("owner", maintain_order=True).agg("values")["values"]

"""What the design explains of a column that is zero outside a stretch, for every end of the stretch at once.

A place is the gap before a row: 0 to `rows`. A large factor's levels have one running sum between them,
since each row adds to one level alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from regpipe.core.arrays import Floats, Ints, at
from regpipe.core.evidence.explanation import ByGroup, Scatter
from regpipe.core.factor.span import FactorSpan, LevelRows


@dataclass(frozen=True, eq=False, repr=False)
class LevelSums(ByGroup):
    levels: LevelRows
    own: Floats  # each row's product with its level's indicator
    earlier: Floats  # their sum over the level's rows between `place` and this row
    place: Ints

    @classmethod
    def of(cls, q: FactorSpan, column: Floats) -> "LevelSums":
        own = q.unit * column
        return cls(q.levels, own, q.levels.earlier(own), np.zeros(len(own), np.intp))

    def since(self, place: Ints) -> "LevelSums":
        before = self.levels.sums(self.own * (np.arange(self.own.shape[1]) < place[:, None]))
        return replace(self, earlier=self.earlier - self.levels.spread(before), place=place)

    def shared(self, other: "LevelSums") -> Floats:
        total = running(self.own * other.earlier + other.own * (self.earlier + self.own))
        total -= at(total, self.place)[:, None]
        return total


@dataclass(frozen=True, eq=False, repr=False)
class RunningSums(ByGroup):
    """Of a column's products, over the rows before each place."""

    residual: Floats
    itself: Floats
    q: Floats
    levels: LevelSums | None

    @classmethod
    def of(cls, scatter: Scatter, column: Floats) -> "RunningSums":
        levels = LevelSums.of(scatter.q, column) if isinstance(scatter.q, FactorSpan) else None
        q = scatter.q.within if isinstance(scatter.q, FactorSpan) else np.asarray(scatter.q)
        return cls(
            running(scatter.residual, column), running(column, column), running(q, column[:, None]), levels
        )

    def since(self, place: Ints) -> "RunningSums":
        each = np.arange(len(place))
        residual, itself, q = (
            a - a[each, ..., place][..., None] for a in (self.residual, self.itself, self.q)
        )
        return RunningSums(residual, itself, q, self.levels and self.levels.since(place))

    def shared(self, other: "RunningSums") -> Floats:
        """The product of the two columns' parts along the design."""
        total: Floats = np.einsum("gcr,gcr->gr", self.q, other.q)
        return total + self.levels.shared(other.levels) if self.levels and other.levels else total

    def free(self) -> Floats:
        """The squared length of what the design leaves of the column; NaN if that is only rounding."""
        whole = np.abs(self.itself)
        free = whole - self.shared(self)
        free[free <= 1e-9 * whole] = np.nan
        return free


def running(values: Floats, times: Floats | float = 1) -> Floats:
    sums = np.empty((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., 0] = 0
    np.multiply(values, times, out=sums[..., 1:])
    return np.cumsum(sums, axis=-1, out=sums)

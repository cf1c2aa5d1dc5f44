"""A design with a large factor, whose columns are never written out.

The levels' indicators are orthogonal as they stand. With what they leave of the other columns, they give
every column a few coordinates in place of its rows, and the usual decomposition runs on those.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.core import double
from regpipe.core.arrays import (
    EPSILON,
    Flags,
    Floats,
    Ints,
    dot,
    floats,
    gram,
    matmul,
    matvec,
    norm,
    roughness,
    vecmat,
)
from regpipe.core.double import Double
from regpipe.core.problem import Columns, Problem
from regpipe.core.qr import QR, decompose

FEWEST_LEVELS = 24  # with fewer, plain columns are as fast


@dataclass(frozen=True, eq=False, repr=False)
class LevelRows:
    level: Ints  # (groups, rows)
    count: int

    @cached_property
    def _bins(self) -> Ints:
        return self.level + self.count * np.arange(len(self.level))[:, None]

    def sums(self, by_row: Floats) -> Floats:
        sums = np.bincount(self._bins.ravel(), by_row.ravel(), len(self.level) * self.count)
        return sums.astype(np.float64, copy=False).reshape(-1, self.count)

    def spread(self, by_level: Floats) -> Floats:
        return by_level.ravel()[self._bins]

    def earlier(self, by_row: Floats) -> Floats:
        """For each row, the sum over the rows of its level before it."""
        order = np.argsort(self.level.astype(np.uint16), axis=1, kind="stable")
        through, sums = np.empty(by_row.shape), self.sums(by_row)
        np.put_along_axis(through, order, np.take_along_axis(by_row, order, axis=1).cumsum(axis=1), axis=1)
        return through - by_row - self.spread(sums.cumsum(axis=1) - sums)

    def __getitem__(self, groups: Flags | Ints) -> "LevelRows":
        return LevelRows(self.level[groups], self.count)


@dataclass(frozen=True, eq=False, repr=False)
class FactorDesign:
    """It stands in for all `Columns`, which are made only if something asks for them."""

    others: Columns
    is_indicator: Flags  # by column; they are those of the last levels, in order
    levels: LevelRows

    @property
    def shown(self) -> slice:
        """The levels that have a column."""
        return slice(self.levels.count - int(self.is_indicator.sum()), None)

    def joined(self, others: Floats, by_level: Floats) -> Floats:
        """Both kinds of column in their places, along the second axis."""
        both = np.empty((len(others), len(self.is_indicator), *others.shape[2:]))
        both[:, ~self.is_indicator], both[:, self.is_indicator] = others, by_level[:, self.shown]
        return both

    @property
    def have_low_parts(self) -> bool:
        return self.others.have_low_parts

    def _written(self) -> Columns:
        others, levels = iter(self.others.each), iter(range(self.levels.count)[self.shown])
        return Columns(
            [
                Double(floats(self.levels.level == next(levels))) if is_level else next(others)
                for is_level in self.is_indicator
            ]
        )

    def stacked(self) -> Double:
        return self._written().stacked()

    def less(self, nearby: Floats) -> Floats:
        return self._written().less(nearby)

    def only(self, groups: Flags) -> "FactorDesign":
        return FactorDesign(self.others.only(groups), self.is_indicator, self.levels[groups])


@dataclass(frozen=True, eq=False, repr=False)
class FactorSpan:
    """Q, as its columns' coordinates along the levels and then along `within`."""

    levels: LevelRows
    unit: Floats  # each row's entry in its level's indicator, scaled to length 1
    within: Floats
    coordinates: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.coordinates.shape[:2], self.unit.shape[1])

    def __getitem__(self, groups: Flags | Ints) -> "FactorSpan":
        return FactorSpan(
            self.levels[groups], self.unit[groups], self.within[groups], self.coordinates[groups]
        )

    def matvec(self, vector: Floats) -> Floats:
        return matvec(
            self.coordinates, np.hstack([self.levels.sums(self.unit * vector), matvec(self.within, vector)])
        )

    def vecmat(self, vector: Floats) -> Floats:
        by_level, within = np.hsplit(vecmat(vector, self.coordinates), [self.levels.count])
        return self.unit * self.levels.spread(by_level) + vecmat(within, self.within)

    def hat(self) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        hat = self.unit**2 * self.levels.spread(np.einsum("gcl,gcl->gl", by_level, by_level))
        shared, own = matmul(within.mT, by_level), matmul(matmul(within.mT, within), self.within)
        for j in range(self.within.shape[1]):
            hat += self.within[:, j] * (2 * self.unit * self.levels.spread(shared[:, j]) + own[:, j])
        return hat

    def gram(self, weight: Floats) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        across = np.stack([self.levels.sums(self.unit * weight * c) for c in self.within.swapaxes(0, 1)], 2)
        mixed = matmul(matmul(by_level, across), within.mT)
        of_levels = matmul(by_level * self.levels.sums(self.unit**2 * weight)[:, None], by_level.mT)
        return of_levels + mixed + mixed.mT + matmul(matmul(within, gram(self.within, weight)), within.mT)

    def roughness(self, present: Floats) -> Floats:
        """As if the design held every level, as all but a few without an intercept do."""
        after, before, same = self.unit[:, 1:], self.unit[:, :-1], np.diff(self.levels.level) == 0
        of_levels = dot(after**2 + before**2 - 2 * after * before * same, present[:, 1:])
        return of_levels + roughness(self.within, present)

    def in_order(self, order: Ints) -> "FactorSpan":
        level, unit = np.take_along_axis(self.levels.level, order, 1), np.take_along_axis(self.unit, order, 1)
        within = np.take_along_axis(self.within, order[:, None], axis=2)
        return FactorSpan(LevelRows(level, self.levels.count), unit, within, self.coordinates)

    def columns(self) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        q = np.take_along_axis(by_level, self.levels.level[:, None], axis=2)
        q *= self.unit[:, None]
        q += matmul(within, self.within)
        return q


@dataclass(frozen=True, eq=False, repr=False)
class FactorProblem(Problem):
    x: FactorDesign  # type: ignore[assignment]

    @cached_property
    def centre(self) -> Floats:
        return self.x.joined(self._others.centre, self._shares)

    @cached_property
    def _shares(self) -> Floats:
        """The centres of the indicators."""
        return self.x.levels.sums(self.weight) / self.total_weight[:, None] * self.intercept

    @cached_property
    def _others(self) -> Problem:
        return Problem(self.x.others, self.y, self.present, self.weights, self.intercept, self.tolerance)

    def curvable(self) -> Floats:
        return self._others.curvable()

    def decomposed(self) -> tuple[QR, Floats]:
        return self._decomposed

    @cached_property
    def _decomposed(self) -> tuple[QR, Floats]:
        x, levels, others = self.x, self.x.levels, self._others.centred_x()
        root_total = np.sqrt(levels.sums(self.weight))
        unit = self.root_weight / levels.spread(root_total)
        within, rounding = others.copy(), np.full((others.shape[1],) * 2, 4 * EPSILON)
        # Twice, since columns that cancel each other magnify what rounding left of the levels.
        for _ in range(2):
            size = norm(within)
            for column in (*within.swapaxes(0, 1),) * 2:
                column -= unit * levels.spread(levels.sums(unit * column))
            within = decompose(within, size, rounding).q
        along_levels = np.empty((*others.shape[:2], levels.count))
        for j in range(others.shape[1]):
            along_levels[:, j] = levels.sums(unit * others[:, j])
        indicators = (np.eye(levels.count) - self._shares[..., None]) * root_total[:, None]
        small = x.joined(
            np.concatenate([along_levels, matmul(others, within.mT)], axis=2),
            np.pad(indicators, ((0, 0), (0, 0), (0, within.shape[1]))),
        )
        lengths = norm(small)
        qr = decompose(small, self.uncentred_length(lengths), self.tolerance)
        return replace(qr, span=FactorSpan(levels, unit, within, qr.q)), lengths

    def exact_fit(self, centred: Floats) -> Double:
        x, by_level = self.x, np.zeros((len(centred), self.x.levels.count))
        by_level[:, x.shown] = own = centred[:, x.is_indicator]
        centring = double.multiply(Double(own[..., None]), Double(-self.centre[:, x.is_indicator, None]))
        of_levels = double.add(Double(x.levels.spread(by_level)), double.total(centring, axis=1))
        return double.add(self._others.exact_fit(centred[:, ~x.is_indicator]), of_levels)

    def exact_products(self, vector: Double) -> Floats:
        x, whole = self.x, double.total(vector, axis=1, sums=lambda a: a.sum(axis=1, keepdims=True))
        by_level = double.add(
            double.total(vector, 1, x.levels.sums), double.multiply(whole, Double(-self._shares))
        )
        return x.joined(self._others.exact_products(vector), by_level.high)

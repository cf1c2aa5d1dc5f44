"""A design with a large factor, whose columns are never written out.

The levels' indicators are orthogonal as they stand, so their part of the decomposition is known. It comes
first, whatever the formula's order, and the usual one runs on what the levels leave of the other columns.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from regpipe.core import double
from regpipe.core.arrays import (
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
from regpipe.core.qr import QR, decompose, project_out
from regpipe.core.solve import condition_of, needs_refined_q

FEWEST_LEVELS = 7  # besides the reference; with fewer, plain columns are as fast
NEARLY_ALIASED = 1e6  # a condition number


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
        return reduce(np.add, np.square(self.within).swapaxes(0, 1), np.square(self.unit))

    def gram(self, weight: Floats) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        across = np.empty((len(weight), self.levels.count, self.within.shape[1]))
        for j in range(self.within.shape[1]):
            across[..., j] = self.levels.sums(self.unit * weight * self.within[:, j])
        mixed = matmul(matmul(by_level, across), within.mT)
        of_levels = matmul(by_level * self.levels.sums(self.unit**2 * weight)[:, None], by_level.mT)
        return of_levels + mixed + mixed.mT + matmul(matmul(within, gram(self.within, weight)), within.mT)

    def roughness(self, present: Floats) -> Floats:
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
        x, first, others, levels = self.x, int(self.intercept), self._others.centred_x(), self.x.levels
        own, rest = np.flatnonzero(x.is_indicator), np.flatnonzero(~x.is_indicator)[first:]
        own, lengths, others = np.r_[:first, own], norm(others), others[:, first:]
        mass = levels.sums(self.weight)
        unit, along = (
            self.root_weight / levels.spread(np.sqrt(mass)),
            np.zeros((*others.shape[:2], levels.count)),
        )
        for j in (*range(len(rest)),) * 2:
            along[:, j] += (sums := levels.sums(unit * others[:, j]))
            others[:, j] -= unit * levels.spread(sums)
        size = self._others.uncentred_length(lengths)[:, first:]
        within = decompose(others, size, self.tolerance[np.ix_(rest, rest)])
        of_levels, inverse = _contrasts(mass) if first else (_diagonal(mass**0), _diagonal(mass**-0.5))
        removed = -matmul(inverse, matmul(of_levels, along.mT))

        groups, columns = len(mass), len(x.is_indicator)
        coordinates = np.zeros((groups, columns, levels.count + len(rest)))
        shown = slice(own[first], own[-1] + 1)
        coordinates[:, :first, : levels.count], coordinates[:, shown, : levels.count] = np.split(
            of_levels, [first], 1
        )
        coordinates[:, rest, levels.count + np.arange(len(rest))] = within.kept
        r_inverse, relations = np.zeros((2, groups, columns, columns))
        r_inverse[:, :first, :first], r_inverse[:, shown, shown] = (
            inverse[:, :first, :first],
            inverse[:, first:, first:],
        )
        for whole, part in ((r_inverse, within.r_inverse), (relations, within.relations)):
            whole[:, rest[:, None], rest], whole[:, own[:, None], rest] = part, matmul(removed, part)
        kept, slack = np.ones((groups, columns), bool), np.zeros((groups, columns))
        kept[:, rest], slack[:, rest] = within.kept, within.slack
        span = FactorSpan(levels, unit, within.q, coordinates)
        return QR(span, r_inverse, kept, relations, slack), x.joined(
            lengths, np.sqrt(mass * (1 - self._shares))
        )

    def needs_its_columns(self) -> Flags:
        """The groups where the formula's order decides what is aliased, or where digits must be won back."""
        qr, lengths = self._decomposed
        aliased = ~qr.kept[:, : self.x.is_indicator.argmax()].all(axis=1)
        needs: Flags = aliased | needs_refined_q(qr, lengths) | ~(condition_of(qr, lengths) < NEARLY_ALIASED)
        return needs

    def in_sequence(self, effects: Floats) -> Floats:
        own, span = np.flatnonzero(self.x.is_indicator), self._decomposed[0].span
        if not (start := own[0]) > self.intercept:
            return effects
        before = self._others.centred_x()[:, :start].swapaxes(0, 1)
        along = np.stack([matvec(span, column)[:, : own[-1] + 1] for column in before], axis=1)
        earlier = decompose(along, np.zeros(along.shape[:2]), self.tolerance).q
        ordered, added = effects.copy(), effects[:, : own[-1] + 1].copy()
        ordered[:, :start], ordered[:, own] = project_out(earlier, added), 0
        ordered[:, start] = norm(added)
        return ordered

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


def _contrasts(mass: Floats) -> tuple[Floats, Floats]:
    """Q along the levels and R⁻¹, for the intercept and the centred indicators: Helmert's contrasts.

    Each level is set against the reference and the levels after it.
    """
    count, root = mass.shape[1], np.sqrt(mass)
    after = np.cumsum(np.column_stack([mass[:, 0], mass[:, :0:-1]]), axis=1)[:, ::-1]
    share = mass[:, 1:] / after[:, :-1]
    left = after[:, 1:] / after[:, :-1]
    scale = np.column_stack([after[:, 0], mass[:, 1:] * left]) ** -0.5
    against, earlier = np.triu(np.ones((count, count)), 1), np.triu(np.ones((count, count)), 1)
    against[:, 0], against[0, 0], earlier[0] = 1, 1, 0
    step, each = np.column_stack([-scale[:, 0], share * scale[:, 1:]]), np.arange(1, count)
    q, inverse = against * -step[..., None], earlier * step[:, None]
    q[:, each, each], inverse[:, 0, 0], inverse[:, each, each] = (
        left * scale[:, 1:],
        scale[:, 0],
        scale[:, 1:],
    )
    q *= root[:, None]
    return q, inverse


def _diagonal(values: Floats) -> Floats:
    return np.eye(values.shape[1]) * values[:, None]

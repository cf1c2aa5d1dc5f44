"""The least-squares problem of a design with a large factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.core import double
from regpipe.core.arrays import (
    Flags,
    Floats,
    floats,
    matmul,
    matvec,
    norm,
)
from regpipe.core.double import Double
from regpipe.core.factor.span import FactorSpan, LevelBasis, LevelRows, helmert, indicators
from regpipe.core.problem import Columns, Problem
from regpipe.core.qr import QR, decompose, project_out
from regpipe.core.solve import condition_of, needs_refined_q

FEWEST_LEVELS = 7  # besides the reference; with fewer, plain columns are as fast
NEARLY_ALIASED = 1e6  # a condition number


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

    def stacked(self) -> Double:
        others, levels = iter(self.others.each), iter(range(self.levels.count)[self.shown])
        columns = [
            Double(floats(self.levels.level == next(levels))) if is_level else next(others)
            for is_level in self.is_indicator
        ]
        return Columns(columns).stacked()

    def only(self, groups: Flags) -> "FactorDesign":
        return FactorDesign(self.others.only(groups), self.is_indicator, self.levels[groups])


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
        levels, first, others = self.x.levels, int(self.intercept), self._others.centred_x()
        mass, lengths = levels.sums(self.weight), norm(others)
        unit = self.root_weight / levels.spread(np.sqrt(mass))
        others, size = others[:, first:], self._others.uncentred_length(lengths)[:, first:]
        along = np.zeros((*others.shape[:2], levels.count))
        for j in (*range(others.shape[1]),) * 2:  # twice, as in `project_out`
            along[:, j] += (sums := levels.sums(unit * others[:, j]))
            others[:, j] -= unit * levels.spread(sums)
        rest = np.flatnonzero(~self.x.is_indicator)[first:]
        within = decompose(others, size, self.tolerance[np.ix_(rest, rest)])
        qr = self._joined(helmert(mass) if first else indicators(mass), along, within, unit)
        return qr, self.x.joined(lengths, np.sqrt(mass * (1 - self._shares)))

    def _joined(self, known: LevelBasis, along: Floats, within: QR, unit: Floats) -> QR:
        """Both parts in their columns' places. `along` is what the levels took of the other columns."""
        x, first, count = self.x, int(self.intercept), self.x.levels.count
        own, rest = np.flatnonzero(x.is_indicator), np.flatnonzero(~x.is_indicator)[first:]
        shown, own = slice(own[0], own[-1] + 1), np.r_[:first, own]
        groups, columns = len(unit), len(x.is_indicator)
        coordinates = np.zeros((groups, columns, count + len(rest)))
        coordinates[:, :first, :count], coordinates[:, shown, :count] = known.q[:, :first], known.q[:, first:]
        coordinates[:, rest, count + np.arange(len(rest))] = within.kept
        r_inverse, relations = np.zeros((2, groups, columns, columns))
        r_inverse[:, :first, :first] = known.r_inverse[:, :first, :first]
        r_inverse[:, shown, shown] = known.r_inverse[:, first:, first:]
        removed = -matmul(known.r_inverse, matmul(known.q, along.mT))
        for whole, part in ((r_inverse, within.r_inverse), (relations, within.relations)):
            whole[:, rest[:, None], rest], whole[:, own[:, None], rest] = part, matmul(removed, part)
        kept, slack = np.ones((groups, columns), bool), np.zeros((groups, columns))
        kept[:, rest], slack[:, rest] = within.kept, within.slack
        return QR(FactorSpan(x.levels, unit, within.q, coordinates), r_inverse, kept, relations, slack)

    def needs_its_columns(self) -> Flags:
        """The groups where the formula's order decides what is aliased, or where digits must be won back."""
        qr, lengths = self._decomposed
        aliased = ~qr.kept[:, : self.x.is_indicator.argmax()].all(axis=1)
        needs: Flags = aliased | needs_refined_q(qr, lengths) | ~(condition_of(qr, lengths) < NEARLY_ALIASED)
        # A level with nearly all the weight costs the others digits, which the condition does not show.
        needs |= self._shares.max(axis=1) > 1 - 1 / NEARLY_ALIASED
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

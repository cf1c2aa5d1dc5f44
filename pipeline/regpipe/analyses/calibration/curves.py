"""Fitted curves as functions of the concentration, and their inverses. `at` gives each value's curve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import polars as pl

from regpipe.analyses.calibration.roots import edge, root_between
from regpipe.core.arrays import EPSILON, Flags, Floats, Ints, defined
from regpipe.core.double import Double
from regpipe.formula import Call, Column, Node
from regpipe.model.bases import orthogonal_powers
from regpipe.model.design import Design
from regpipe.model.values import Values
from regpipe.tables.part import Part

# A step along the imaginary axis gives a slope without the cancellation of a difference.
NUDGE = 1e-100
INVERSES: dict[str, Any] = {"log": np.exp, "log10": lambda u: 10**u, "log2": np.exp2}
# A curve is tabulated at 64 points: below zero, up to the standards, among them, and above them.
NEGATIVE, BELOW = -(4.0 ** np.arange(10, -3, -1)), np.r_[0, 4.0 ** np.arange(-10, 0)]
AMONG, ABOVE = np.linspace(0, 1, 26), 1 + 4.0 ** np.arange(-2, 12)
FIRST = len(NEGATIVE) + len(BELOW)


def extremes(x: Floats, group: Ints, groups: int) -> tuple[Floats, Floats]:
    """Each group's least and greatest; NaN where it has none."""
    least, greatest = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(least, group, x)
    np.maximum.at(greatest, group, x)
    return defined(least <= greatest, least), defined(least <= greatest, greatest)


@dataclass(frozen=True)
class Curves:
    """The curve is the last axis of each array, which is NaN for a group without one."""

    design: Design
    constants: Mapping[str, Floats]
    centre: Floats  # this and the next two are those of `core.predict.Predictor`
    centred: Floats
    basis: Floats
    lowest: Floats  # of the used standards above zero
    highest: Floats

    @classmethod
    def of(cls, part: Part) -> Self:
        plan, width = part.plan, len(part.plan.design.slots([]))

        def spread(arrays: Mapping[str, Floats], name: str, *shape: int) -> Floats:
            whole = np.full((*shape, len(plan.groups)), np.nan)
            whole[..., plan.fitted] = np.moveaxis(arrays.get(name, np.empty(0)).reshape(-1, *shape), 0, -1)
            return whole

        x = plan.rows.values.column(plan.design.formula.predictor_columns[0]).high
        used = np.flatnonzero(plan.rows.exclusions.usable & (x > 0))
        return cls(
            plan.design,
            plan.rows.learned.constants,
            spread(part.results.by_column, "centre", width),
            spread(part.results.by_column, "centred", width),
            spread(part.results.by_pair, "basis", width, width),
            *extremes(x[used], plan.groups.of_row[used], len(plan.groups)),
        )

    def only(self, at: Ints) -> Self:
        arrays = {
            name: getattr(self, name)[..., at] for name in ("centre", "centred", "basis", "lowest", "highest")
        }
        constants = {name: each[at] for name, each in self.constants.items()}
        return replace(self, constants=constants, **arrays)

    def values(self, columns: Mapping[str, Floats], at: Ints) -> Values:
        return Values(pl.DataFrame(), lambda: at, self.constants, {k: Double(v) for k, v in columns.items()})

    def height(self, x: Floats, at: Ints) -> Floats:
        columns, offset = self._columns(x, at)
        return np.asarray(sum((b[at] * each for b, each in zip(self.centred, columns, strict=True)), offset))

    def slope(self, x: Floats, at: Ints) -> Floats:
        if isinstance(self.sole_term, Column):
            return np.asarray(self.centred[-1][at])
        nudged = self.height(x + NUDGE * 1j, at)  # type: ignore[arg-type]
        # Outside a function's domain, as in log(-1), the imaginary part is large.
        return defined(np.abs(nudged.imag) < 1e-40 * (1 + np.abs(nudged.real)), nudged.imag / NUDGE)

    def along(self, x: Floats, at: Ints) -> list[Floats]:
        """The design's row at x, in the fit's orthonormal basis. Its squares sum to Var f(x) / σ²."""
        columns = self._columns(x, at)[0]
        return [
            reduce(np.add, (self.basis[i, j][at] * columns[i] for i in range(j + 1)))
            for j in range(len(columns))
        ]

    @cached_property
    def exists(self) -> Flags:
        return np.asarray(np.isfinite(self.centred.sum(axis=0) + self.lowest))

    @cached_property
    def direction(self) -> Floats:
        """1 for a curve that rises all through its standards and -1 for one that falls; else NaN."""
        points = self._points[FIRST : FIRST + len(AMONG)] if self.sole_term is None else self.lowest[None]
        signs = np.sign(self.slope(points.ravel(), np.resize(self._all, points.size))).reshape(points.shape)
        return defined(self.exists & (np.abs(signs.mean(axis=0)) == 1), signs[0])

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        """Of the branch that holds the standards."""
        if self.sole_term is None:
            return self._end(self._points[FIRST::-1]), self._end(self._points[FIRST + len(AMONG) - 1 :])
        least = -np.inf if isinstance(self.sole_term, Column) else 0
        return np.full(len(self.lowest), least), np.full(len(self.lowest), np.inf)

    def solve(self, response: Floats, at: Ints) -> Floats:
        """The concentration with this response, on the branch that holds the standards."""
        if (term := self.sole_term) is not None:
            level = self.centred[0][at] if self.design.formula.intercept else 0
            u = self.centre[-1][at] + (response - level) / (self.centred[-1] * self.direction**2)[at]
            x = INVERSES[term.function](u) if isinstance(term, Call) else u
            return defined(np.isfinite(u + x), x)
        points, heights = self._table
        size, sign = len(self._points), self.direction[at]
        place, wanted = at * size, response * sign
        for half in (32, 16, 8, 4, 2, 1):
            place += half * (heights[place + half] < wanted)
        beyond = place + (place % size < size - 1)
        short, over = heights[place] - wanted, heights[beyond] - wanted
        return root_between(
            lambda x, which: self.height(x, at[which]) * sign[which] - wanted[which],
            defined((short <= 0) & (over >= 0), points[place]),
            points[beyond],
            short,
            over,
            8 * EPSILON * (np.abs(response) + np.abs(self.centred[0][at])),
        )

    @cached_property
    def _all(self) -> Ints:
        return np.arange(len(self.lowest))

    @cached_property
    def sole_term(self) -> Node | None:
        """Where the right side is x or log(x), which need no search."""
        formula = self.design.formula
        if not self.design.has_one_predictor or formula.offsets or formula.variables[0].kind != "value":
            return None
        match term := formula.variables[0].argument:
            case Column() | Call("log" | "log10" | "log2", (Column(),)):
                return term
        return None

    @cached_property
    def _points(self) -> Floats:
        low, high = self.lowest, self.highest
        among = low * (high / low) ** AMONG[:, None]
        return np.vstack([np.outer(NEGATIVE, high), np.outer(BELOW, low), among, np.outer(ABOVE, high)])

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Each curve's points on its branch, one curve after another, and its heights there, rising."""
        points, at = self._points.clip(*self.ends).T.ravel(), np.repeat(self._all, len(self._points))
        return points, self.height(points, at) * self.direction[at]

    def _end(self, outwards: Floats) -> Floats:
        top = self.height(self.highest, self._all)

        def holds(x: Floats, at: Ints) -> Flags:
            # Past a pole, the slope is as before but the height has jumped.
            chord = (self.height(x, at) - top[at]) * (x - self.highest[at])
            sign = self.direction[at]
            return np.asarray((sign * chord >= 0) & (sign * self.slope(x, at) > 0))

        end, going = np.array(outwards[0], float), np.flatnonzero(np.isfinite(self.direction))
        beyond = np.full(len(end), np.nan)
        for points in outwards[1:]:
            good = holds(points[going], going)
            beyond[going[~good]] = points[going[~good]]
            going = going[good]
            end[going] = points[going]
        stopped = np.flatnonzero(np.isfinite(beyond))
        end[stopped] = edge(lambda x: holds(x, stopped), end[stopped], beyond[stopped])
        return end

    def _columns(self, x: Floats, at: Ints) -> tuple[list[Any], Any]:
        """The centred design columns, and the offset."""
        formula = self.design.formula
        values, parts = self.values({formula.predictor_columns[0]: x}, at), {}
        for each in formula.variables:
            u = values.plain(each.argument)
            if each.kind == "poly" and not each.raw:
                parts[each] = orthogonal_powers(Double(u), self.constants[each.label], at)
            else:
                parts[each] = [u, *(u**power for power in range(2, each.degree + 1))]
        columns = [
            reduce(np.multiply, (parts[each][k] for each, k in slot.parts)) - centre[at]
            if slot.parts
            else 1.0
            for slot, centre in zip(self.design.slots([]), self.centre, strict=True)
        ]
        return columns, sum(values.plain(node) for node in formula.offsets)

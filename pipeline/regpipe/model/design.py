"""A formula's design columns. Groups whose factors have equally many levels share one `Shape`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import itemgetter

import numpy as np
import polars as pl

from regpipe.core import double
from regpipe.core.arrays import Flags, Floats, Ints, Pick, floats
from regpipe.core.double import Double
from regpipe.core.factor.problem import FEWEST_LEVELS
from regpipe.core.problem import Columns
from regpipe.core.qr import ALIAS_TOLERANCE
from regpipe.formula import Formula, Variable
from regpipe.model.values import is_comparison, scale_calls
from regpipe.schema.account import ColumnReading

MAX_COEFFICIENTS = 1_000
FLOAT32_TOLERANCE = 2 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Slot:
    """One design column: the product of a level of each factor and a component of each numeric variable."""

    term: int  # -1 for the intercept
    parts: tuple[tuple[Variable, int], ...]

    @property
    def columns(self) -> set[str]:
        return {column for variable, _ in self.parts for column in variable.argument.columns}


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    groups: Ints
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class Design:
    formula: Formula
    factors: tuple[Variable, ...]
    text_columns: frozenset[str]

    @classmethod
    def of(cls, formula: Formula, columns: Sequence[ColumnReading]) -> "Design":
        categorical = {column.name for column in columns if column.kind in ("text", "boolean")}
        factors = tuple(
            variable
            for variable in formula.variables
            if variable.kind == "factor"
            or (
                variable.kind == "value"
                and (variable.column in categorical or is_comparison(variable.argument))
            )
        )
        text = frozenset(column.name for column in columns if column.kind == "text")
        return cls(formula, factors, text)

    @property
    def numeric(self) -> list[Variable]:
        return [variable for variable in self.formula.variables if variable not in self.factors]

    @property
    def on_own_basis(self) -> list[Variable]:
        """Those that scale() or poly() centres and scales afresh in each group."""
        return [v for v in self.numeric if scale_calls(v.argument) or (v.kind == "poly" and not v.raw)]

    @property
    def has_one_predictor(self) -> bool:
        return len(self.formula.variables) == 1 and not self.factors and self.formula.variables[0].degree == 1

    @cached_property
    def contrasted(self) -> set[tuple[int, Variable]]:
        """The factors that leave out their reference level, by term.

        R's marginality rule: one does so where the rest of its term is within an earlier term. Without an
        intercept, the first factor of all stands in for it and keeps every level.
        """
        sets = [set(term.variables) for term in self.formula.terms]
        used = [
            (i, v) for i, term in enumerate(self.formula.terms) for v in term.variables if v in self.factors
        ]
        return {
            (index, factor)
            for index, factor in used[0 if self.formula.intercept else 1 :]
            if any(sets[index] - {factor} <= earlier for earlier in [set(), *sets[:index]])
        }

    def widths(self, level_counts: Ints) -> Floats:
        """Each group's number of columns for each term, from its factors' numbers of levels."""
        widths = np.ones((len(level_counts), len(self.formula.terms)))
        for index, term in enumerate(self.formula.terms):
            for variable in term.variables:
                if variable in self.factors:
                    levels = level_counts[:, self.factors.index(variable)]
                    widths[:, index] *= np.maximum(levels - ((index, variable) in self.contrasted), 0)
                else:
                    widths[:, index] *= variable.degree
        return widths

    def slots(self, level_counts: Sequence[int]) -> tuple[Slot, ...]:
        levels = dict(zip(self.factors, level_counts, strict=True))
        slots = [Slot(-1, ())] if self.formula.intercept else []
        for index, term in enumerate(self.formula.terms):
            choices = [
                [(v, k) for k in range((index, v) in self.contrasted, levels.get(v, v.degree))]
                for v in term.variables
            ]
            # As in R, the first variable varies fastest.
            slots += [Slot(index, parts[::-1]) for parts in itertools.product(*choices[::-1])]
        return tuple(slots)

    def large_factor(self, slots: Sequence[Slot]) -> Flags | None:
        """Marks the columns of the factor with the most levels, if it has many and stands alone in a term."""
        terms = np.array(
            [s.term if len(s.parts) == 1 and s.parts[0][0] in self.factors else -1 for s in slots]
        )
        widths = np.bincount(terms[terms >= 0], minlength=1)
        large: Flags = terms == widths.argmax()
        if widths.max() < FEWEST_LEVELS or large.all():
            return None
        # Its indicators must span every level, by themselves or with the intercept.
        return large if self.formula.intercept or slots[int(large.argmax())].parts[0][1] == 0 else None

    def shapes(self, level_counts: Ints, groups: Ints) -> list[Shape]:
        kind = np.zeros(len(groups), np.intp)
        for counts in level_counts[groups].T:
            kind = np.unique(kind * (counts.max(initial=0) + 1) + counts, return_inverse=True)[1]
        alike = np.split(groups[np.argsort(kind, kind="stable")], np.cumsum(np.bincount(kind))[:-1])
        return [Shape(each, self.slots(level_counts[each[0]].tolist())) for each in alike if each.size]


@dataclass(frozen=True, eq=False, repr=False)
class Ingredients:
    """What design columns are made of, for every row."""

    components: Mapping[Variable, Sequence[Double]]
    codes: Mapping[Variable, Ints]  # each row's level, numbered within its group; -1 if the group lacks it

    @cached_property
    def have_low_parts(self) -> bool:
        return any(each.low is not None for components in self.components.values() for each in components)

    def picked(self, pick: Pick) -> "Ingredients":
        return Ingredients(
            {
                variable: [Double(pick(high), None if low is None else pick(low)) for high, low in own]
                for variable, own in self.components.items()
            },
            {variable: pick(codes) for variable, codes in self.codes.items()},
        )

    def at(self, slots: Sequence[Slot], rows: Ints) -> Columns:
        return self.picked(itemgetter(rows)).matrix(slots, rows.shape)

    @np.errstate(all="ignore")
    def matrix(self, slots: Sequence[Slot], shape: tuple[int, ...]) -> Columns:
        """Once a block's rows have been picked."""

        def part(variable: Variable, index: int) -> Double:
            if variable in self.codes:
                return Double(floats(self.codes[variable] == index))
            return self.components[variable][index]

        times = double.multiply if self.have_low_parts else lambda a, b: Double(a.high * b.high)
        ones = Double(np.broadcast_to(1.0, shape))
        return Columns([reduce(times, (part(*each) for each in s.parts)) if s.parts else ones for s in slots])


def float32_columns(frame: pl.DataFrame) -> set[str]:
    return {name for name, dtype in frame.schema.items() if dtype == pl.Float32}


def tolerances(slots: Sequence[Slot], float32_columns: set[str]) -> Floats:
    """For `decompose`: a Float32 column can repeat another only to its own precision.

    Columns made from the same Float32 values, as x and I(x^2) are, share its rounding, so it is no noise
    between them.
    """
    tolerance = np.full((len(slots), len(slots)), ALIAS_TOLERANCE)
    for j, slot in enumerate(slots if float32_columns else ()):
        if len(slot.parts) == 1 and slot.parts[0][0].kind == "value" and slot.parts[0][0].column:
            coarse = [bool(each.columns & float32_columns) for each in slots]
            tolerance[j, coarse] = FLOAT32_TOLERANCE
    return tolerance

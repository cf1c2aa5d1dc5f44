"""A typed frame -> all that the core needs of each row, and the rows that it cannot use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Flags, Floats, Ints, Pick, floats
from regpipe.core.double import Double
from regpipe.core.factor.problem import FactorDesign, FactorProblem
from regpipe.core.factor.span import LevelRows
from regpipe.core.problem import Problem
from regpipe.formula import Column, Node, Variable
from regpipe.formula.functions import options
from regpipe.model.bases import poly_constants, scale_constants
from regpipe.model.design import Design, Ingredients, Slot, float32_columns, tolerances
from regpipe.model.exclusions import Exclusions
from regpipe.model.groups import Groups
from regpipe.model.levels import Levels
from regpipe.model.values import Values, scale_calls

HELD_OUT = ".held_out"  # text here keeps a row out of the fit, and says why
LARGEST = 1e290  # beyond it sums overflow; such a value is a logger's code for "no reading"


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """What a design takes from each group's own rows."""

    levels: Mapping[Variable, Levels]
    constants: Mapping[str, Floats]

    def level_counts(self, groups: int) -> Ints:
        return (
            np.array([each.counts for each in self.levels.values()], np.intp)
            .reshape(len(self.levels), groups)
            .T
        )

    def ingredients(self, design: Design, values: Values) -> Ingredients:
        return Ingredients(
            {variable: values.components(variable) for variable in design.numeric},
            {factor: levels.codes(values.cells(factor)) for factor, levels in self.levels.items()},
        )


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    values: Values
    learned: Learned
    ingredients: Ingredients
    response: Floats
    response_rounded_at: Floats | None
    offset: Floats | None
    weights: Floats | None
    clusters: Ints | None
    exclusions: Exclusions

    def tolerances(self, slots: tuple[Slot, ...]) -> Floats:
        return tolerances(slots, float32_columns(self.values.frame))

    def picked(self, pick: Pick) -> "Prepared":
        """With only some rows in its arrays."""
        names = ("response", "response_rounded_at", "offset", "weights", "clusters")
        arrays: dict[str, Any] = {name: pick(a) for name in names if (a := getattr(self, name)) is not None}
        return replace(self, ingredients=self.ingredients.picked(pick), **arrays)

    def problem(
        self, slots: tuple[Slot, ...], tolerance: Floats, present: Flags, large: Flags | None = None
    ) -> Problem:
        """Of a block's picked rows. `large` marks the columns of a factor that are not to be written out."""
        y, ones = self.response if self.offset is None else self.response - self.offset, floats(present)
        weights = None if self.weights is None else self.weights * ones
        rest = y, ones, weights, slots[0].term < 0, tolerance, self.response_rounded_at
        if large is None:
            return Problem(self.ingredients.matrix(slots, y.shape), *rest)
        ((factor, last),) = slots[np.flatnonzero(large)[-1]].parts
        others = self.ingredients.matrix(list(compress(slots, ~large)), y.shape)
        return FactorProblem(
            FactorDesign(others, large, LevelRows(self.ingredients.codes[factor], last + 1)), *rest
        )


@np.errstate(all="ignore")
def prepare(frame: pl.DataFrame, groups: Groups, model: ModelConfig, design: Design) -> Prepared:
    formula, weighting = design.formula, model.parsed_weights
    constants: dict[str, Floats] = {}
    values = Values(frame, lambda: groups.of_row, constants)
    exclusions = Exclusions(frame.height)
    _exclude_missing(exclusions, values, model)

    computed = [
        formula.response,
        *(variable.argument for variable in formula.variables),
        *formula.offsets,
        *formula.removed,
        *([weighting] if weighting else []),
    ]
    # scale() learns from the usable rows, so all that does not need it is checked first.
    for node in computed:
        calls = scale_calls(node)
        for part in [call.arguments[0] for call in calls] if calls else [node]:
            if not scale_calls(part):
                _exclude_undefined(exclusions, values, part)
    if weighting and not scale_calls(weighting):
        exclusions.add(values.plain(weighting) == 0, "the weight is zero")
    for node in computed:
        for call in scale_calls(node):
            usable, flags = exclusions.usable, options(call)
            x, group = values.plain(call.arguments[0])[usable], groups.of_row[usable]
            centred, scaled = bool(flags.get("center", 1)), bool(flags.get("scale", 1))
            constants[str(call)] = scale_constants(x, group, len(groups), centred, scaled)
        if scale_calls(node):
            _exclude_undefined(exclusions, values, node)

    weights = values.plain(weighting) if weighting else None
    if weights is not None:
        exclusions.add(weights == 0, "the weight is zero")
    learned = _learn(design, values, len(groups), exclusions.usable, model)
    values = replace(values, constants=learned.constants)
    is_plain = isinstance(formula.response, Column) and not formula.offsets
    return Prepared(
        values,
        learned,
        learned.ingredients(design, values),
        values.plain(formula.response),
        None if is_plain else reduce(np.add, map(values.rounded_at, (formula.response, *formula.offsets))),
        offset(design, values),
        weights,
        frame[model.cluster].rank("dense").fill_null(0).to_numpy().astype(np.intp) if model.cluster else None,
        exclusions,
    )


def _learn(design: Design, values: Values, groups: int, usable: Flags, model: ModelConfig) -> Learned:
    constants = dict(values.constants)
    for variable in design.numeric:
        if variable.kind == "poly" and not variable.raw:
            high, low = values.exact(variable.argument)
            x = Double(high[usable], None if low is None else low[usable])
            constants[variable.label] = poly_constants(
                x, values.group_of_row()[usable], groups, variable.degree
            )
    return Learned(learn_levels(design, values, groups, usable, model), constants)


def learn_levels(
    design: Design, values: Values, groups: int, usable: Flags, model: ModelConfig
) -> dict[Variable, Levels]:
    return {
        factor: Levels.learn(values.cells(factor), groups, usable, model.reference.get(factor.column or ""))
        for factor in design.factors
    }


def offset(design: Design, values: Values) -> Floats | None:
    offsets = [values.plain(node) for node in design.formula.offsets]
    return np.sum(offsets, axis=0) if offsets else None


def _exclude_missing(exclusions: Exclusions, values: Values, model: ModelConfig) -> None:
    frame = values.frame
    if HELD_OUT in frame.columns:
        exclusions.add_each(frame[HELD_OUT])
    if ".bad" in frame.columns:
        exclusions.add(frame[".bad"].is_not_null().to_numpy(), "a value cannot be read")
    needed = [*model.parsed.response.columns, *model.parsed.predictor_columns]
    needed += [
        name for node in (*model.parsed.removed, model.parsed_weights) if node for name in node.columns
    ]
    needed += [model.cluster] if model.cluster else []
    # Only Newey-West errors depend on the order; elsewhere an undated row is as good as any.
    needed += [model.order_by] if model.order_by and model.standard_errors == "newey-west" else []
    for name in dict.fromkeys(needed):
        column = frame[name]
        if column.dtype.is_float():
            _exclude_unusable(exclusions, values.column(name).high, name, "missing")
        elif column.has_nulls():
            exclusions.add(column.is_null().to_numpy(), f"{name} is missing")


def _exclude_undefined(exclusions: Exclusions, values: Values, node: Node) -> None:
    if not isinstance(node, Column):
        _exclude_unusable(exclusions, values.plain(node), str(node), "undefined")


def _exclude_unusable(exclusions: Exclusions, numbers: Floats, name: str, nan_is: str) -> None:
    if not (numbers.min(initial=0) >= -LARGEST and numbers.max(initial=0) <= LARGEST):
        exclusions.add(np.isnan(numbers), f"{name} is {nan_is}")
        exclusions.add(np.isinf(numbers), f"{name} is infinite")
        exclusions.add(np.abs(numbers) > LARGEST, f"{name} is beyond ±{LARGEST}")

"""The `pooling` table. Its fits need one design for all groups, where each group's own can differ."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.fleet import Fleet
from regpipe.config.model import ModelConfig
from regpipe.core import pooling
from regpipe.core.arrays import Floats
from regpipe.core.blocks import Block, blocks
from regpipe.engine.threads import in_threads, serial_blas
from regpipe.formula import Call, Variable
from regpipe.model.bases import plain_power_constants
from regpipe.model.design import Design, Slot, float32_columns, tolerances
from regpipe.model.usable_rows import Learned, learn_levels
from regpipe.model.values import Values, scale_calls
from regpipe.tables.part import Part

MAX_COLUMNS = 100
SAMPLE_ROWS = 1_000


class Pooling(Computation[None]):
    @classmethod
    def sample_of(cls, rows: pl.DataFrame, model: ModelConfig, design: Design) -> pl.DataFrame:
        return _sample_for_design(rows, design)

    @cached_property
    def _common(self) -> "CommonDesign | str":
        return _common_design(self.model, self.design, self.sample)

    def in_partition(self, part: Part) -> Frames:
        if isinstance(self._common, str) or not (pool := self._common.pool(part)):
            return {}
        # One row, so that the pools of the partitions stack.
        return {"pool": pl.DataFrame([pl.Series(k, np.ravel(v)).implode() for k, v in vars(pool).items()])}

    def across(self, fleet: Fleet, own: Frames) -> Output:
        if isinstance(self._common, str):
            return Output(notices=[f"The tests across groups are left out: {self._common}"])
        width, pools = len(self._common.slots), []
        for row in own["pool"].iter_slices(1) if own else ():
            within, means, weights, *totals = (column[0].to_numpy() for column in row)
            shaped = within.reshape(-1, width), means.reshape(-1, width), weights
            pools.append(pooling.Pool(*shaped, *(each.item() for each in totals)))
        if sum(len(each.weights) for each in pools) < 2:
            return Output()
        with serial_blas():
            return Output({"pooling": self._common.table(pooling.merged(pools) if pools[1:] else pools[0])})


@dataclass(frozen=True)
class CommonDesign:
    """The design of all rows taken as one group, with an intercept for each group to have."""

    design: Design
    learned: Learned
    slots: tuple[Slot, ...]
    float32_columns: set[str]

    def pool(self, part: Part) -> pooling.Pool | None:
        plan, values = part.plan, part.plan.rows.values
        rows = plan.rows
        if self.learned.levels or self.learned.constants:
            one_group = np.zeros(part.frame.height, np.intp)
            values = replace(values, group_of_row=lambda: one_group, constants=self.learned.constants)
            rows = replace(rows, ingredients=self.learned.ingredients(self.design, values))
        tolerance = tolerances(self.slots, self.float32_columns)

        @np.errstate(all="ignore")
        def pool_block(block: Block) -> pooling.Pool:
            return pooling.pool(rows.problem(self.slots, tolerance, *block.rows()))

        ok = np.flatnonzero((part.glance["status"] == "ok").to_numpy())
        pools = in_threads(pool_block, list(blocks(plan.usable, ok, len(self.slots))), part.results.threads)
        with serial_blas():
            return pooling.merged(pools) if pools else None

    def table(self, pool: pooling.Pool) -> pl.DataFrame:
        tolerance = tolerances(self.slots, self.float32_columns)
        tests = pooling.pooling_tests(pool, self.design.formula.intercept, tolerance)
        return pl.DataFrame([asdict(test) for test in tests]).fill_nan(None)


def _sample_for_design(frame: pl.DataFrame, design: Design) -> pl.DataFrame:
    """A few rows that show every level, and roughly where the numbers lie."""
    values, rows = Values(frame, lambda: np.zeros(frame.height, np.intp), {}), pl.int_range(pl.len())
    if not (design.factors or design.on_own_basis) or _rests_on_group_scale(design):
        return frame.head(1)
    places = [pl.Series(np.arange(0, frame.height, frame.height // SAMPLE_ROWS + 1))]
    for factor in design.factors:
        firsts = (
            values.labels(factor).with_columns(row=rows).unique(".level", keep="first", maintain_order=True)
        )
        places.append(firsts["row"].head(MAX_COLUMNS + 2))
    return frame[pl.concat(places)]


@np.errstate(all="ignore")
def _common_design(model: ModelConfig, design: Design, sample: pl.DataFrame) -> CommonDesign | str:
    """Or else why there can be none."""
    if _rests_on_group_scale(design) or (model.parsed_weights and scale_calls(model.parsed_weights)):
        return "scale() or poly() gives this model a different meaning in each group."
    one_group = np.zeros(sample.height, np.intp)
    values = Values(sample, lambda: one_group, {})
    # Any centre and scale span the same columns. These keep them well conditioned, whatever strays there are.
    constants = {
        str(call): _middle_and_spread(values.plain(call.arguments[0]))
        for variable in design.numeric
        for call in scale_calls(variable.argument)
    }
    values = replace(values, constants=constants)
    for variable in design.on_own_basis:
        if variable.kind == "poly" and not variable.raw:
            middle = _middle_and_spread(values.plain(variable.argument))
            constants[variable.label] = plain_power_constants(middle, variable.degree)
    learned = Learned(learn_levels(design, values, 1, np.ones(sample.height, bool), model), constants)
    counts = learned.level_counts(1)
    if design.widths(counts).sum() > MAX_COLUMNS:
        return f"over all groups, the model has more than {MAX_COLUMNS} coefficients."
    slots = (Slot(-1, ()), *(slot for slot in design.slots(counts[0].tolist()) if slot.parts))
    return CommonDesign(design, learned, slots, float32_columns(sample))


def _middle_and_spread(x: Floats) -> Floats:
    x = x[np.isfinite(x)]
    middle = np.median(x) if x.size else 0.0
    gaps = np.abs(x - middle)[x != middle]
    return np.array([[middle, np.median(gaps) if gaps.size else 1.0]])


def _rests_on_group_scale(design: Design) -> bool:
    """Whether the fitted values, and not only the coefficients, depend on a group's own centre or scale."""
    formula, own = design.formula, set(design.on_own_basis)
    if any(scale_calls(node) for node in (formula.response, *formula.offsets)):
        return True
    for variable in formula.variables:
        argument = variable.argument
        whole = variable in own and isinstance(argument, Call) and scale_calls(argument) == [argument]
        if scale_calls(argument) and not whole:
            return True
    sets: list[set[Variable]] = [set(term.variables) for term in formula.terms]
    margins = sets + [set()] * formula.intercept
    return any(term - {variable} not in margins for term in sets for variable in term & own)

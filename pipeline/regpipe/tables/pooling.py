"""The `pooling` table. Its fits need one design for all groups, where each group's own can differ."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core import pooling
from regpipe.core.arrays import Floats
from regpipe.core.blocks import Block, blocks
from regpipe.engine.threads import in_threads, serial_blas
from regpipe.formula import Call, Variable
from regpipe.model.bases import plain_power_constants
from regpipe.model.design import Design, Slot, float32_columns, tolerances
from regpipe.model.prepare import Learned, learn_levels
from regpipe.model.values import Values, scale_calls
from regpipe.schema.account import ColumnReading
from regpipe.tables.part import Part

MAX_COLUMNS = 100
SAMPLE_ROWS = 1_000


@dataclass(frozen=True)
class CommonDesign:
    """The design of all rows taken as one group, with an intercept for each group to have."""

    design: Design
    learned: Learned
    slots: tuple[Slot, ...]
    float32_columns: set[str]

    def pool(self, part: Part, threads: int) -> pooling.Pool | None:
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
        pools = in_threads(pool_block, list(blocks(plan.usable, ok, len(self.slots))), threads)
        with serial_blas():
            return pooling.merged(pools) if pools else None

    def table(self, pool: pooling.Pool | None) -> pl.DataFrame | None:
        if pool is None or len(pool.weights) < 2:
            return None
        with serial_blas():
            tests = pooling.pooling_tests(
                pool, self.design.formula.intercept, tolerances(self.slots, self.float32_columns)
            )
        return pl.DataFrame([asdict(test) for test in tests]).fill_nan(None)


def sample_for_design(frame: pl.DataFrame, design: Design) -> pl.DataFrame:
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
def common_design(
    model: ModelConfig, columns: Sequence[ColumnReading], sample: pl.DataFrame
) -> tuple[CommonDesign | None, list[str]]:
    """None where the tests do not apply, with a notice where the reason is not plain from the config."""
    if not model.group_by or model.standard_errors != "classical":
        return None, []
    design, left_out = Design.of(model.parsed, columns), "The tests across groups are left out:"
    if _rests_on_group_scale(design) or (model.parsed_weights and scale_calls(model.parsed_weights)):
        return None, [f"{left_out} scale() or poly() gives this model a different meaning in each group."]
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
        return None, [f"{left_out} over all groups, the model has more than {MAX_COLUMNS} coefficients."]
    slots = (Slot(-1, ()), *(slot for slot in design.slots(counts[0].tolist()) if slot.parts))
    return CommonDesign(design, learned, slots, float32_columns(sample)), []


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

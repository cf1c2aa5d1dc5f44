"""The `pooling` table. Its fits need one design for all groups, where each group's own can differ."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.fleet import Fleet
from regpipe.config.model import ModelConfig
from regpipe.core import pooling
from regpipe.core.arrays import Floats, Ints
from regpipe.core.blocks import Block, blocks
from regpipe.engine.threads import in_threads, serial_blas
from regpipe.formula import Call, Variable
from regpipe.model.bases import plain_power_constants
from regpipe.model.design import Design, Slot, float32_columns, tolerances
from regpipe.model.groups import GROUP, set_numbers
from regpipe.model.numbering import first_rows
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
        ok = np.flatnonzero((part.glance["status"] == "ok").to_numpy())
        if isinstance(self._common, str) or not ok.size:
            return {}
        members, pools = self._common.pools(part, ok, set_numbers(part.keys, self.model.compare_within))
        # A set goes by one of its groups, which the fleet knows again.
        flat = {name: each.reshape(len(members), -1) for name, each in vars(pools).items()}
        return {"pools": pl.DataFrame({GROUP: members} | {name: pl.Series(a) for name, a in flat.items()})}

    def across(self, fleet: Fleet, own: Frames) -> Output:
        if isinstance(self._common, str):
            return Output(notices=[f"The tests across groups are left out: {self._common}"])
        if not own:
            return Output()
        parts, width = own["pools"], len(self._common.slots)
        shapes = {"mean": (-1, width), "within": (-1, width, width), "between": (-1, width, width)}
        pools = pooling.Pools(
            **{c.name: c.to_numpy().reshape(shapes.get(c.name, -1)) for c in parts.drop(GROUP)}
        )
        with serial_blas():
            members, pools = _by_set(parts[GROUP].to_numpy(), pools, fleet.sets)
            tests = pooling.pooling_tests(pools, self.model.parsed.intercept, self._common.tolerance)
        if not (several := pools.groups > 1).any():
            return Output()
        table = pl.concat(
            pl.DataFrame({GROUP: members, "hypothesis": name} | vars(test))
            .with_row_index("set")
            .filter(several)
            for name, test in tests.items()
        )
        table = table.sort("set", maintain_order=True).drop("set").fill_nan(None)
        table = table.cast({"df": pl.Int64, "df_residual": pl.Int64})
        return Output({"pooling": table}, keyed_by={"pooling": self.model.compare_within})


def _by_set(members: Ints, pools: pooling.Pools, sets: Ints) -> tuple[Ints, pooling.Pools]:
    """One pool for each set, in their order, and one of its groups. `members` has a group of each pool."""
    _, first, numbers = np.unique(sets[members], return_index=True, return_inverse=True)
    return members[first], pooling.merged(pools, numbers)


@dataclass(frozen=True, eq=False, repr=False)
class CommonDesign:
    """The design of all rows taken as one group, with an intercept for each group to have."""

    design: Design
    learned: Learned
    slots: tuple[Slot, ...]
    float32_columns: set[str]

    @property
    def tolerance(self) -> Floats:
        return tolerances(self.slots, self.float32_columns)

    def pools(self, part: Part, groups: Ints, sets: Ints) -> tuple[Ints, pooling.Pools]:
        plan, values = part.plan, part.plan.rows.values
        rows = plan.rows
        if self.learned.levels or self.learned.constants:
            one_group = np.zeros(part.frame.height, np.intp)
            values = replace(values, group_of_row=lambda: one_group, constants=self.learned.constants)
            rows = replace(rows, ingredients=self.learned.ingredients(self.design, values))

        @np.errstate(all="ignore")
        def pool_block(block: Block) -> tuple[Ints, pooling.Pools]:
            problem = rows.picked(itemgetter(block.rows())).problem(
                self.slots, self.tolerance, block.present()
            )
            return _by_set(block.groups, pooling.pools(problem), sets)

        tasks = list(blocks(plan.usable, groups, len(self.slots)))
        members, pools = zip(*in_threads(pool_block, tasks, part.results.threads), strict=True)
        with serial_blas():
            return _by_set(np.concatenate(members), pooling.stacked(pools), sets)


def _sample_for_design(frame: pl.DataFrame, design: Design) -> pl.DataFrame:
    """A few rows that show every level, and roughly where the numbers lie."""
    values = Values(frame, lambda: np.zeros(frame.height, np.intp), {})
    if not (design.factors or design.on_own_basis) or _rests_on_group_scale(design):
        return frame.head(1)
    places = [pl.Series(np.arange(0, frame.height, frame.height // SAMPLE_ROWS + 1))]
    for factor in design.factors:
        place, table = values.cells(factor)
        firsts = (
            table.select(".level", row=first_rows(place, table.height)).group_by(".level").min().sort("row")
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

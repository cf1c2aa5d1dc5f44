"""The `rivals` table: the formula and each rival, fitted on the rows that all of them can use."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames
from regpipe.core.arrays import Floats, floats, norm
from regpipe.model.design import MAX_COEFFICIENTS
from regpipe.model.fits import nulled
from regpipe.model.fitting import FitArrays, FittedBlock, fit_groups
from regpipe.model.groups import GROUP
from regpipe.model.plan import Plan
from regpipe.model.usable_rows import HELD_OUT
from regpipe.tables.part import Part

GOODNESS = ("df_residual", "r_squared", "adj_r_squared", "sigma", "aic", "bic")
SAME_BIC = 1e-7  # two spellings of one model differ by rounding, and then the first is the best


class Rivals(Computation[None]):
    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        fit, problem = block.fit.solution, block.fit.solution.problem
        misses = fit.residual / (problem.root_weight * (1 - block.fit.influence.hat))
        return {"loo_rmse": norm(np.where(problem.present > 0, misses, 0)) / np.sqrt(problem.n)}

    def in_partition(self, part: Part) -> Frames:
        formulas = [self.model.formula, *self.model.rivals]
        numbers = [self._numbers(each) for each in self._fits(part)]
        columns = {name: np.column_stack([each[name] for each in numbers]) for name in numbers[0]}
        # A fit with as many coefficients as rows is exact whatever the data, so it cannot be the best.
        bic = np.where(columns["df_residual"] > 0, columns["bic"], np.inf)
        least = (bic <= bic.min(axis=1, keepdims=True) + SAME_BIC) & (bic < np.inf)
        group, formula = np.indices(bic.shape).reshape(2, -1)
        table = pl.DataFrame(
            {GROUP: group, "formula": pl.Series(formulas).gather(formula)}
            | {name: nulled(each.ravel()) for name, each in columns.items()}
            | {"best": (least & (least.cumsum(axis=1) == 1)).ravel()}
        )
        return {"rivals": table.cast({"nobs": pl.Int64, "df_residual": pl.Int64})}

    def _fits(self, part: Part) -> list[FitArrays]:
        groups = part.plan.groups
        plans = [part.plan]
        plans += [Plan.of(part.frame, groups, rival, self.columns) for rival in self.model.rival_models]
        # A formula with too many coefficients for a group costs the others none of its rows.
        shared = np.all(
            [each.rows.exclusions.usable | (each.width > MAX_COEFFICIENTS)[groups.of_row] for each in plans],
            0,
        )

        def fitted(plan: Plan) -> FitArrays:
            if (plan.rows.exclusions.usable & ~shared).any():
                held_out = pl.when(~pl.lit(pl.Series(shared))).then(pl.lit("a rival cannot use it"))
                plan = Plan.of(
                    part.frame.with_columns(held_out.alias(HELD_OUT)), groups, plan.model, self.columns
                )
            if plan is part.plan:
                return part.results
            return fit_groups(plan, part.results.threads, [self.in_block], bare=True)

        return list(map(fitted, plans))

    @staticmethod
    def _numbers(fit: FitArrays) -> dict[str, Floats]:
        goodness = {name: fit.group(name) for name in GOODNESS}
        return {"nobs": floats(fit.plan.usable.counts), **goodness, "loo_rmse": fit.measure("loo_rmse")}

"""The evidence of a block's groups, in the response's units. Rows are named by their place in the frame."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from regpipe.analyses.misfit.judgement import LEAST_CORRELATION
from regpipe.core.arrays import Floats, Ints, at, floats, largest, matvec, norm, vecmat
from regpipe.core.diagnostics import Curve
from regpipe.core.distributions import normal_two_sided
from regpipe.core.evidence import patterns, shifts
from regpipe.core.evidence.explanation import Explanation, Scatter, correlation
from regpipe.core.evidence.outliers import outliers
from regpipe.core.evidence.stuck import longest_run
from regpipe.formula import Column
from regpipe.model.design import float32_columns
from regpipe.model.fitting import FittedBlock

BEYOND_GRAIN = 1.25  # rounding leaves patterns of its own
LEAST_REPEATS = 1 / 3  # of the rows, for repeats to stand for the scatter
MOST_ROWS = 1_000  # a wild row is broken data, however many others dilute it
IN_RUNS = -2.5  # standard errors of Durbin-Watson


class BlockEvidence:
    def __init__(self, block: FittedBlock, time: str | None) -> None:
        self.block, self.time, self.fit = block, time, block.fit.solution
        self.frame, formula = block.plan.rows.values.frame, block.plan.design.formula
        coarse = float32_columns(self.frame) & {*formula.response.columns, *formula.predictor_columns}
        grains = [
            patterns.grain(self.fit, block.fit.influence, *each, bool(coarse)) for each in self._written()
        ]
        self.grain = np.fmax(grains[0], grains[-1])
        self.scattered = self.fit.sigma > BEYOND_GRAIN * self.grain

    def _written(self) -> Iterator[tuple[Floats, Floats | float]]:
        """The response; and the column behind it, with the slope of the transform. Either may be rounded."""
        yield self.fit.problem.y, 1.0
        prepared, node = self.block.picked, self.block.plan.design.formula.response
        name, *others = node.columns
        if isinstance(node, Column) or others or not self.frame.schema[name].is_numeric():
            return
        rows = self.block.rows
        written = self.frame[name].gather(rows.ravel()).cast(pl.Float64).to_numpy().reshape(rows.shape)
        stretch = np.ptp(prepared.response, axis=1) / np.ptp(written, axis=1)
        yield written, np.nan_to_num(stretch, nan=1)

    def measures(self) -> dict[str, Floats]:
        block, fit, problem, influence = self.block, self.fit, self.fit.problem, self.block.fit.influence
        least = (self.grain / fit.residual_length) ** 2
        scatter = Scatter(
            fit.qr.span,
            fit.unit_residual,
            problem.root_weight,
            problem.present,
            problem.n,
            fit.df_residual,
            least,
        )
        rows, lever = block.rows, largest(influence.hat)
        found = outliers(scatter, influence)
        spread_ratio, spread_p = patterns.spread(fit, influence, block.fit.unweighted)
        located = self._located("outlier", found, rows)
        within, df = block.fit.repeats.share, block.fit.repeats.df
        lack = np.where((df >= LEAST_REPEATS * problem.n) & (within > 1e-20), within, np.nan)
        return {
            "sd": np.hypot(fit.explained_length, fit.residual_length)
            / np.sqrt(problem.n - problem.intercept),
            "unit_error": norm(fit.r_inverse),
            **self._misfit("curvature", *patterns.bend(fit, scatter, block.fit.bend)),
            **self._misfit("lack_of_fit", lack, scatter.df - df, scatter.log_p(lack, scatter.df - df, 0)),
            **located,
            "outlier_gain": np.maximum(
                located["outlier_gain"], np.abs(located["outlier_amount"]) / np.sqrt(MOST_ROWS)
            ),
            "outlier_hat": at(influence.hat, found.place.astype(np.intp)),
            "lever_row": floats(at(rows, lever)),
            "lever_hat": at(influence.hat, lever),
            "spread_ratio": spread_ratio,
            "spread_p": np.where(self.scattered, spread_p, np.nan),
            **self._over_time(scatter, rows),
        }

    def _over_time(self, scatter: Scatter, rows: Ints) -> dict[str, Floats]:
        fit, found, response = self.block.fit, dict[str, Floats](), self.block.picked.response
        found["shift_change"] = np.full(fit.solution.centred.shape, np.nan)
        if self.time and rows.shape[1] >= 2 * shifts.SHORTEST:
            trend, worst = vecmat(fit.bend.trend, scatter.q), fit.influence.worst_row
            times = self._times(rows)
            if not (in_order := self.block.plan.model.order_by):
                order = np.argsort(np.where(scatter.present > 0, times, np.inf), axis=1, kind="stable")
                scatter, worst = scatter.in_order(order), (order == worst[:, None]).argmax(axis=1)
                trend, times = (np.take_along_axis(a, order, axis=1) for a in (trend, times))
                rows, response = np.take_along_axis(rows, order, 1), np.take_along_axis(response, order, 1)
            serial = correlation(scatter.residual, scatter.present)
            z, later = patterns.runs(scatter, serial), np.diff(times, axis=1, prepend=np.nan)
            found["unbent_correlation"] = unbent = np.full(len(serial), np.nan)
            if in_order and (some := np.flatnonzero(np.abs(serial) >= LEAST_CORRELATION)).size:
                few = scatter[some]
                left = Curve(few.q, trend[some], few.root_weight).rest(few.residual)
                unbent[some] = correlation(left, few.present)
            shift, jump = shifts.shifts(scatter, trend, np.abs(later) > 0, worst, z < IN_RUNS)
            found |= self._located("shift", shift, rows) | {
                "shift_lasts": floats(shift.end == scatter.n - 1),
                "jump": jump.height * self.fit.residual_length,
                "jump_left": jump.noise * self.fit.residual_length / np.sqrt(2),
                "jump_p": jump.p_value,
                "correlation": serial,
                "serial_p": np.where(self.scattered, normal_two_sided(z), np.nan),
            }
        run = longest_run(scatter, response)
        return found | {
            "stuck_length": run["length"],
            "stuck_ties": run["ties"],
            "stuck_row": floats(at(rows, run["place"].astype(np.intp))),
            "stuck_end": floats(at(rows, run["end"].astype(np.intp))),
            "stuck_change": self._in_estimates(run["change"]),
        }

    def _times(self, rows: Ints) -> Floats:
        """Numbers that differ where the times do, and are in their order unless those are labels."""
        assert self.time
        times = self.frame[self.time].gather(rows.ravel())
        times = times.to_physical() if times.dtype != pl.String else times.hash()
        return times.cast(pl.Float64).to_numpy().reshape(rows.shape)

    def _misfit(self, kind: str, left: Floats, terms: Floats, log_p: Floats) -> dict[str, Floats]:
        """`gain` is the root mean square that it explains, and `left` the sigma without it."""
        fit = self.fit
        # Cell means are so many terms that what they take by chance counts.
        share = 1 - left * (fit.df_residual / (fit.df_residual - terms) if kind == "lack_of_fit" else 1)
        sigma = fit.residual_length * np.sqrt(left.clip(0) / (fit.df_residual - terms))
        return {
            f"{kind}_gain": fit.residual_length * np.sqrt(share.clip(0) / fit.problem.n),
            f"{kind}_left": np.maximum(sigma, self.grain),
            f"{kind}_log_p": np.where(self.scattered, log_p, np.nan),
        }

    def _located(self, kind: str, found: Explanation, rows: Ints) -> dict[str, Floats]:
        return self._misfit(kind, found.left, found.terms, found.log_p) | {
            f"{kind}_terms": found.terms,
            f"{kind}_row": floats(at(rows, found.place.astype(np.intp))),
            f"{kind}_end": floats(at(rows, found.end.astype(np.intp))),
            f"{kind}_amount": found.amount * self.fit.residual_length,
            f"{kind}_change": self._in_estimates(found.change),
        }

    def _in_estimates(self, change: Floats) -> Floats:
        return matvec(self.fit.r_inverse, change) * self.fit.residual_length[:, None]

"""Tests each group for misfits, and keeps those that are both sure and large enough to matter."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.significance import Cutoff
from regpipe.config.model import ModelConfig
from regpipe.core import evidence
from regpipe.core.arrays import Floats, floats
from regpipe.core.distributions import normal_two_sided, t_two_sided
from regpipe.model.design import Design, float32_columns
from regpipe.model.fits import nulled
from regpipe.model.fitting import FittedBlock
from regpipe.model.groups import GROUP
from regpipe.tables.part import Part

MIN_BEND_OF_RESIDUAL = 0.15
MIN_BEND_OF_TOTAL = 0.1
GROSS_SHARE_OF_TOTAL = 0.4
SLIGHT_BENDS_SHOWN = (5, 0.05)  # this many groups, or this share of them
MIN_SPREAD_RATIO = 1.5
MIN_OUTLIER_T = 4
MIN_AUTOCORRELATION = 0.3
HIGH_LEVERAGE = 0.5
SOLE_LEVERAGE = 0.95
ROWS_PER_COEFFICIENT = 4
BEYOND_GRAIN = 1.25

P_VALUES = ("bend_p", "outlier_p", "several_p", "spread_p", "lever_p", "serial_p")
EVIDENCE = (
    "grain bend_share spread_p spread_ratio outlier_t several_count several_share several_p lever_hat "
    "lever_cooksd lever_t durbin_watson_z durbin_watson_unbent"
)


class Misfit(Computation[None]):
    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        fit, rows, formula = block.fit.solution, block.fit.influence, self.model.parsed
        coarse = float32_columns(block.plan.rows.values.frame)
        grain = evidence.grain(
            fit, rows, not coarse.isdisjoint((*formula.response.columns, *formula.predictor_columns))
        )
        return {
            "grain": grain,
            "bend_share": block.fit.bend.share,
            **evidence.outlier(fit, rows, grain),
            **evidence.several_outliers(fit, rows, grain),
            **evidence.lever(fit, rows, grain, bool(self.design.factors)),
            **evidence.spread(fit, rows, block.fit.unweighted_q),
            **(evidence.runs(fit, block.fit.durbin_watson, block.fit.bend) if self.model.order_by else {}),
        }

    def in_partition(self, part: Part) -> Frames:
        columns = {name: nulled(part.results.measure(name)) for name in EVIDENCE.split()}
        usable = part.plan.usable
        for name in ("outlier", "lever"):
            place = np.minimum(part.results.measure(f"{name}_place"), floats(usable.counts - 1))
            row = pl.Series(usable.rows).gather(nulled(place + usable.starts).cast(pl.Int64))
            columns[f"{name}_row"] = part.frame[".row"].gather(row)
        return {"evidence": part.keys.select(GROUP, **columns)}

    def p_values(self, fleet: Fleet, own: Frames) -> list[pl.Series]:
        return self._tested(fleet, own).select(P_VALUES).get_columns()

    def across(self, fleet: Fleet, own: Frames) -> Output:
        weighted = self.model.weights is not None
        return Output(findings=_misfits(self._tested(fleet, own), self.design, weighted, fleet.cutoff))

    def _tested(self, fleet: Fleet, own: Frames) -> pl.DataFrame:
        groups = fleet.summary.glance.hstack(own["evidence"].drop(GROUP))
        return fleet.once(self, lambda: _with_p_values(groups, self.model))


def _with_p_values(groups: pl.DataFrame, model: ModelConfig) -> pl.DataFrame:
    """`groups` holds `glance` and the evidence. A test is null where the errors allow for its fault."""

    def p_of_t(name: str) -> pl.Series:
        return nulled(t_two_sided(groups[name].to_numpy(), groups["df_residual"].to_numpy() - 1.0))

    # Rounding leaves patterns of its own.
    scattered = pl.col("sigma") > BEYOND_GRAIN * pl.col("grain")
    runs_matter = model.standard_errors not in ("cluster", "newey-west")
    return groups.with_columns(
        bend_p=pl.when(scattered).then("reset_p_value"),
        outlier_p=(pl.col("nobs") * p_of_t("outlier_t")).clip(upper_bound=1),
        spread_p=pl.when(scattered, model.standard_errors == "classical").then("spread_p"),
        lever_p=pl.when(pl.col("lever_hat") >= HIGH_LEVERAGE).then(p_of_t("lever_t")),
        serial_p=pl.when(scattered, runs_matter).then(
            nulled(normal_two_sided(groups["durbin_watson_z"].to_numpy()))
        ),
    )


def _misfits(groups: pl.DataFrame, design: Design, weighted: bool, cutoff: Cutoff) -> list[Found]:
    def counts(p: str, of_total: str | None = None) -> pl.Expr:
        gross = pl.col(of_total) >= GROSS_SHARE_OF_TOTAL if of_total else False
        return (pl.col(p) <= pl.when(gross).then(cutoff.gross).otherwise(cutoff.usual)).fill_null(False)

    unexplained, t = 1 - pl.col("r_squared"), pl.col("outlier_t")
    groups = groups.with_columns(
        bend_of_total=pl.col("bend_share") * unexplained,
        outlier_of_total=(t**2 / (t**2 + pl.col("df_residual") - 1)) * unexplained,
    )
    roomy = pl.col("nobs") >= ROWS_PER_COEFFICIENT * (pl.col("nobs") - pl.col("df_residual"))
    # A factor's rare level has leverage 1 by its nature.
    alone = (pl.col("lever_hat") >= SOLE_LEVERAGE) & roomy & (not design.factors)
    pulling = counts("lever_p") & (pl.col("lever_cooksd") >= 1)
    groups = groups.with_columns(
        bent=counts("bend_p", "bend_of_total") & (pl.col("bend_share") >= MIN_BEND_OF_RESIDUAL),
        decisive=(alone | pulling).fill_null(False),
        pulling=pulling,
        lone=counts("outlier_p", "outlier_of_total") & (t.abs() >= MIN_OUTLIER_T),
    )
    return [
        _curvature(groups, design),
        _outliers(groups.filter(pl.col("lone") | (counts("several_p") & ~pl.col("bent")))),
        _influence(groups.filter("decisive"), weighted),
        _unequal_spread(groups.filter(counts("spread_p"))),
        _autocorrelation(groups.filter(counts("serial_p"))),
    ]


def _curvature(groups: pl.DataFrame, design: Design) -> Found:
    """Where slight bends are the rule, as in precise data they are, only the largest are news."""
    of_total = pl.col("bend_of_total")
    shown = max(SLIGHT_BENDS_SHOWN[0], SLIGHT_BENDS_SHOWN[1] * groups.height)
    bent = groups.filter("bent").filter(
        (of_total >= MIN_BEND_OF_TOTAL) | (of_total.rank("min", descending=True) <= shown)
    )
    straight = design.has_one_predictor and design.formula.variables[0].column is not None
    return found("curvature", bent, of_total, straight=straight)


def _outliers(groups: pl.DataFrame) -> Found:
    t, several = pl.col("outlier_t"), pl.col("several_share") * (1 - pl.col("r_squared"))
    told_already = pl.col("lone") & pl.col("decisive") & (pl.col("outlier_row") == pl.col("lever_row"))
    return found(
        "outlier",
        groups.filter(~told_already),
        pl.when("lone").then("outlier_of_total").otherwise(several),
        row="outlier_row",
        above=t > 0,
        distance=t.abs(),
        count=pl.col("several_count").cast(pl.Int64),
    )


def _influence(groups: pl.DataFrame, weighted: bool) -> Found:
    urgency = pl.when("pulling").then(pl.col("lever_hat")).otherwise(0.3)
    return found("influence", groups, urgency, row="lever_row", weighted=weighted)


def _unequal_spread(groups: pl.DataFrame) -> Found:
    ratio = pl.col("spread_ratio")
    return found("unequal_spread", groups.filter(ratio >= MIN_SPREAD_RATIO), 0.05 * (1 - 1 / ratio))


def _autocorrelation(groups: pl.DataFrame) -> Found:
    correlation = 1 - pl.col("durbin_watson") / 2
    # A bend makes runs of its own.
    beyond_bend = pl.when("bent").then(1 - pl.col("durbin_watson_unbent") / 2).otherwise(correlation)
    running = groups.filter(
        correlation.abs() >= MIN_AUTOCORRELATION, beyond_bend * correlation.sign() >= MIN_AUTOCORRELATION
    )
    urgency = 0.05 * correlation.abs()
    return found("autocorrelation", running, urgency, correlation=correlation, positive=correlation > 0)

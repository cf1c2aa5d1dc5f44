"""Findings within a group: ways in which the model misses its rows. docs/findings.md gives the reasoning."""

import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core.distributions import normal_two_sided, t_two_sided
from regpipe.model.design import Design
from regpipe.model.fits import nulled
from regpipe.review.significance import Cutoff
from regpipe.review.wording import finding, number, p_text, percent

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


def with_p_values(groups: pl.DataFrame, model: ModelConfig) -> pl.DataFrame:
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


def misfits(groups: pl.DataFrame, design: Design, weighted: bool, cutoff: Cutoff) -> list[pl.DataFrame]:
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
        _outlier(groups.filter("lone")),
        _several_outliers(groups.filter(counts("several_p"), ~pl.col("lone"), ~pl.col("bent"))),
        _influence(groups.filter("decisive"), weighted),
        _unequal_spread(groups.filter(counts("spread_p"))),
        _autocorrelation(groups.filter(counts("serial_p"))),
    ]


def _curvature(groups: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Where slight bends are the rule, as in precise data they are, only the largest are news."""
    of_total = pl.col("bend_of_total")
    shown = max(SLIGHT_BENDS_SHOWN[0], SLIGHT_BENDS_SHOWN[1] * groups.height)
    bent = groups.filter("bent").filter(
        (of_total >= MIN_BEND_OF_TOTAL) | (of_total.rank("min", descending=True) <= shown)
    )
    straight = design.has_one_predictor and design.formula.variables[0].column is not None
    message = pl.format(
        "The data bend away from the {}: a curve would remove {} of the scatter around it ({}). {}",
        pl.lit("line" if straight else "fit"),
        percent("bend_share"),
        p_text("bend_p"),
        pl.lit(
            "Consider a curve or a shorter range."
            if straight
            else "Consider a transform, a squared term or an interaction."
        ),
    )
    return bent.select(finding("curvature", message, of_total))


def _outlier(groups: pl.DataFrame) -> pl.DataFrame:
    t = pl.col("outlier_t")
    told_already = pl.col("decisive") & (pl.col("outlier_row") == pl.col("lever_row"))
    message = pl.format(
        "Row {} lies far {} the fit of the other rows, by {} times their usual scatter ({}). "
        "Check that it was recorded correctly.",
        "outlier_row",
        pl.when(t > 0).then(pl.lit("above")).otherwise(pl.lit("below")),
        pl.when(t.abs() < 1000).then(number(t.abs(), 2)).otherwise(pl.lit("over 1000")),
        p_text("outlier_p"),
    )
    return groups.filter(~told_already).select(
        finding("outlier", message, pl.col("outlier_of_total"), "outlier_row")
    )


def _several_outliers(groups: pl.DataFrame) -> pl.DataFrame:
    message = pl.format(
        "{} rows, above all row {}, lie far from the fit of the others and hold {} of the scatter ({}). "
        "Check that they were recorded correctly, and are no code for a missing value.",
        pl.col("several_count").cast(pl.Int64),
        "outlier_row",
        percent("several_share"),
        p_text("several_p"),
    )
    urgency = pl.col("several_share") * (1 - pl.col("r_squared"))
    return groups.select(finding("outlier", message, urgency, "outlier_row"))


def _influence(groups: pl.DataFrame, weighted: bool) -> pl.DataFrame:
    message = pl.format(
        "Row {} decides the fit almost alone: its {} far from the other rows' "
        "(leverage {} out of 1), and {}. Check that row, and gather more data near it.",
        "lever_row",
        pl.lit("predictors or its weight lie" if weighted else "predictors lie"),
        number("lever_hat", 3),
        pl.when("pulling")
        .then(pl.format("it pulls the fit away from them (Cook's distance {})", number("lever_cooksd", 3)))
        .otherwise(pl.lit("they can hardly confirm it")),
    )
    urgency = pl.when("pulling").then(pl.col("lever_hat")).otherwise(0.3)
    return groups.select(finding("influence", message, urgency, "lever_row"))


def _unequal_spread(groups: pl.DataFrame) -> pl.DataFrame:
    ratio = pl.col("spread_ratio")
    message = pl.format(
        "The scatter is uneven: rows miss the fit by {} in one part of the data as in the rest ({}). The "
        'intervals may mislead; consider standard_errors = "HC3", or weights that match the scatter.',
        pl.when(ratio < 1000)
        .then(pl.format("{} times as much", number(ratio, 2)))
        .otherwise(pl.lit("over 1000 times as much")),
        p_text("spread_p"),
    )
    return groups.filter(ratio >= MIN_SPREAD_RATIO).select(
        finding("unequal_spread", message, 0.05 * (1 - 1 / ratio))
    )


def _autocorrelation(groups: pl.DataFrame) -> pl.DataFrame:
    correlation = 1 - pl.col("durbin_watson") / 2
    # A bend makes runs of its own.
    beyond_bend = pl.when("bent").then(1 - pl.col("durbin_watson_unbent") / 2).otherwise(correlation)
    message = pl.format(
        "Successive rows miss the fit on {} (correlation {}, {}), so the intervals are too {}. "
        'Look for a drift or a cycle, or set standard_errors = "newey-west".',
        pl.when(correlation > 0).then(pl.lit("the same side")).otherwise(pl.lit("alternating sides")),
        number(correlation, 2),
        p_text("serial_p"),
        pl.when(correlation > 0).then(pl.lit("narrow")).otherwise(pl.lit("wide")),
    )
    return groups.filter(
        correlation.abs() >= MIN_AUTOCORRELATION, beyond_bend * correlation.sign() >= MIN_AUTOCORRELATION
    ).select(finding("autocorrelation", message, 0.05 * correlation.abs()))

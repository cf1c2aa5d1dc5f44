"""Groups whose slope is far from the other groups', by more than its own error and their spread explain."""

import polars as pl

from regpipe.core.distributions import t_two_sided
from regpipe.model.design import Design
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.naming import INTERCEPT
from regpipe.review.meaning import with_meaning
from regpipe.review.wording import finding, number

MIN_GROUPS = 5
FAR_OUT = 3  # Tukey's outer fences, in interquartile ranges beyond the quartiles
NORMAL_IQR = 1.349
IQR_EFFICIENCY = 0.37  # for a normal spread, against the standard deviation


def with_peers(coefficients: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Each comparable coefficient with its fellows' quartiles and `p`. `coefficients` has `df_tests`."""
    slopes = with_meaning(coefficients, design).drop_nulls(["estimate", "std_error"])
    if design.formula.terms:
        slopes = slopes.filter(pl.col("term") != INTERCEPT)
    # Their coefficients are in each group's own units, and those they interact with hold at its own centre.
    terms = [
        term.variables for term in design.formula.terms if set(term.variables) & set(design.on_own_basis)
    ]
    for label in {variable.label for variables in terms for variable in variables}:
        slopes = slopes.filter(~pl.col("term").str.contains(f"(^|:){pl.escape_regex(label)}"))

    def quantile(column: str, share: float) -> pl.Expr:
        return pl.col(column).quantile(share, "linear").over("term", "meaning")

    slopes = slopes.with_columns(
        low=quantile("estimate", 0.25),
        median=quantile("estimate", 0.5),
        high=quantile("estimate", 0.75),
        usual_error=quantile("std_error", 0.5),
        peers=pl.len().over("term", "meaning"),
    ).filter(pl.col("peers") >= MIN_GROUPS)
    seen = ((pl.col("high") - pl.col("low")) / NORMAL_IQR) ** 2
    between, own = (seen - pl.col("usual_error") ** 2).clip(0), pl.col("std_error") ** 2
    variance = own + between + seen * 1.57 / pl.col("peers")  # the last is the median's own
    test = slopes.select(
        t=(pl.col("estimate") - pl.col("median")) / variance.sqrt(),
        df=(own + between) ** 2
        / (own**2 / pl.col("df_tests") + between**2 / (IQR_EFFICIENCY * pl.col("peers"))),
    ).with_columns(pl.col("df").fill_nan(1))
    return slopes.with_columns(p=nulled(t_two_sided(test["t"].to_numpy(), test["df"].to_numpy())))


def unlike_others(slopes: pl.DataFrame, cutoff: float) -> pl.DataFrame:
    estimate, low, high = pl.col("estimate"), pl.col("low"), pl.col("high")
    beyond = pl.max_horizontal(estimate - high, low - estimate)
    # Exact fits of one and the same line differ in their last bits. A null p is a slope that is all rounding.
    real = (beyond > 1e-9 * pl.col("median").abs()) & (
        pl.col("p_value").is_not_null() | (estimate.abs() < beyond)
    )
    far = slopes.filter(pl.col("p") <= cutoff, beyond > FAR_OUT * (high - low), real)
    message = pl.format(
        "The estimate for {} is {}, far {} the other groups': half of all groups lie between {} and {}. "
        "Check this group's units and set-up, and what else sets it apart.",
        "term",
        number(estimate),
        pl.when(estimate > high).then(pl.lit("above")).otherwise(pl.lit("below")),
        number(low),
        number(high),
    )
    urgency = 0.5 * beyond / (beyond + 10 * (high - low))
    return (
        far.sort("p", maintain_order=True)
        .unique(GROUP, keep="first")
        .select(finding("unlike_others", message, urgency))
    )

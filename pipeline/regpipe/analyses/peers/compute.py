"""Groups whose slope is far from the other groups', by more than its own error and their spread explain."""

import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.core.distributions import t_two_sided
from regpipe.model.design import Design
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.naming import INTERCEPT
from regpipe.tables.meaning import with_meaning
from regpipe.tables.part import Part

MIN_GROUPS = 5
FAR_OUT = 3  # Tukey's outer fences, in interquartile ranges beyond the quartiles
NORMAL_IQR = 1.349
IQR_EFFICIENCY = 0.37  # for a normal spread, against the standard deviation


class Peers(Computation[None]):
    def in_partition(self, part: Part) -> Frames:
        return {"groups": part.keys.select(GROUP, df_tests=nulled(part.results.group("df_tests")))}

    def p_values(self, fleet: Fleet, own: Frames) -> list[pl.Series]:
        return [self._slopes(fleet, own)["p"]]

    def across(self, fleet: Fleet, own: Frames) -> Output:
        return Output(findings=[_unlike_others(self._slopes(fleet, own), fleet.cutoff.usual)])

    def _slopes(self, fleet: Fleet, own: Frames) -> pl.DataFrame:
        coefficients = fleet.summary.coefficients
        df_tests = own["groups"]["df_tests"].gather(coefficients[GROUP])
        sets = pl.Series("set", fleet.sets).gather(coefficients[GROUP])
        return fleet.once(self, lambda: _with_peers(coefficients.with_columns(df_tests, sets), self.design))


def _with_peers(coefficients: pl.DataFrame, design: Design) -> pl.DataFrame:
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
        return pl.col(column).quantile(share, "linear").over("set", "term", "meaning")

    slopes = slopes.with_columns(
        low=quantile("estimate", 0.25),
        median=quantile("estimate", 0.5),
        high=quantile("estimate", 0.75),
        usual_error=quantile("std_error", 0.5),
        peers=pl.len().over("set", "term", "meaning"),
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


def _unlike_others(slopes: pl.DataFrame, cutoff: float) -> Found:
    estimate, low, high = pl.col("estimate"), pl.col("low"), pl.col("high")
    beyond = pl.max_horizontal(estimate - high, low - estimate)
    # Exact fits of one and the same line differ in their last bits. A null p is a slope that is all rounding.
    real = (beyond > 1e-9 * pl.col("median").abs()) & (
        pl.col("p_value").is_not_null() | (estimate.abs() < beyond)
    )
    far = slopes.filter(pl.col("p") <= cutoff, beyond > FAR_OUT * (high - low), real)
    urgency = 0.5 * beyond / (beyond + 10 * (high - low))
    clearest = far.sort("p", maintain_order=True).unique(GROUP, keep="first")
    return found("unlike_others", clearest, urgency, term="term", above=estimate > high)

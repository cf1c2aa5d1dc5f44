"""Estimates that are far from the other groups', or far less certain."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found, is_common, shared
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.focus import in_focus
from regpipe.analyses.standing_out import MOST_URGENT, NORMAL_IQR, SET, Fellows
from regpipe.core.arrays import defined
from regpipe.core.distributions import t_two_sided
from regpipe.errors import did_you_mean
from regpipe.model.design import Design
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.tables.meaning import with_meaning
from regpipe.tables.part import Part

MIN_GROUPS = 5
FAR_OUT = 3  # Tukey's outer fences, in interquartile ranges beyond the quartiles
GROSS_INFLATION = 1.5  # of sigma: the misfit holds over half the scatter
FAR_LESS_CERTAIN = 6  # times the usual standard error
APART, SURELY_APART = 50, 5  # times the median distance from the median; and its own errors
LEAST_T = 1.95  # below it p is over 0.05, and only counts as one more test
IQR_EFFICIENCY = 0.37  # for a normal spread, against the standard deviation


class Peers(Computation[None]):
    def in_partition(self, part: Part) -> Frames:
        df_tests = nulled(part.results.group("df_tests")).gather(part.coefficients[GROUP])
        return {
            "tests": part.coefficients.select(GROUP, in_focus(part, self.wanted.focus), df_tests=df_tests)
        }

    def p_values(self, fleet: Fleet, own: Frames) -> list[pl.Series]:
        return [self._slopes(fleet, own)["p"]]

    def across(self, fleet: Fleet, own: Frames) -> Output:
        slopes, terms = self._slopes(fleet, own), fleet.summary.coefficients["term"]
        unlike = _unlike_others(slopes, fleet.cutoff)
        apart = shared("unlike_others", slopes.filter("apart").select(pl.col(GROUP).unique()), fleet.sets)
        known = (
            [*terms.unique(), *(each.label for each in self.design.formula.terms)]
            if self.wanted.focus
            else []
        )
        notices = [
            f'findings.focus names "{name}", which no group has.{did_you_mean(name, known)}'
            for name in self.wanted.focus
            if name.replace(" ", "") not in {each.replace(" ", "") for each in known}
        ]
        return Output(findings=[unlike, _imprecise(slopes, fleet)], common=[apart], notices=notices)

    def _slopes(self, fleet: Fleet, own: Frames) -> pl.DataFrame:
        coefficients = fleet.summary.coefficients
        added = [*own["tests"].drop(GROUP), pl.Series(SET, fleet.sets).gather(coefficients[GROUP])]
        return fleet.once(self, lambda: _with_peers(coefficients.hstack(added), self.design))


def _with_peers(coefficients: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Each comparable focus estimate, with its fellows' quartiles and `p`."""
    slopes = with_meaning(coefficients, design).filter("focus").drop_nulls(["estimate", "std_error"])
    # Their coefficients are in each group's own units, and those they interact with hold at its own centre.
    terms = [
        term.variables for term in design.formula.terms if set(term.variables) & set(design.on_own_basis)
    ]
    for label in {variable.label for variables in terms for variable in variables}:
        slopes = slopes.filter(~pl.col("term").str.contains(f"(^|:){pl.escape_regex(label)}"))

    fellows = Fellows(tuple(name for name in (SET, "term", "meaning") if slopes[name].n_unique() > 1))
    estimate, error = pl.col("estimate"), pl.col("std_error")
    slopes = slopes.with_columns(
        low=fellows.quantile(estimate, 0.25),
        median=fellows.quantile(estimate, 0.5),
        high=fellows.quantile(estimate, 0.75),
        usual_error=fellows.quantile(error, 0.5),
        error_fence=fellows.fence(error.log()).exp().fill_nan(None),
        peers=fellows.over(pl.len()),
    ).filter(pl.col("peers") >= MIN_GROUPS)
    # A quarter of the groups can carry a quartile away with them, but not the median distance.
    distance = (estimate - pl.col("median")).abs()
    usual = pl.max_horizontal("reach", "usual_error")
    apart = (distance > APART * usual) & (distance > SURELY_APART * error) & (pl.col("usual_error") > 0)
    slopes = slopes.with_columns(reach=fellows.quantile(distance, 0.5)).with_columns(apart=apart)
    slopes = slopes.with_columns(few=~is_common(fellows.over(pl.col("apart").sum()), pl.col("peers")))
    seen = ((pl.col("high") - pl.col("low")) / NORMAL_IQR) ** 2
    between, own = (seen - pl.col("usual_error") ** 2).clip(0), error**2
    variance = own + between + seen * 1.57 / pl.col("peers")  # the last is the median's own
    test = slopes.select(
        t=(estimate - pl.col("median")) / variance.sqrt(),
        df=(own + between) ** 2
        / (own**2 / pl.col("df_tests") + between**2 / (IQR_EFFICIENCY * pl.col("peers"))),
    ).with_columns(pl.col("df").fill_nan(1))
    t, df = test["t"].to_numpy(), test["df"].to_numpy()
    p, far = defined((df > 0) & ~np.isnan(t), np.ones(len(t))), np.flatnonzero(np.abs(t) >= LEAST_T)
    p[far] = t_two_sided(t[far], df[far])
    return slopes.with_columns(p=nulled(p))


def _unlike_others(slopes: pl.DataFrame, cutoff: float) -> Found:
    estimate, low, median, high = map(pl.col, ("estimate", "low", "median", "high"))
    beyond = pl.max_horizontal(estimate - high, low - estimate)
    # Exact fits of one and the same line differ in their last bits. A null p is a slope that is all rounding.
    real = (beyond > 1e-9 * median.abs()) & (pl.col("p_value").is_not_null() | (estimate.abs() < beyond))
    outside = ((pl.col("p") <= cutoff) & (beyond > FAR_OUT * (high - low)) & real).fill_null(False)
    far = slopes.filter(outside | pl.col("apart") & pl.col("few")).with_columns(
        low=pl.when(outside).then(low).otherwise(median - pl.col("reach")),
        high=pl.when(outside).then(high).otherwise(median + pl.col("reach")),
    )
    distance = (estimate - median).abs()
    far = far.with_columns(urgency=distance / (distance - beyond + FAR_OUT * (high - low)))
    return _worst("unlike_others", far.with_columns(above=estimate > median))


def _imprecise(slopes: pl.DataFrame, fleet: Fleet) -> Found:
    """An interval far wider than the others', and wide enough to hold nearly all their estimates."""
    usual, spread = pl.col("usual_error"), (pl.col("high") - pl.col("low")) / NORMAL_IQR
    threshold = pl.max_horizontal(FAR_LESS_CERTAIN * usual, "error_fence", 2 * spread)
    wide = slopes.with_columns(urgency=pl.col("std_error") / threshold, ratio=pl.col("std_error") / usual)
    wide = wide.filter(pl.col("urgency") >= 1, usual > 0)
    if wide.height and (remarks := fleet.numbered("remarks")) is not None:
        # An interval that a misfit has widened is no finding of its own. What a gross misfit leaves is seldom
        # noise either, so there only the rows and their range count.
        sigma, inflation = pl.col("sigma"), pl.col("inflation").fill_null(1).clip(1)
        groups = fleet.summary.glance.select(sigma, pl.Series(SET, fleet.sets))
        noisier = groups.select(sigma / Fellows.of(fleet.model).quantile(sigma, 0.5)).to_series()
        inflated = remarks.select(pl.col(GROUP).cast(wide.schema[GROUP]), "inflation").unique(GROUP)
        wide = wide.with_columns(noisier=noisier.gather(wide[GROUP])).join(inflated, on=GROUP, how="left")
        gross = pl.when(inflation >= GROSS_INFLATION).then("noisier")
        wide = wide.with_columns(pl.col("urgency") / pl.max_horizontal(inflation, gross))
    return _worst("imprecise", wide.filter(pl.col("urgency") >= 1))


def _worst(kind: str, estimates: pl.DataFrame) -> Found:
    """One finding for a group."""
    worst = estimates.sort("urgency", descending=True, maintain_order=True).unique(GROUP, keep="first")
    return found(kind, worst, pl.col("urgency").clip(1, MOST_URGENT), subject="term")

"""What the findings need to know of a fit, beyond the standard diagnostics. Places are those in the block."""

import numpy as np
from scipy import special

from regpipe.core.arrays import EPSILON, Floats, at, defined, dot, floats, matvec, mean, vecmat
from regpipe.core.diagnostics import Bend, durbin_watson
from regpipe.core.distributions import f_upper
from regpipe.core.influence import Influence
from regpipe.core.qr import new_direction
from regpipe.core.solve import Solution

DECIMAL_STEPS = 10.0 ** -np.arange(7)
FLOAT_GRAIN = 100  # times the rounding of a float; a number written to 15 digits is off by up to 25
SUSPECT_STD_RESID = 2


def grain(fit: Solution, rows: Influence, float32: bool) -> Floats:
    """The scatter that the way in which the data was written down explains, on the scale of sigma."""
    problem = fit.problem
    step, scatter = np.zeros(len(problem.y)), at(rows.sigma, rows.worst_row)
    for each in DECIMAL_STEPS:
        if (unsettled := (step == 0) & (scatter < each)).any():
            multiple = problem.y[unsettled] / each
            is_whole = np.abs(multiple - np.rint(multiple)) <= 4 * EPSILON * np.abs(multiple)
            step[unsettled] = each * is_whole.all(axis=1)
    of_floats = fit.rounding * (2.0**29 if float32 else FLOAT_GRAIN)
    return np.maximum(step * np.sqrt(problem.total_weight / 12), of_floats) / np.sqrt(problem.n)


def outlier(fit: Solution, rows: Influence, least_scatter: Floats) -> dict[str, Floats]:
    return {
        "outlier_place": floats(rows.worst_row),
        "outlier_t": _studentized(fit, rows, rows.worst_row, least_scatter),
    }


def lever(fit: Solution, rows: Influence, least_scatter: Floats, has_factors: bool) -> dict[str, Floats]:
    """About the row of highest leverage. A factor's level with one row has leverage 1 by its nature."""
    place = (rows.hat * (rows.hat < 1) if has_factors else rows.hat).argmax(axis=1)
    return {
        "lever_place": floats(place),
        "lever_hat": at(rows.hat, place),
        "lever_cooksd": at(rows.cooksd, place),
        "lever_t": _studentized(fit, rows, place, least_scatter),
    }


def _studentized(fit: Solution, rows: Influence, place: np.ndarray, least_scatter: Floats) -> Floats:
    """Against the other rows' scatter, which in whole numbers can be zero by chance."""
    return at(rows.std_resid, place) * fit.sigma / np.maximum(at(rows.sigma, place), least_scatter)


def several_outliers(fit: Solution, rows: Influence, least_scatter: Floats) -> dict[str, Floats]:
    """Outliers hide one another by inflating sigma, so the suspects are also tested together.

    It is the F test of setting them aside, with Bonferroni's correction for all sets of that size.
    """
    suspect = floats(np.abs(rows.std_resid) > SUSPECT_STD_RESID)
    count, others = dot(suspect, suspect), fit.unit_residual * (1 - suspect)
    along = matvec(fit.qr.q, others)
    df, n = fit.df_residual - count, fit.problem.n
    # One step towards the fit of the others alone, which errs on the side of a larger p.
    left = np.maximum(
        dot(others, others) - dot(along, along), df * (least_scatter / fit.residual_length) ** 2
    )
    p_value = np.full(len(n), np.nan)
    if (tested := (count > 1) & (df > 0) & (left < 0.25)).any():
        k, rest, df = count[tested], left[tested], df[tested]
        p_value[tested] = np.minimum(
            special.binom(n[tested], k) * f_upper((1 - rest) / k / (rest / df), k, df), 1
        )
    return {"several_count": count, "several_share": 1 - left, "several_p": p_value}


def spread(fit: Solution, rows: Influence, q: Floats) -> dict[str, Floats]:
    """An F test of √|standardized residual| on the predictors, which a scale-location plot shows.

    Unlike squared residuals these are near normal, so the test holds far into the tail and one outlier
    cannot set it off. The ratio compares the rows predicted to be noisier than average with the rest.
    """
    present = fit.problem.present
    if not fit.problem.intercept:
        q = np.concatenate([q, new_direction(q, np.copy(present))[:, None]], axis=1)
    df = fit.df_model if fit.problem.intercept else np.rint(dot(q, q).sum(axis=1)) - 1
    # A row counts for 1 − hat: the two residuals of a pair mirror each other, and are one observation.
    worth = present - rows.hat
    size = np.abs(rows.std_resid)
    size[np.isnan(size)] = 0
    root = np.sqrt(size)
    root = (root - mean(root, worth, fit.df_residual)[:, None]) * np.sqrt(worth)
    along = matvec(q, root)
    explained, df_residual = dot(along, along), fit.df_residual - df - 1
    noisier = worth * (vecmat(along, q) > 0)
    count, total = dot(noisier, present), dot(size, noisier)
    statistic = explained / df / ((dot(root, root) - explained) / df_residual)
    return {
        "spread_p": f_upper(defined(df_residual > df, statistic), df, df_residual),
        "spread_ratio": total / count / ((dot(size, worth) - total) / (fit.df_residual - count)),
    }


def runs(fit: Solution, statistic: Floats, bend: Bend) -> dict[str, Floats]:
    """Durbin-Watson, standardized by its exact mean for this design and its variance for a smooth one."""
    n, df, present = fit.problem.n, fit.df_residual, fit.problem.present
    steps = np.diff(fit.qr.q, axis=2) * present[:, None, 1:]
    roughness = dot(steps, steps)
    expected = (2 * (n - 1) - dot(roughness, np.ones_like(roughness))) / df
    return {
        "durbin_watson_z": (statistic - expected) / np.sqrt(4 * (df - 1) / (df * (df + 2))),
        "durbin_watson_unbent": durbin_watson(bend.left, present),
    }

"""Patterns in the residuals: a bend, uneven scatter and runs; and the scatter that rounding explains."""

import numpy as np

from regpipe.core.arrays import EPSILON, Floats, at, defined, dot, matvec, mean, norm, roughness, vecmat
from regpipe.core.diagnostics import Bend
from regpipe.core.distributions import f_upper
from regpipe.core.evidence.explanation import Scatter
from regpipe.core.influence import Influence
from regpipe.core.qr import QR, new_direction
from regpipe.core.solve import Solution

DECIMAL_STEPS = 10.0 ** -np.arange(7)
FLOAT_GRAIN = 100  # times the rounding of a float; a number written to 15 digits is off by up to 25


def grain(fit: Solution, rows: Influence, written: Floats, stretch: Floats | float, float32: bool) -> Floats:
    """The scatter that the way in which the data was written down explains, on the scale of sigma.

    `written` is the response before any transform, which makes its steps `stretch` times as large.
    """
    problem = fit.problem
    step, scatter = np.zeros(len(written)), at(rows.sigma, rows.worst_row) / stretch
    for each in DECIMAL_STEPS:
        if (unsettled := (step == 0) & (scatter < each)).any():
            multiple = written[unsettled] / each
            is_whole = np.abs(multiple - np.rint(multiple)) <= 4 * EPSILON * np.abs(multiple)
            step[unsettled] = each * is_whole.all(axis=1)
    of_floats = fit.rounding * (2.0**29 if float32 else FLOAT_GRAIN)
    return np.maximum(step * stretch * np.sqrt(problem.total_weight / 12), of_floats) / np.sqrt(problem.n)


def bend(fit: Solution, scatter: Scatter, reset: Bend) -> tuple[Floats, Floats, Floats]:
    """The share of the scatter that a curve leaves, its terms, and the log of its p-value.

    The curve is along the fitted values or, where that is surer, along one of several predictors.
    """
    problem, left = fit.problem, reset.left
    terms, log_p = np.full(len(left), 2.0), scatter.log_p(left, 2, 0)
    if (predictors := scatter.q.shape[1] - problem.intercept) < 2 or not (squares := problem.curvable()).size:
        return left, terms, log_p
    squares /= norm(squares).clip(1e-300)[..., None]
    squares *= squares / (problem.root_weight + (1 - problem.present))[:, None]
    best = np.nan_to_num(np.abs(dot(squares, scatter.residual[:, None])) / norm(squares)).argmax(axis=1)
    square = new_direction(scatter.q, squares[np.arange(len(best)), best])
    own = 1 - dot(square, scatter.residual) ** 2
    own_log_p = scatter.log_p(own, 1, np.log(predictors))
    surer = own_log_p < log_p
    return np.where(surer, own, left), terms - surer, np.where(surer, own_log_p, log_p)


def spread(fit: Solution, rows: Influence, qr: QR) -> tuple[Floats, Floats]:
    """An F test of √|standardized residual| on the predictors, which a scale-location plot shows.

    Unlike squared residuals these are near normal, so the test holds far into the tail and one outlier
    cannot set it off. The ratio compares the rows predicted to be noisier than average with the rest.
    """
    present, q, df = fit.problem.present, qr.span, fit.df_model
    if not fit.problem.intercept:
        level = new_direction(q, np.copy(present))
        df = qr.kept.sum(axis=1) + np.rint(dot(level, level)) - 1
    # A row counts for 1 − hat: the two residuals of a pair mirror each other, and are one observation.
    worth = present - rows.hat
    size = np.abs(rows.std_resid)
    size[np.isnan(size)] = 0
    root = np.sqrt(size)
    root -= mean(root, worth, fit.df_residual)[:, None]
    root *= np.sqrt(worth)
    along = matvec(q, root)
    explained, predicted, df_residual = dot(along, along), vecmat(along, q), fit.df_residual - df - 1
    if not fit.problem.intercept:
        explained += (more := dot(level, root)) ** 2
        predicted += level * more[:, None]
    noisier = np.multiply(worth, predicted > 0, out=predicted)
    count, total = dot(noisier, present), dot(size, noisier)
    statistic = explained / df / ((dot(root, root) - explained) / df_residual)
    ratio = total / count / ((dot(size, worth) - total) / (fit.df_residual - count))
    return ratio, f_upper(defined(df_residual > df, statistic), df, df_residual)


def runs(scatter: Scatter, correlation: Floats) -> Floats:
    """Durbin-Watson, standardized by its exact mean for this design and its variance for a smooth one."""
    df = scatter.df
    expected = (2 * (scatter.n - 1) - roughness(scatter.q, scatter.present)) / df
    return (2 - 2 * correlation - expected) / np.sqrt(4 * (df - 1) / (df * (df + 2)))

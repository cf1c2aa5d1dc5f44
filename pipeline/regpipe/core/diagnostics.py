"""Tests of a fit's assumptions, on its weighted residuals, and the sizes of what they detect."""

from dataclasses import replace

import numpy as np

from regpipe.core.arrays import (
    Floats,
    at,
    defined,
    dot,
    floats,
    inverse_or_zero,
    matvec,
    mean,
    norm,
    vecmat,
)
from regpipe.core.distributions import chi_squared_upper, t_two_sided
from regpipe.core.influence import Influence
from regpipe.core.qr import new_direction
from regpipe.core.solve import Solution


def diagnostics(fit: Solution, rows: Influence, in_time_order: bool) -> dict[str, Floats]:
    # Spread is modelled on the predictors as they are, not as weighted.
    unweighted = fit.qr if fit.problem.weights is None else replace(fit.problem, weights=None).decomposed()[0]
    bend, unbent = curvature(fit)
    found = {
        "bp_p_value": breusch_pagan(fit, unweighted.q),
        "durbin_watson": durbin_watson(fit.unit_residual, fit.problem.present),
        "outlier_p_value": np.minimum(fit.problem.n * t_two_sided(rows.worst_t, fit.df_residual - 1), 1),
        "outlier_t": rows.worst_t,
        **bend,
        **spread(fit, rows, unweighted.q),
    }
    if in_time_order:
        found["durbin_watson_z"] = durbin_watson_z(fit, found["durbin_watson"])
        found["durbin_watson_unbent"] = durbin_watson(unbent, fit.problem.present)
    return found


def breusch_pagan(fit: Solution, q: Floats) -> Floats:
    """Koenker's studentized form: n times the R² of the squared residuals on the predictors."""
    n = fit.problem.n
    excess = fit.unit_residual**2 - fit.problem.present / n[:, None]
    along, total = matvec(q, excess), dot(excess, excess)
    return chi_squared_upper(defined(total * n > 1e-20, n * dot(along, along) / total), fit.rank - 1)


def curvature(fit: Solution) -> tuple[dict[str, Floats], Floats]:
    """Ramsey's RESET with the fitted values' square and cube, and the residuals that those leave."""
    problem, q = fit.problem, fit.qr.q
    effects = (
        fit.effects * inverse_or_zero(fit.explained_length, fit.explained_length > fit.rounding)[:, None]
    )
    effects[:, : int(problem.intercept)] = 0
    weighted = vecmat(effects, q)
    fitted = weighted if problem.weights is None else weighted / (problem.root_weight + (1 - problem.present))
    square = weighted * fitted
    cube = square * fitted
    cube_length = norm(cube)
    square = new_direction(q, square)
    cube -= square * dot(square, cube)[:, None]
    cube = new_direction(q, cube * (norm(cube) > 1e-9 * cube_length)[:, None])

    along_square, along_cube = dot(square, fit.unit_residual), dot(cube, fit.unit_residual)
    unbent = fit.unit_residual - square * along_square[:, None] - cube * along_cube[:, None]
    share, df = along_square**2 + along_cube**2, fit.df_residual - 2
    testable = (df > 0) & (dot(square, square) + dot(cube, cube) > 0)
    p_value = defined(testable, (1 + share / dot(unbent, unbent)) ** (-df / 2))  # the tail of F on 2 and df
    return {"reset_p_value": p_value, "bend_share": share}, unbent


def durbin_watson(residual: Floats, present: Floats) -> Floats:
    steps = np.diff(residual, axis=1) * present[:, 1:]
    return dot(steps, steps) / dot(residual, residual)


def durbin_watson_z(fit: Solution, statistic: Floats) -> Floats:
    """Standardized by its exact mean for this design, and its variance for a smooth one."""
    n, df = fit.problem.n, fit.df_residual
    steps = np.diff(fit.qr.q, axis=2) * fit.problem.present[:, None, 1:]
    expected = (2 * (n - 1) - dot(steps, steps).sum(axis=1)) / df
    z: Floats = (statistic - expected) / np.sqrt(4 * (df - 1) / (df * (df + 2)))
    return z


def spread(fit: Solution, rows: Influence, q: Floats) -> dict[str, Floats]:
    """An F test of √|standardized residual| on the predictors, which a scale-location plot shows.

    Unlike squared residuals these are near normal, so the test holds far into the tail and one outlier
    cannot set it off. The ratio compares the rows predicted to be noisier than average with the rest.
    """
    present, n = fit.problem.present, fit.problem.n
    if not fit.problem.intercept:
        q = np.concatenate([q, new_direction(q, np.copy(present))[:, None]], axis=1)
    df = fit.df_model if fit.problem.intercept else np.rint(dot(q, q).sum(axis=1)) - 1
    size = np.abs(rows.std_resid)
    # A row that the fit must pass through says nothing about spread, so it counts as typical.
    size[np.isnan(size)] = 0.676
    root = np.sqrt(size)
    root -= present * mean(root, present, n)[:, None]
    along = matvec(q, root)
    explained, df_residual = dot(along, along), n - df - 1
    noisier = floats(vecmat(along, q) > 0)
    count, total = dot(noisier, noisier), dot(size, noisier)
    return {
        "spread_f": defined(fit.sigma > 0, explained / df / ((dot(root, root) - explained) / df_residual)),
        "spread_df": df,
        "spread_ratio": total / count / ((dot(size, present) - total) / (n - count)),
    }


def leverage(fit: Solution, rows: Influence) -> dict[str, Floats]:
    """About the row of highest leverage; `lever_place` is its place in the block."""
    place = rows.hat.argmax(axis=1)
    return {
        "lever_place": floats(place),
        "lever_hat": at(rows.hat, place),
        "lever_cooksd": at(rows.cooksd, place),
        "lever_t": at(rows.std_resid, place) * fit.sigma / at(rows.sigma, place),
    }

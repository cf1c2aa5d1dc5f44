"""The standard tests of a fit's assumptions, on its weighted residuals."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, Ints, Matrix, defined, dot, matvec, norm, vecmat
from regpipe.core.distributions import chi_squared_upper, f_upper, t_two_sided
from regpipe.core.influence import Influence
from regpipe.core.qr import new_direction
from regpipe.core.solve import Solution


@dataclass(frozen=True)
class Bend:
    p_value: Floats
    share: Floats  # of the residual sum of squares, that a curve would remove
    left: Floats  # the residuals that it would leave
    trend: Floats  # the direction of the fitted values


@dataclass(frozen=True)
class Repeats:
    """The scatter among rows that have the same predictors, which no model of those could explain."""

    share: Floats  # of the residual sum of squares
    df: Floats
    p_value: Floats  # of the lack of fit, which is the rest


def repeats(fit: Solution, cells: Ints) -> Repeats:
    """Rows with the same predictors share a number in `cells`. Padding repeats a row, and adds no cell."""
    problem, share, ordered = fit.problem, np.full(len(cells), np.nan), np.sort(cells, axis=1)
    first = np.ones(cells.shape, bool)
    first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    df = problem.n - np.count_nonzero(first, axis=1)
    if (some := np.flatnonzero((df > 0) & (df < fit.df_residual))).size:
        cell = np.empty((len(some), cells.shape[1]), np.intp)
        numbers = np.cumsum(first[some]).reshape(cell.shape) - 1
        np.put_along_axis(cell, np.argsort(cells[some], axis=1), numbers, axis=1)
        root, residual = problem.root_weight[some], fit.unit_residual[some]
        sums, weights = (np.bincount(cell.ravel(), (root * each).ravel()) for each in (residual, root))
        within = residual - root * (sums / weights)[cell]
        share[some] = dot(within, within)
    terms = fit.df_residual - df
    return Repeats(share, df, f_upper((1 - share).clip(0) / terms / (share / df), terms, df))


def breusch_pagan(fit: Solution, q: Matrix) -> Floats:
    """Koenker's studentized form: n times the R² of the squared residuals on the predictors."""
    n = fit.problem.n
    excess = fit.unit_residual**2 - fit.problem.present / n[:, None]
    along, total = matvec(q, excess), dot(excess, excess)
    return chi_squared_upper(defined(total * n > 1e-20, n * dot(along, along) / total), fit.rank - 1)


def reset(fit: Solution) -> Bend:
    """Ramsey's test, with the fitted values' square and cube."""
    problem, q = fit.problem, fit.qr.span
    # A level line, as through a symmetric U, still has the direction of its predictor.
    level = (fit.explained_length <= fit.rounding)[:, None]
    effects = np.where(level, fit.df_model[:, None] == 1, fit.effects / fit.explained_length[:, None])
    effects[:, : int(problem.intercept)] = 0
    weighted = vecmat(effects, q)
    fitted = weighted if problem.weights is None else weighted / (problem.root_weight + (1 - problem.present))
    square = weighted * fitted
    cube = square * fitted
    cube_length = norm(cube)
    square = new_direction(q, square)
    cube -= square * dot(square, cube)[:, None]
    cube[norm(cube) <= 1e-9 * cube_length] = 0
    cube = new_direction(q, cube)

    along_square, along_cube = dot(square, fit.unit_residual), dot(cube, fit.unit_residual)
    left = fit.unit_residual - square * along_square[:, None] - cube * along_cube[:, None]
    share, df = along_square**2 + along_cube**2, fit.df_residual - 2
    p_value = (1 + share / dot(left, left)) ** (-df / 2)  # the tail of F on 2 and df
    return Bend(
        defined((df > 0) & (dot(square, square) + dot(cube, cube) > 0), p_value), share, left, weighted
    )


def durbin_watson(residual: Floats, present: Floats) -> Floats:
    steps = np.diff(residual, axis=1) * present[:, 1:]
    return dot(steps, steps) / dot(residual, residual)


def bonferroni_outlier(fit: Solution, rows: Influence) -> Floats:
    return np.minimum(fit.problem.n * t_two_sided(rows.worst_t, fit.df_residual - 1), 1)

"""The standard tests of a fit's assumptions, on its weighted residuals."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import (
    Flags,
    Floats,
    Matrix,
    count_distinct,
    defined,
    dot,
    empty,
    inverse_or_zero,
    matvec,
    norm,
    steps,
    vecmat,
)
from regpipe.core.distributions import chi_squared_upper, f_upper, t_two_sided
from regpipe.core.influence import Influence
from regpipe.core.qr import project_out
from regpipe.core.solve import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Bend:
    p_value: Floats
    left: Floats  # the share of the residual sum of squares that a curve would leave
    trend: Floats  # the direction of the fitted values, along Q


@dataclass(frozen=True, eq=False, repr=False)
class Repeats:
    """The scatter among rows that have the same predictors, which no model of those could explain."""

    share: Floats  # of the residual sum of squares
    df: Floats
    p_value: Floats  # of the lack of fit, which is the rest


def repeats(fit: Solution, cells: np.ndarray) -> Repeats:
    """Rows with the same predictors share a number in `cells`. Padding repeats a row, and adds no cell."""
    problem, share = fit.problem, np.full(len(cells), np.nan)
    df = problem.n - count_distinct(cells)
    if (some := np.flatnonzero((df > 0) & (df < fit.df_residual))).size:
        order = np.argsort(own := cells[some], axis=1)
        ordered, first = np.take_along_axis(own, order, axis=1), np.ones(own.shape, bool)
        first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        cell = np.empty(own.shape, np.intp)
        np.put_along_axis(cell, order, np.cumsum(first).reshape(cell.shape) - 1, axis=1)
        root, residual = problem.root_weight[some], fit.unit_residual[some]
        sums, weights = (np.bincount(cell.ravel(), (root * each).ravel()) for each in (residual, root))
        within = residual - root * (sums / weights)[cell]
        share[some] = dot(within, within)
    terms = fit.df_residual - df
    return Repeats(share, df, f_upper((1 - share).clip(0) / terms / (share / df), terms, df))


def breusch_pagan(fit: Solution, q: Matrix) -> Floats:
    """Koenker's studentized form: n times the R² of the squared residuals on the predictors."""
    n = fit.problem.n
    excess = np.square(fit.unit_residual)
    excess -= (1 / n)[:, None]
    excess *= fit.problem.present
    along, total = matvec(q, excess), dot(excess, excess)
    return chi_squared_upper(defined(total * n > 1e-20, n * dot(along, along) / total), fit.rank - 1)


def reset(fit: Solution) -> Bend:
    """Ramsey's test, with the fitted values' square and cube."""
    problem, q = fit.problem, fit.qr.span
    # A level line, as through a symmetric U, still has the direction of its predictor.
    level = (fit.explained_length <= fit.rounding)[:, None]
    effects = np.where(level, fit.df_model[:, None] == 1, fit.effects / fit.explained_length[:, None])
    effects[:, : int(problem.intercept)] = 0
    curve = Curve(q, vecmat(effects, q), None if problem.weights is None else problem.root_weight)
    along = curve.along(fit.unit_residual)
    left, df = 1 - dot(along, along), fit.df_residual - 2
    if (cancelled := left < 0.01).any():
        rest = curve.rest(fit.unit_residual, cancelled)
        left[cancelled] = dot(rest, rest)
    p_value = left ** (df / 2)  # the tail of F on 2 and df
    return Bend(defined((df > 0) & curve.scales.any(axis=1), p_value), left, effects)


class Curve:
    """What the square and the cube of the fitted values add to a design."""

    def __init__(self, q: Matrix, trend: Floats, root_weight: Floats | None) -> None:
        fitted = trend if root_weight is None else trend / (root_weight + (root_weight == 0))
        self.square = square = trend * fitted
        self.cube = cube = square * fitted
        self.scales = empty(len(trend), 2)  # to length 1; zero for a power that adds only rounding
        # What a second pass would remove changes the lengths by under 1e-14.
        lost, length = norm(project_out(q, square, passes=1)), norm(square)
        self.scales[:, 0] = scale = inverse_or_zero(length, length > 1e-9 * lost)
        lost, along = norm(project_out(q, cube, passes=1)), dot(square, cube) * scale
        cube -= square * (along * scale)[:, None]
        length = norm(cube)
        self.scales[:, 1] = inverse_or_zero(length, length > 1e-9 * (lost + np.abs(along)))

    def along(self, residual: Floats) -> Floats:
        return np.array([dot(self.square, residual), dot(self.cube, residual)]).T * self.scales

    def rest(self, residual: Floats, groups: Flags | slice = slice(None)) -> Floats:
        of_square, of_cube = (self.along(residual) * self.scales)[groups].T[..., None]
        rest: Floats = residual[groups] - self.square[groups] * of_square - self.cube[groups] * of_cube
        return rest


def durbin_watson(residual: Floats, present: Floats) -> Floats:
    changes = steps(residual, present)
    return dot(changes, changes) / dot(residual, residual)


def bonferroni_outlier(fit: Solution, rows: Influence) -> Floats:
    return np.minimum(fit.problem.n * t_two_sided(rows.worst_t, fit.df_residual - 1), 1)

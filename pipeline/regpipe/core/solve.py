"""The least-squares solution of each group in a block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.core.arrays import (
    EPSILON,
    Flags,
    Floats,
    defined,
    dot,
    floats,
    matvec,
    norm,
    vecmat,
)
from regpipe.core.problem import Problem
from regpipe.core.qr import QR, project_out
from regpipe.core.refine import refined_fit, refined_qr

# A group is refined only if plain arithmetic would leave it a larger relative error than this.
ERROR_ALLOWED = 1e-13
# Refining Q costs a hundred times the plain decomposition, which only narrow designs can afford.
MAX_COLUMNS_TO_REFINE_Q = 100


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    problem: Problem
    qr: QR
    r_inverse: Floats  # for the estimates, that is, with the centring undone
    effects: Floats  # Q'y
    centred: Floats  # the coefficients of the centred problem; zero where aliased
    estimate: Floats  # zero where aliased
    residual: Floats  # weighted
    residual_length: Floats  # zero where the fit is exact
    rounding: Floats  # the length of the error that rounding the data to floats can cause
    constant: Flags  # the response does not vary

    @cached_property
    def rank(self) -> Floats:
        return floats(self.qr.kept.sum(axis=1))

    @cached_property
    def df_residual(self) -> Floats:
        return self.problem.n - self.rank

    @cached_property
    def df_model(self) -> Floats:
        return self.rank - self.problem.intercept

    @cached_property
    def sigma(self) -> Floats:
        return defined(self.df_residual > 0, self.residual_length / np.sqrt(self.df_residual))

    @cached_property
    def explained_length(self) -> Floats:
        return norm(self.effects[:, int(self.problem.intercept) :])

    @cached_property
    def unit_residual(self) -> Floats:
        """The residuals scaled to length 1, which frees all that uses them from the data's units."""
        return self.residual * defined(self.residual_length > 0, 1 / self.residual_length)[:, None]


def condition_of(qr: QR, lengths: Floats) -> Floats:
    return norm(lengths * norm(qr.r_inverse))


def needs_refined_q(qr: QR, lengths: Floats) -> Flags:
    ill: Flags = EPSILON * condition_of(qr, lengths) > ERROR_ALLOWED
    ill &= lengths.shape[1] <= MAX_COLUMNS_TO_REFINE_Q
    return ill


def solve(problem: Problem) -> Solution:
    qr, lengths = problem.decomposed()
    # Where the design has low parts, plain arithmetic drops digits that the data has.
    rounded_at = problem.uncentred_length(lengths) if problem.x.have_low_parts else lengths
    condition = condition_of(qr, lengths)
    first_row = vecmat(problem.origin, qr.r_inverse)
    if (ill := needs_refined_q(qr, lengths)).any():
        qr.q[ill], qr.r_inverse[ill], first_row[ill] = refined_qr(problem.only(ill), qr.r_inverse[ill])
    r_inverse = np.copy(qr.r_inverse)
    r_inverse[:, 0] = first_row

    residual = problem.centred_y()
    effects = project_out(qr.span, residual)
    residual_length = norm(residual)
    spread = np.hypot(norm(effects[:, int(problem.intercept) :]), residual_length)
    y_length = np.hypot(spread, problem.y_centre * np.sqrt(problem.total_weight))
    if problem.y_rounded_at is not None:
        y_length = np.maximum(y_length, norm(problem.y_rounded_at * problem.root_weight))
    constant = spread <= EPSILON * y_length
    effects[constant, int(problem.intercept) :] = 0
    centred = matvec(qr.r_inverse, effects)
    estimate = np.copy(centred)
    estimate[:, 0] += problem.y_centre - dot(problem.centre, centred)

    # The errors so far, to first order. The rows' are independent, so in an estimate they average out.
    error = EPSILON * (spread + dot(np.abs(centred), rounded_at))
    averaged = (error + EPSILON * condition * residual_length) / np.sqrt(problem.n)
    estimate_error = norm(r_inverse) * averaged[:, None]
    estimate_error[:, 0] += EPSILON * np.abs(problem.y_centre)
    hard = (estimate_error > ERROR_ALLOWED * np.abs(estimate)).any(axis=1)
    hard = (hard | (error > ERROR_ALLOWED * residual_length) & (problem.n > qr.kept.shape[1])) & ~constant
    if hard.any():
        centred[hard], at_origin, residual[hard] = refined_fit(
            problem.only(hard), qr.span[hard], qr.r_inverse[hard], centred[hard]
        )
        estimate[hard] = centred[hard]
        if problem.intercept:
            estimate[hard, 0] = at_origin
        residual_length[hard] = norm(residual[hard])

    # Residuals that rounding alone explains are no evidence of anything: such a fit is exact.
    rounding = EPSILON * (y_length + dot(np.abs(centred), problem.uncentred_length(lengths)))
    exact = (residual_length <= rounding) | (problem.n == qr.kept.sum(axis=1))
    residual[exact], residual_length[exact] = 0, 0
    return Solution(
        problem, qr, r_inverse, effects, centred, estimate, residual, residual_length, rounding, constant
    )

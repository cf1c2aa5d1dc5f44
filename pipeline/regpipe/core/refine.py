"""Wins back the digits that hard data costs, in double-double arithmetic."""

import numpy as np

from regpipe.core.arrays import Floats, Matrix, matmul, matvec, vecmat
from regpipe.core.double import Double, add, multiply, total
from regpipe.core.problem import Problem
from regpipe.core.qr import decompose


def refined_qr(problem: Problem, r_inverse: Floats) -> tuple[Floats, Floats, Floats]:
    """Q, R⁻¹ and its first row uncentred: from X·R⁻¹ formed without rounding, which is near orthonormal."""
    x = problem.exact_centred_x
    columns = r_inverse.shape[1]
    nearly_q = np.stack(
        [total(multiply(x, Double(r_inverse[:, :, j, None])), axis=1).high for j in range(columns)], axis=1
    )
    nearly_q *= problem.root_weight[:, None]
    again = decompose(nearly_q, np.zeros(r_inverse.shape[:2]), problem.tolerance)
    at_origin = total(multiply(Double(problem.origin[..., None]), Double(r_inverse)), axis=1).high
    return again.q, matmul(r_inverse, again.r_inverse), vecmat(at_origin, again.r_inverse)


def refined_fit(
    problem: Problem, q: Matrix, r_inverse: Floats, centred: Floats
) -> tuple[Floats, Floats, Floats]:
    """One step of iterative refinement: the centred coefficients, the fit at zero, and the residuals.

    Both the residuals and X'We need the extra digits; with the first alone, large residuals keep the error.
    """
    y = add(Double(problem.y), Double(-problem.y_centre[:, None]))
    residual = add(y, problem.exact_fit(-centred))
    gradient = problem.exact_products(multiply(residual, Double(problem.weight)))
    along_q = vecmat(gradient, r_inverse)
    step = matvec(r_inverse, along_q)

    at_origin = total(multiply(add(Double(centred), Double(step)), Double(problem.origin)), axis=1)
    return (
        centred + step,
        add(at_origin, Double(problem.y_centre)).high,
        residual.high * problem.root_weight - vecmat(along_q, q),
    )

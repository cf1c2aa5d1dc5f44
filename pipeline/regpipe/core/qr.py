"""X = QR by Gram-Schmidt, in formula order, leaving out each column that repeats earlier ones."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import (
    Flags,
    Floats,
    dot,
    inverse_or_zero,
    matvec,
    norm,
    vecmat,
    zeros,
)

ALIAS_TOLERANCE = 1e-13


@dataclass(frozen=True)
class QR:
    q: Floats  # orthonormal columns; zero where aliased
    r_inverse: Floats  # X @ r_inverse = Q; zero in the rows and columns of aliased terms
    kept: Flags
    relations: Floats  # for an aliased column j, X @ relations[:, j] is zero...
    slack: Floats  # ...to within this length


def project_out(q: Floats, v: Floats, passes: int = 2) -> Floats:
    """Takes from `v`, in place, its part along `q`, and returns that part's coordinates.

    A second pass removes what rounding left of it, and twice is enough (Kahan and Parlett).
    """
    coordinates = zeros(*q.shape[:2])
    for _ in range(passes if q.shape[1] else 0):
        along = matvec(q, v)
        v -= vecmat(along, q)
        coordinates += along
    return coordinates


def decompose(x: Floats, size: Floats, tolerance: Floats) -> QR:
    """Overwrites `x` with Q.

    Column j is aliased when what earlier columns leave of it could be rounding error: no more than
    Σ tolerance[j, i] · |cᵢ| · size[i], where c is its regression on them, with cⱼ = 1. `size` is each
    column's length before centring, since that is the scale at which it was rounded.
    """
    groups, columns, _ = x.shape
    combinations = zeros(groups, columns, columns)
    r_inverse = zeros(groups, columns, columns)
    lengths, noise = zeros(groups, columns), zeros(groups, columns)
    for j in range(columns):
        column, combination = x[:, j], combinations[:, : j + 1, j]
        combination[:, j] = 1
        if j:
            combination[:, :j] = -matvec(r_inverse[:, :j, :j], project_out(x[:, :j], column))
        lengths[:, j] = norm(column)
        noise[:, j] = dot(np.abs(combination), size[:, : j + 1] * tolerance[j, : j + 1])
        scale = inverse_or_zero(lengths[:, j], lengths[:, j] > noise[:, j])[:, None]
        column *= scale
        r_inverse[:, : j + 1, j] = combination * scale
    kept = lengths > noise
    return QR(x, r_inverse, kept, combinations * ~kept[:, None], noise * ~kept)


def new_direction(q: Floats, v: Floats) -> Floats:
    """The unit vector along what `q` leaves of `v`; zero if it leaves only rounding. Overwrites `v`."""
    before = norm(v)
    project_out(q, v, passes=1)  # what a second would remove changes the length by under 1e-14
    after = norm(v)
    v *= inverse_or_zero(after, after > 1e-9 * before)[:, None]
    return v

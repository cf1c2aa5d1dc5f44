"""X = QR by Gram-Schmidt, in formula order, leaving out each column that repeats earlier ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.core.arrays import (
    Flags,
    Floats,
    Matrix,
    dot,
    inverse_or_zero,
    is_short,
    matmul,
    matvec,
    norm,
    vecmat,
    zeros,
)

ALIAS_TOLERANCE = 1e-13
PANEL = 32  # columns that are cleared of all earlier ones together, in one matrix product


@dataclass(frozen=True, eq=False, repr=False)
class QR:
    span: Matrix  # Q: orthonormal columns; zero where aliased
    r_inverse: Floats  # X @ r_inverse = Q; zero in the rows and columns of aliased terms
    kept: Flags
    relations: Floats  # for an aliased column j, X @ relations[:, j] is zero...
    slack: Floats  # ...to within this length

    @cached_property
    def q(self) -> Floats:
        """`span` written out, which is dear with a large factor."""
        return self.span if isinstance(self.span, np.ndarray) else self.span.columns()

    def hat(self) -> Floats:
        if not isinstance(q := self.span, np.ndarray):
            return q.hat()
        return dot(q.mT, q.mT) if is_short(*q.shape) else np.einsum("gcr,gcr->gr", q, q)


def project_out(q: Matrix, v: Floats, passes: int = 2) -> Floats:
    """Takes from `v`, in place, its part along `q`, and returns that part's coordinates.

    A second pass removes what rounding left of it, and twice is enough (Kahan and Parlett).
    """
    coordinates = zeros(*q.shape[:2])
    for _ in range(passes if q.shape[1] else 0):
        along = matvec(q, v)
        v -= vecmat(along, q)
        coordinates += along
    return coordinates


def _project_all_out(q: Floats, panel: Floats) -> Floats:
    coordinates = np.zeros((*q.shape[:2], panel.shape[1]))
    for _ in range(2):
        along = q @ panel.mT
        panel -= along.mT @ q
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
        first = j - j % PANEL
        if first and j == first:
            panel = slice(j, j + PANEL)
            combinations[:, :j, panel] = -matmul(
                r_inverse[:, :j, :j], _project_all_out(x[:, :j], x[:, panel])
            )
            lengths[:, panel] = norm(x[:, panel])
        column, combination, before = x[:, j], combinations[:, : j + 1, j], lengths[:, j].copy()
        combination[:, j] = 1
        along = project_out(x[:, first:j], column, passes=1)
        lengths[:, j] = norm(column)
        # Only a column that lost much of its length needs the second pass. To the others it adds zeros.
        if (shortened := lengths[:, j] < norm(along)).any():
            column -= vecmat(more := matvec(x[:, first:j], column) * shortened[:, None], x[:, first:j])
            along, lengths[:, j] = along + more, norm(column)
        if j > first:
            combination[:, :j] -= matvec(r_inverse[:, :j, first:j], along)
        # Where the panel's own columns cancel much of this one, rounding along the earlier ones shows again.
        if (worn := lengths[:, j] < before / 10).any():
            combination[worn, :j] -= matvec(
                r_inverse[worn, :j, :j], project_out(x[worn, :j], own := column[worn])
            )
            column[worn], lengths[worn, j] = own, norm(own)
        noise[:, j] = dot(np.abs(combination), size[:, : j + 1] * tolerance[j, : j + 1])
        scale = inverse_or_zero(lengths[:, j], lengths[:, j] > noise[:, j])[:, None]
        column *= scale
        r_inverse[:, : j + 1, j] = combination * scale
    kept = lengths > noise
    return QR(x, r_inverse, kept, combinations * ~kept[:, None], noise * ~kept)


def new_direction(q: Matrix, v: Floats) -> Floats:
    """The unit vector along what `q` leaves of `v`; zero if it leaves only rounding. Overwrites `v`."""
    before = norm(v)
    project_out(q, v, passes=1)  # what a second would remove changes the length by under 1e-14
    after = norm(v)
    v *= inverse_or_zero(after, after > 1e-9 * before)[:, None]
    return v

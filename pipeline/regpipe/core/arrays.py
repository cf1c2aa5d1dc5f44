"""Array types, and the few operations that work along each group's rows.

NumPy pays for each run of numbers that it starts on. So where a group has only a few numbers, arrays keep the
groups side by side in memory, and sums loop over the short axis. Shapes and meanings are the same either way.
"""

from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Value = TypeVar("Value", bound=np.generic)

EPSILON = float(np.finfo(np.float64).eps)
SHORT = 16


class Implicit(Protocol):
    """A (groups, columns, rows) matrix that is known by what it does."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, groups: Flags | Ints) -> Self: ...
    def matvec(self, vector: Floats) -> Floats: ...
    def vecmat(self, vector: Floats) -> Floats: ...
    def hat(self) -> Floats: ...
    def columns(self) -> Floats: ...


Matrix = Floats | Implicit


def is_short(*shape: int) -> bool:
    return max(shape[1:], default=1) <= SHORT


def zeros(*shape: int) -> Floats:
    return np.zeros(shape, order="F" if is_short(*shape) else "C")


def empty(*shape: int) -> Floats:
    return np.empty(shape, order="F" if is_short(*shape) else "C")


def floats(a: Flags | Ints) -> Floats:
    return a.astype(np.float64)


def dot(a: Floats, b: Floats) -> Floats:
    """Along the last axis."""
    if 0 < a.shape[-1] <= SHORT:
        total = a[..., 0] * b[..., 0]
        for place in range(1, a.shape[-1]):
            total += a[..., place] * b[..., place]
        return total
    product: Floats = np.vecdot(np.ascontiguousarray(a), np.ascontiguousarray(b))
    return product


def matvec(matrix: Matrix, vector: Floats) -> Floats:
    if not isinstance(matrix, np.ndarray):
        return matrix.matvec(vector)
    if matrix.shape[2] <= SHORT:
        return dot(matrix, vector[:, None])
    product: Floats = np.matvec(matrix, np.ascontiguousarray(vector))
    return product


def vecmat(vector: Floats, matrix: Matrix) -> Floats:
    if not isinstance(matrix, np.ndarray):
        return matrix.vecmat(vector)
    if is_short(*matrix.shape) or matrix.shape[1] == 1:
        return dot(matrix.mT, vector[:, None])
    product: Floats = np.vecmat(np.ascontiguousarray(vector), matrix)
    return product


def matmul(a: Floats, b: Floats) -> Floats:
    """With both in one layout, on which the order of BLAS's sums, and so their last bits, depends."""
    return np.ascontiguousarray(a) @ np.ascontiguousarray(b)


def norm(a: Floats) -> Floats:
    length = np.sqrt(dot(a, a))
    # Squares overflow or vanish at extreme scales, where hypot is slow but safe.
    if (extreme := (length < 1e-140) | (length > 1e140)).any():
        length[extreme] = np.hypot.reduce(a[extreme], axis=-1, initial=0.0)
    return length


def mean(a: Floats, weight: Floats, total_weight: Floats) -> Floats:
    return dot(a, weight) / total_weight


def at(a: NDArray[Value], row: Ints) -> NDArray[Value]:
    """Each group's value in the row given for it."""
    return a[np.arange(len(a)), row]


def defined(where: Flags, a: Floats) -> Floats:
    return np.where(where, a, np.nan)


def inverse_or_zero(a: Floats, where: Flags) -> Floats:
    return np.where(where, 1 / a, 0.0)

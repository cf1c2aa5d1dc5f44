"""Array types, and the few operations that work along each group's rows.

NumPy pays for each run of numbers that it starts on. So where a group has only a few numbers, arrays keep the
groups side by side in memory, and sums loop over the short axis. Shapes and meanings are the same either way.
"""

from collections.abc import Sequence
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
    def gram(self, weight: Floats) -> Floats: ...
    def roughness(self, present: Floats) -> Floats: ...
    def in_order(self, order: Ints) -> Self: ...
    def columns(self) -> Floats: ...


class Pick(Protocol):
    """Takes the same rows of any column."""

    def __call__(self, column: NDArray[Value], /) -> NDArray[Value]: ...


Matrix = Floats | Implicit


def is_short(*shape: int) -> bool:
    return max(shape[1:], default=1) <= SHORT


def zeros(*shape: int) -> Floats:
    return np.zeros(shape, order="F" if is_short(*shape) else "C")


def empty(*shape: int) -> Floats:
    return np.empty(shape, order="F" if is_short(*shape) else "C")


def stack(columns: Sequence[Floats]) -> Floats:
    """(groups, columns, rows)"""
    return np.stack(columns, axis=1, out=empty(len(columns[0]), len(columns), columns[0].shape[1]))


def floats(a: Flags | Ints) -> Floats:
    return a.astype(np.float64)


def _in_runs(a: Floats) -> Floats:
    """Contiguous along the last axis, so that BLAS does the sums, and always in the same order."""
    return a if a.strides[-1] == a.itemsize else np.ascontiguousarray(a)


def dot(a: Floats, b: Floats) -> Floats:
    """Along the last axis."""
    if 0 < a.shape[-1] <= SHORT:
        total = a[..., 0] * b[..., 0]
        for place in range(1, a.shape[-1]):
            total += a[..., place] * b[..., place]
        return total
    product: Floats = np.vecdot(_in_runs(a), _in_runs(b))
    return product


def matvec(matrix: Matrix, vector: Floats) -> Floats:
    if not isinstance(matrix, np.ndarray):
        return matrix.matvec(vector)
    if matrix.shape[2] <= SHORT:
        return dot(matrix, vector[:, None])
    product: Floats = np.matvec(matrix, _in_runs(vector))
    return product


def vecmat(vector: Floats, matrix: Matrix) -> Floats:
    if not isinstance(matrix, np.ndarray):
        return matrix.vecmat(vector)
    if is_short(*matrix.shape) or matrix.shape[1] == 1:
        return dot(matrix.mT, vector[:, None])
    product: Floats = np.vecmat(_in_runs(vector), matrix)
    return product


def matmul(a: Floats, b: Floats) -> Floats:
    """With both in one layout, on which the order of BLAS's sums, and so their last bits, depends."""
    return np.ascontiguousarray(a) @ np.ascontiguousarray(b)


def gram(q: Matrix, kept: Floats) -> Floats:
    """The columns' products with one another, over the rows where `kept` is 1."""
    if not isinstance(q, np.ndarray):
        return q.gram(kept)
    some = q * kept[:, None]
    return matmul(some, some.mT)


def roughness(q: Matrix, present: Floats) -> Floats:
    """The sum of all columns' squared steps."""
    if not isinstance(q, np.ndarray):
        return q.roughness(present)
    changes = steps(q, present[:, None])
    squares = dot(changes, changes)
    return dot(squares, np.ones_like(squares))


def in_order(q: Matrix, order: Ints) -> Matrix:
    return np.take_along_axis(q, order[:, None], axis=2) if isinstance(q, np.ndarray) else q.in_order(order)


def of_row(q: Matrix, row: Ints) -> Floats:
    """Every column's value in each group's given row."""
    if not isinstance(q, np.ndarray):
        return q.matvec(floats(np.arange(q.shape[2]) == row[:, None]))
    return q[np.arange(len(row)), :, row]


def norm(a: Floats) -> Floats:
    length = np.sqrt(dot(a, a))
    # Squares overflow or vanish at extreme scales, where hypot is slow but safe.
    if (extreme := (length < 1e-140) | (length > 1e140)).any():
        length[extreme] = np.hypot.reduce(a[extreme], axis=-1, initial=0.0)
    return length


def hypot(a: Floats, b: Floats) -> Floats:
    """NumPy's own is a little more exact, and several times as slow."""
    length = np.sqrt(a * a + b * b)
    if (extreme := (length < 1e-140) | (length > 1e140)).any():
        length[extreme] = np.hypot(a[extreme], b[extreme])
    return length


def mean(a: Floats, weight: Floats, total_weight: Floats) -> Floats:
    return dot(a, weight) / total_weight


def at(a: NDArray[Value], row: Ints) -> NDArray[Value]:
    """Each group's value in the row given for it."""
    return a[np.arange(len(a)), row]


def largest(a: Floats) -> Ints:
    """Each group's first row of the largest size. Rounding does not decide between equals."""
    tied = a >= a.max(axis=1, keepdims=True) * (1 - 1e-11)
    if a.shape[1] > SHORT:
        return np.asarray(tied.argmax(axis=1))
    # The rows are counted down, so that the first has the highest count.
    counts = tied * np.arange(a.shape[1], 0, -1, dtype=np.uint8)
    rows: Ints = (a.shape[1] - counts.max(axis=1)).astype(np.intp) % a.shape[1]
    return rows


def count_distinct(a: np.ndarray) -> Floats:
    """In each group."""
    if a.shape[1] > SHORT:
        ordered = np.sort(a, axis=1)
        return floats((ordered[:, 1:] != ordered[:, :-1]).sum(axis=1, dtype=np.uint32)) + 1
    new = np.ones_like(a, bool)
    for gap in range(1, a.shape[1]):
        new[:, gap:] &= a[:, gap:] != a[:, :-gap]
    return floats(new.sum(axis=1, dtype=np.uint8))


def steps(a: Floats, present: Floats) -> Floats:
    """From each row to the next; zero in the padding."""
    difference = a[..., 1:] - a[..., :-1]
    difference *= present[..., 1:]
    return difference


def defined(where: Flags, a: Floats) -> Floats:
    return np.where(where, a, np.nan)


def inverse_or_zero(a: Floats, where: Flags) -> Floats:
    return np.where(where, 1 / a, 0.0)


def stable_order(labels: np.ndarray) -> Ints:
    """A stable argsort of whole numbers from 0 to 2³² - 1."""
    if labels.max(initial=0) < 2**8:
        return np.argsort(labels.astype(np.uint8), kind="stable")
    # With each one's place in its low half, a plain sort is stable, and several times as quick as argsort.
    packed = np.sort(labels.astype(np.uint64) << 32 | np.arange(len(labels), dtype=np.uint64))
    return (packed & 0xFFFFFFFF).astype(np.intp)

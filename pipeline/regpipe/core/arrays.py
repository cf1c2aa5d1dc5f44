"""Array types, and the few operations that work along each group's rows.

NumPy pays for each run of numbers that it starts on. So where a group has only a few numbers, arrays keep the
groups side by side in memory, and sums loop over the short axis. Shapes and meanings are the same either way.
"""

import pickle
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Holder = TypeVar("Holder")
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


def in_one_piece(holder: Holder) -> Holder:
    """A copy whose arrays share one allocation. The kernel serves that far faster, in large pages."""
    arrays: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(holder, protocol=5, buffer_callback=arrays.append)
    ends = np.cumsum([0, *(-(-each.raw().nbytes // 64) * 64 for each in arrays)])
    piece = np.empty(ends[-1], np.uint8)
    places = [piece[start : start + each.raw().nbytes] for start, each in zip(ends, arrays, strict=False)]
    for place, each in zip(places, arrays, strict=True):
        place[:] = np.frombuffer(each.raw(), np.uint8)
    copy: Holder = pickle.loads(outline, buffers=places)
    return copy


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


def defined(where: Flags, a: Floats) -> Floats:
    return np.where(where, a, np.nan)


def inverse_or_zero(a: Floats, where: Flags) -> Floats:
    return np.where(where, 1 / a, 0.0)


def stable_order(labels: np.ndarray) -> Ints:
    """A stable argsort of whole numbers from 0 to 2³² - 1."""
    # With each one's place in its low half, a plain sort is stable, and several times as quick as argsort.
    packed = np.sort(labels.astype(np.uint64) << 32 | np.arange(len(labels), dtype=np.uint64))
    return (packed & 0xFFFFFFFF).astype(np.intp)

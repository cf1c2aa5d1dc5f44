"""Array types, and the few operations that work along each group's rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def dot(a: Floats, b: Floats) -> Floats:
    product: Floats = np.vecdot(a, b)
    return product


def norm(a: Floats) -> Floats:
    length = np.sqrt(dot(a, a))
    # Squares overflow or vanish at extreme scales, where hypot is slow but safe.
    if (extreme := (length < 1e-140) | (length > 1e140)).any():
        length[extreme] = np.hypot.reduce(a[extreme], axis=-1, initial=0.0)
    return length


def mean(a: Floats, weight: Floats, total_weight: Floats) -> Floats:
    return dot(a, weight) / total_weight


def at(a: Floats, row: Ints) -> Floats:
    """Each group's value in the row given for it."""
    return a[np.arange(len(a)), row]


def defined(where: Flags, a: Floats) -> Floats:
    return np.where(where, a, np.nan)


def inverse_or_zero(a: Floats, where: Flags) -> Floats:
    return np.where(where, 1 / a, 0.0)

"""`scale()` and `poly()`: constants learned from each group's usable rows, and applied to any row."""

import numpy as np

from regpipe.core.arrays import Floats, Ints
from regpipe.core.double import Double
from regpipe.core.qr import ALIAS_TOLERANCE


def scale_constants(x: Floats, group: Ints, groups: int, centred: bool, scaled: bool) -> Floats:
    centre, length, n = _centre_and_length(x, group, groups, centred)
    return np.column_stack([centre, length / np.sqrt(np.maximum(n - 1, 1)) if scaled else np.ones(groups)])


def standardized(x: Double, constants: Floats, group: Ints) -> Floats:
    centre, spread = constants[:, 0][group], constants[:, 1][group]
    return _normalized(x.less(centre), spread, ALIAS_TOLERANCE * np.abs(centre))


def poly_constants(x: Double, group: Ints, groups: int, degree: int) -> Floats:
    """The first power's centre and length, then α, β and a length for each step of the recurrence."""
    centre, length, n = _centre_and_length(x.high, group, groups, centred=True)
    constants = np.column_stack([centre, length])
    u = standardized(x, constants, group)
    before, last, before_squared = np.ones_like(u), u, n
    for _ in range(degree - 1):
        alpha = _sums(u * last * last, group, groups)
        beta = _sums(u * last * before, group, groups) / before_squared
        raw = (u - alpha[group]) * last - beta[group] * before
        length = np.sqrt(_sums(raw * raw, group, groups))
        length[length < ALIAS_TOLERANCE] = 0
        constants = np.column_stack([constants, alpha, beta, length])
        before, last, before_squared = last, _normalized(raw, length[group], ALIAS_TOLERANCE), np.ones(groups)
    return constants


def plain_power_constants(centre_and_length: Floats, degree: int) -> Floats:
    """With these, `orthogonal_powers` gives the plain powers of the standardized x."""
    return np.column_stack([centre_and_length, np.tile([0.0, 0, 1], (len(centre_and_length), degree - 1))])


def orthogonal_powers(x: Double, constants: Floats, group: Ints) -> list[Floats]:
    u = standardized(x, constants, group)
    powers = [np.ones_like(u), u]
    for step in range(2, constants.shape[1], 3):
        alpha, beta, length = (constants[:, step + each][group] for each in range(3))
        powers.append(_normalized((u - alpha) * powers[-1] - beta * powers[-2], length, ALIAS_TOLERANCE))
    return powers[1:]


def _sums(x: Floats, group: Ints, groups: int) -> Floats:
    return np.bincount(group, x, groups).astype(float)


def _centre_and_length(x: Floats, group: Ints, groups: int, centred: bool) -> tuple[Floats, Floats, Floats]:
    n = np.maximum(np.bincount(group, minlength=groups), 1.0)
    centre = np.zeros(groups)
    for _ in range(2 if centred else 0):
        centre += _sums(x - centre[group], group, groups) / n
    deviation = np.abs(x - centre[group])
    # Squared in units of their own sum, deviations neither overflow nor vanish.
    unit = np.maximum(_sums(deviation, group, groups), np.finfo(float).tiny)
    length = unit * np.sqrt(_sums((deviation / unit[group]) ** 2, group, groups))
    length[length <= ALIAS_TOLERANCE * np.abs(centre)] = 0
    return centre, length, n


def _normalized(x: Floats, length: Floats, noise: Floats | float) -> Floats:
    """Where the data left nothing but noise, its own rows give zero, which aliases the term."""
    return np.where(length > 0, x / length, np.where(np.abs(x) <= noise, 0, x))

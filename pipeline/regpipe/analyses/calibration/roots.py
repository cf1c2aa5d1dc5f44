"""Solves many equations at once. A function takes x, and the numbers of the equations that are still open."""

from collections.abc import Callable

import numpy as np

from regpipe.core.arrays import EPSILON, Flags, Floats, Ints

Equations = Callable[[Floats, Ints], Floats]
MOST_STEPS, DIGITS = 200, 52


def root_between(g: Equations, a: Floats, b: Floats, at_a: Floats, at_b: Floats, noise: Floats) -> Floats:
    """Where g, which changes sign from a to b, is within `noise` of zero (Anderson and Björck, 1973)."""
    root, which = np.full(len(a), np.nan), np.arange(len(a))
    for _ in range(MOST_STEPS):
        root[which] = x = b - at_b * (b - a) / (at_b - at_a)
        at_x = g(x, which)
        shrink = 1 - at_x / at_b
        crossed = shrink > 1
        a = np.where(crossed, b, a)
        at_a = np.where(crossed, at_b, at_a * np.where(shrink > 0, shrink, 0.5))
        b, at_b = x, at_x
        going = np.flatnonzero((np.abs(at_x) > noise) & (np.abs(b - a) > 4 * EPSILON * np.abs(b)))
        if not going.size:
            break
        if going.size < which.size:
            which = which[going]
            a, b, at_a, at_b, noise = (each[going] for each in (a, b, at_a, at_b, noise))
    return root


def first_root(g: Equations, start: Floats, step: Floats, end: Floats) -> Floats:
    """Walks from `start`, where g is below zero, towards `end` in steps that double. NaN if g stays below."""
    which = np.arange(len(start))
    near, at_near = start.copy(), g(start, which)
    far, at_far, noise = np.full(len(start), np.nan), np.full(len(start), np.nan), -1e-13 * at_near
    for doubling in range(DIGITS):
        stride = np.minimum(np.abs(step[which]) * 2.0**doubling, np.abs(end[which] - near[which]) / 2)
        x = near[which] + np.copysign(stride, step[which])
        at_x = g(x, which)
        below, crossed = at_x < 0, at_x >= 0
        far[which[crossed]], at_far[which[crossed]] = x[crossed], at_x[crossed]
        which = which[below]
        near[which], at_near[which] = x[below], at_x[below]
        if not which.size:
            break
    return np.where(step == 0, start, root_between(g, near, far, at_near, at_far, noise))


def edge(holds: Callable[[Floats], Flags], inside: Floats, outside: Floats) -> Floats:
    """The last x from `inside` to `outside` at which something holds."""
    for _ in range(DIGITS if len(inside) else 0):
        good = holds(middle := (inside + outside) / 2)
        inside, outside = np.where(good, middle, inside), np.where(good, outside, middle)
    return inside

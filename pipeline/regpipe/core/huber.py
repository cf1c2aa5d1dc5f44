"""Huber's M-estimate, as `MASS::rlm` makes it, put as a least-squares problem.

Rows are reweighted until the fit stands still. Least squares on Huber's pseudo-values (the fit, plus each
residual clipped and rescaled) then gives the same coefficients, and exactly the errors of `summary.rlm`.
"""

from dataclasses import dataclass, replace

import numpy as np

from regpipe.core.arrays import EPSILON, Flags, Floats, Ints, at, dot, floats, matvec, norm, vecmat
from regpipe.core.problem import Problem
from regpipe.core.solve import Solution

CLIP = 1.345  # in scales
NORMAL_MAD = 0.6745
TOLERANCE = 1e-10  # of a step's root mean square, in scales
NEAR = 1e-3  # likewise
MAX_STEPS, FRESH_EVERY = 1_000, 16
RIDGE = 1e-14  # keeps every step solvable, and does not move the place where steps end


@dataclass(frozen=True, eq=False, repr=False)
class Huber:
    pseudo: Problem
    residual: Floats  # weighted by the problem's own weights, if it has any
    weight: Floats
    scale: Floats
    converged: Flags
    collapsed: Flags  # over half of the rows lie on the fit and some do not, which leaves no scale


@dataclass
class _Moving:
    """The groups that are still being reweighted."""

    group: Ints
    q: Floats
    y: Floats
    padding: Floats  # infinite there, and else 0
    n: Floats
    grain: Floats
    unused: Floats  # 1 for an aliased column
    effects: Floats
    last_step: Floats
    inverse: Floats  # of the weighted Q'Q
    near: Flags  # its last step was small

    def only(self, groups: Flags) -> "_Moving":
        return _Moving(**{name: each[groups] for name, each in vars(self).items()})

    def invert(self, groups: Flags, weight: Floats) -> None:
        q, diagonal = self.q[groups], np.arange(self.q.shape[1])
        gram = np.multiply(q, weight[groups, None], order="C") @ q.mT
        gram[:, diagonal, diagonal] += self.unused[groups] + RIDGE
        self.inverse[groups] = np.linalg.inv(gram)

    def state(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The residuals, their weights, their scale, and the scale that rounding alone could give."""
        residual = self.y - vecmat(self.effects, self.q)
        size = np.abs(residual)
        scale = _median(size, self.padding, self.n) / NORMAL_MAD
        rounding = 64 * EPSILON * (self.grain + norm(self.effects) / np.sqrt(self.n))
        limit = CLIP * np.maximum(scale, rounding)[:, None]
        return residual, np.divide(limit, np.maximum(size, limit, out=size), out=size), scale, rounding


def huber(start: Solution) -> Huber:
    problem, n = start.problem, start.problem.n
    padding = np.where(problem.present > 0, 0, np.inf)
    # Unlike the mean, the median stays near the data however wild one row is.
    centre = _median(problem.y, padding, n) * problem.intercept
    y = (problem.y - centre[:, None]) * problem.root_weight
    least = np.abs(y).min(axis=1, where=y != 0, initial=np.inf)
    grain = np.abs(centre) * np.sqrt(problem.total_weight / n) + np.where(np.isinf(least), 1, least)
    q = np.ascontiguousarray(start.qr.q)
    effects, unused = matvec(q, y), floats(~start.qr.kept)
    exact, inverse = start.residual_length == 0, np.zeros((*effects.shape, q.shape[1]))
    every = _Moving(np.arange(len(n)), q, y, padding, n, grain, unused, effects, 0 * effects, inverse, exact)
    every.effects, converged = _reweighted(every, exact)

    residual, weight, scale, rounding = every.state()
    residual[exact], weight[exact] = 0, 1
    collapsed = (scale <= rounding) & ~exact
    inside = dot(floats(weight == 1), problem.present) / n
    # Huber's correction, in which the variance of "is inside" has n − 1 as its divisor.
    stretch = (1 + start.rank * (1 - inside) / (inside * (n - 1))) / inside
    pseudo = vecmat(every.effects, q) + residual * weight * np.where(exact, 0, stretch)[:, None]
    pseudo = centre[:, None] + pseudo / (problem.root_weight + (1 - problem.present))
    pseudo = np.where(exact[:, None], problem.y, pseudo)
    scale[exact | collapsed] = 0
    return Huber(replace(problem, y=pseudo), residual, weight, scale, converged, collapsed)


def _reweighted(moving: _Moving, done: Flags) -> tuple[Floats, Flags]:
    """Each group stops at its own last step, so its result does not depend on the others."""
    effects, done = moving.effects.copy(), done.copy()
    moving = replace(moving, effects=effects.copy())
    for count in range(MAX_STEPS):
        going = ~done[group := moving.group]
        if not going.any():
            break
        if going.mean() < 0.75:
            moving, group, going = moving.only(going), group[going], going[going]
        residual, weight, scale, rounding = moving.state()
        # Small steps hardly change the weights, and the place where steps end does not depend on this matrix.
        moving.invert(~moving.near | (count % FRESH_EVERY == 0), weight)
        step = matvec(moving.inverse, matvec(moving.q, weight * residual))
        step[scale <= rounding] = 0
        size, unit = norm(step), scale * np.sqrt(moving.n)
        moving.near = size < NEAR * unit
        leap = _leap(step, moving.last_step, moving.near)
        moving.effects += step * leap[:, None]
        moving.last_step = step * (leap == 1)[:, None]
        effects[group[going]] = moving.effects[going]
        # A scale that is still shrinking towards zero takes steps of its own size, and so goes on.
        allowed = np.minimum(TOLERANCE * scale + rounding / 16, 1e-3 * scale) * np.sqrt(moving.n)
        done[group] |= size <= allowed
    return effects, done


def _leap(step: Floats, last: Floats, near: Flags) -> Floats:
    """Near the end, steps keep one direction and shrink at one rate, so their sum is known (Aitken)."""
    along = dot(step, last)
    rate = along / dot(last, last)
    return np.where(near & (along > 0.99 * norm(step) * norm(last)) & (rate < 0.9), 1 / (1 - rate), 1)


def _median(values: Floats, padding: Floats, n: Floats) -> Floats:
    ordered, count = values + padding, n.astype(np.intp)
    ordered.sort(axis=1)
    median: Floats = (at(ordered, (count - 1) // 2) + at(ordered, count // 2)) / 2
    return median

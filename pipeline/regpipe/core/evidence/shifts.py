"""A change in time: a step or a stretch that ends, perhaps with a new slope. Rows are in time order.

Each is a further column that is zero outside some rows. What it explains follows from running sums, so
all places are tried at the cost of a few passes.
"""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Flags, Floats, Ints, at, dot, floats, matmul, matvec, vecmat
from regpipe.core.distributions import t_two_sided
from regpipe.core.evidence.explanation import Explanation, Scatter, correlation, solved
from regpipe.core.evidence.outliers import without_stretch
from regpipe.core.evidence.running import RunningSums, running

SHORTEST = 3  # rows; `_jump` takes the medians of as many
SURE_JUMP = 0.01
WORTH_A_SEARCH = 3  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Jump:
    """The largest step from one row to the next that lasts.

    A trend absorbs most of a step, and a wandering series hides the rest, but neither is abrupt.
    """

    place: Ints
    height: Floats
    noise: Floats  # the scatter of all the other steps
    p_value: Floats


def shifts(
    scatter: Scatter, trend: Floats, later: Flags, worst: Ints, in_runs: Flags
) -> tuple[Explanation, Jump]:
    """`trend` is the direction of the fitted values. `later` marks the rows later than the one before."""
    n, place = scatter.n.astype(np.intp), np.arange(later.shape[1] + 1)
    allowed = np.pad(later, ((0, 0), (0, 1))) & (place >= SHORTEST) & (place <= n[:, None] - SHORTEST)
    level, jump = RunningSums.of(scatter, scatter.root_weight), _jump(scatter, allowed)
    start = _other_end(level, n, allowed)
    found = _explanation(scatter, start, n, allowed, [scatter.root_weight], tries=scatter.n)

    turning = np.abs(running(scatter.residual, trend)).max(axis=1) * np.sqrt(scatter.n) * 2
    stepping = np.sqrt((1 / found.left - 1) * scatter.df)
    suspect = np.flatnonzero((in_runs | (np.fmax(turning, stepping) > WORTH_A_SEARCH)) & allowed.any(axis=1))
    if suspect.size:
        few, level, places = scatter[suspect], level[suspect], allowed[suspect]
        for guess in (start[suspect], worst[suspect]):
            ends = _stretch(level, guess, places)
            found.improve(suspect, _explanation(few, *ends, places, [few.root_weight], few.n**2))
        columns, slope = [few.root_weight, trend[suspect]], RunningSums.of(few, trend[suspect])
        turn = _turning_point(few, level, slope, trend[suspect], places)
        found.improve(suspect, _explanation(few, turn, n[suspect], places, columns, few.n))
        found.improve(suspect, _explanation(few, *_stretch(slope, turn, places), places, columns, few.n**2))

    # Where a series also wanders, the scans follow that, and a sure jump is the better guide.
    elsewhere = (jump.place != found.place) & (jump.place != found.end + 1)
    if (led := np.flatnonzero(elsewhere & (jump.p_value < SURE_JUMP))).size:
        few = scatter[led]
        step = _explanation(few, jump.place[led], n[led], allowed[led], [few.root_weight], few.n)
        found.log_p[led[np.isfinite(step.left)]] = np.inf
        found.improve(led, step)

    # One further slope stands for a change in any of several, so only the other rows tell what held before.
    if (turned := np.flatnonzero(found.terms == 2)).size:
        stretch = found.place[turned], found.end[turned]
        found.change[turned] = without_stretch(scatter[turned], *stretch)
    return found, jump


def _jump(scatter: Scatter, allowed: Flags) -> Jump:
    residual, present = scatter.residual, scatter.present[:, 1:]
    a, b, c = residual[:, :-2], residual[:, 1:-1], residual[:, 2:]
    medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    steps = np.diff(residual, axis=1)
    lasting, sudden = medians[:, 3:] - medians[:, :-3], steps[:, 2:-2]
    best = _best(np.minimum(np.abs(lasting), np.abs(sudden)) * (lasting * sudden > 0), allowed[:, 3:-3])
    others = present * (np.arange(steps.shape[1]) != best[:, None] + 2)
    drift = dot(steps, others) / (scatter.n - 2)
    rest = (steps - drift[:, None]) * others
    noise = np.sqrt(np.maximum(dot(rest, rest) / (scatter.df - 1), 2 * scatter.least))
    sudden, lasting = at(sudden, best) - drift, at(lasting, best) - 3 * drift
    height = np.minimum(np.abs(sudden), np.abs(lasting)) * (sudden * lasting > 0) * at(allowed, best + 3)
    return Jump(
        best + 3, height, noise, np.minimum(scatter.n * t_two_sided(height / noise, scatter.df - 1), 1)
    )


def _other_end(level: RunningSums, end: Ints, allowed: Flags) -> Ints:
    sums = level.since(end)
    long_enough = np.abs(np.arange(allowed.shape[1]) - end[:, None]) >= SHORTEST
    return _best(sums.residual**2 / sums.free(), allowed & long_enough)


def _stretch(sums: RunningSums, guess: Ints, allowed: Flags) -> tuple[Ints, Ints]:
    """Moves each end in turn to its best place."""
    other = _other_end(sums, _other_end(sums, guess, allowed), allowed)
    one = _other_end(sums, other, allowed)
    return np.minimum(one, other), np.maximum(one, other)


def _turning_point(
    scatter: Scatter, level: RunningSums, slope: RunningSums, trend: Floats, allowed: Flags
) -> Ints:
    n = scatter.n.astype(np.intp)
    level, slope, both = level.since(n), slope.since(n), running(trend, scatter.root_weight)
    shared, free = at(both, n)[:, None] - both - level.shared(slope), level.free()
    beyond = (slope.residual - shared / free * level.residual) ** 2
    own = slope.free() - shared**2 / free
    return _best(level.residual**2 / free + beyond / own, allowed & (own > -1e-9 * slope.itself))


def _explanation(
    scatter: Scatter, start: Ints, stop: Ints, allowed: Flags, columns: list[Floats], tries: Floats
) -> Explanation:
    place = np.arange(scatter.present.shape[1])
    inside = (place >= start[:, None]) & (place < stop[:, None])
    added = np.stack([column * inside for column in columns], axis=1)
    added /= np.sqrt(dot(added, added)).clip(1e-300)[..., None]
    along = np.stack([matvec(scatter.q, each) for each in added.swapaxes(0, 1)], axis=1)
    coefficients = solved(matmul(added, added.mT) - matmul(along, along.mT), matvec(added, scatter.residual))
    change, offset = -vecmat(coefficients, along), vecmat(coefficients, added)
    residual = scatter.residual - offset - vecmat(change, scatter.q)
    left = np.where(at(allowed, start) & (stop - start >= SHORTEST), dot(residual, residual), np.nan)
    # Rows that follow one another in runs are worth fewer, and wander in ways that look like steps.
    runs = correlation(residual, scatter.present).clip(0, 0.99)
    worth = np.nan_to_num((1 - runs) / (1 + runs), nan=1)
    log_p = scatter.log_p(left / (left + (1 - left) * worth), len(columns), np.log(tries))
    weight = scatter.root_weight * inside
    amount = dot(offset, weight) / dot(weight, weight)
    terms = np.full(len(left), float(len(columns)))
    return Explanation(left, terms, log_p, floats(start), floats(stop - 1), amount, change)


def _best(gain: Floats, allowed: Flags) -> Ints:
    best: Ints = np.where(allowed & np.isfinite(gain), gain, -1).argmax(axis=1)
    return best

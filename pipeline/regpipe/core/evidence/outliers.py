"""The rows that lie far from the fit of the others."""

import numpy as np
from scipy import special

from regpipe.core.arrays import Flags, Floats, Ints, at, dot, floats, gram, matvec, of_row
from regpipe.core.evidence.explanation import RIDGE, Explanation, Scatter
from regpipe.core.influence import Influence

HIGH_LEVERAGE = 0.5 - 1e-9  # a level of two rows has exactly a half, which rounding must not decide
KEPT = 0.75  # of the rows, in the trimmed fit
TRIMMED_QUANTILE = 1.15  # where that share of a normal scatter ends, in standard deviations
FAR = 4.5  # times the scatter of the trimmed fit
SKEWED, HEAVY = 0.9, 4.5  # a skewness and a kurtosis that call for the trimmed fit


def outliers(scatter: Scatter, rows: Influence) -> Explanation:
    """The worst row alone, or a set of rows where that is the surer explanation."""
    worst = rows.worst_row
    hat = at(rows.hat, worst)
    miss = at(scatter.residual, worst) / (1 - hat)
    left = 1 / (1 + rows.worst_t**2 / (scatter.df - 1))
    # A row of high leverage is marked out beforehand, so it is not the worst of many tries.
    log_p = scatter.log_p(left, 1, np.log(np.where(hat >= HIGH_LEVERAGE, 2, scatter.n)))
    change = -of_row(scatter.q, worst) * miss[:, None]
    found = Explanation(left, np.ones(len(worst)), log_p, floats(worst), floats(worst), miss, change)

    square = scatter.residual**2
    skewed = np.abs(dot(square, scatter.residual)) * np.sqrt(scatter.n) > SKEWED
    heavy = dot(square, square) * scatter.n > HEAVY
    if (suspect := np.flatnonzero((skewed | heavy) & (scatter.df >= 5))).size:
        found.improve(suspect, _as_a_set(scatter[suspect], rows.hat[suspect]))
    return found


def _as_a_set(scatter: Scatter, hat: Floats) -> Explanation:
    """Outliers hide one another by pulling the fit and inflating sigma, but not from a trimmed fit."""
    present, residual = scatter.present > 0, scatter.residual
    count = (scatter.n - np.floor((1 - KEPT) * scatter.df)).astype(np.intp)
    middle = _smallest(residual, present, (scatter.n // 2 + 1).astype(np.intp))
    distance = np.abs(residual - middle) / (1 - hat).clip(1e-3)
    for _ in range(3):
        kept = present & (distance <= _smallest(distance, present, count))
        _, residual = scatter.refit(floats(kept), residual)
        distance = np.abs(residual)
    # The fit spends its coefficients on the kept rows, so their misses understate the scatter.
    usual = _smallest(distance, present, count) / TRIMMED_QUANTILE * (scatter.n / scatter.df)[:, None]
    far = present & (distance > FAR * np.maximum(usual, np.sqrt(scatter.least)[:, None]))
    return _without(scatter, far, residual)


def _without(scatter: Scatter, aside: Flags, residual: Floats) -> Explanation:
    """Setting these rows aside. `residual` may be that of any fit; the nearer, the more digits are kept."""
    kept = scatter.present * ~aside
    _, residual = scatter.refit(kept, residual)
    left, count = dot(residual * kept, residual), dot(floats(aside), scatter.present)
    sets = -np.log(scatter.n + 1) - special.betaln(scatter.n - count + 1, count + 1)
    log_p = np.where(count > 0, scatter.log_p(left, count, sets), 0)
    worst = np.abs(residual * aside).argmax(axis=1)
    change = -matvec(scatter.q, residual)
    return Explanation(left, count, log_p, floats(worst), floats(worst), at(residual, worst), change)


def without_stretch(scatter: Scatter, first: Floats, last: Floats) -> Floats:
    """The change to the fit, along `q`; NaN where the other rows do not settle every coefficient."""
    place = np.arange(scatter.present.shape[1])
    kept = scatter.present * ((place < first[:, None]) | (place > last[:, None]))
    lost = gram(scatter.q, scatter.present - kept)
    settled = np.linalg.eigvalsh(np.nan_to_num(lost))[:, -1:] < 1 - 1e4 * RIDGE
    return np.where(settled, scatter.refit(kept, scatter.residual)[0], np.nan)


def _smallest(values: Floats, present: Flags, rank: Ints) -> Floats:
    return at(np.sort(np.where(present, values, np.inf), axis=1), rank - 1)[:, None]

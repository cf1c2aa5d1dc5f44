"""Each row's leverage and influence, as R's `lm.influence`, `cooks.distance` and `rstandard`."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, Ints, at, defined, dot, largest, of_row, vecmat
from regpipe.core.solve import Solution

# Nearer to 1 than this, 1 − hat has no correct digits: the fit passes through the row, whatever its value.
LEVERAGE_MARGIN = 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    hat: Floats
    sigma: Floats  # without the row
    cooksd: Floats
    std_resid: Floats
    worst_row: Ints  # has the largest studentized residual...
    worst_t: Floats  # ...which is this


def influence(fit: Solution) -> Influence:
    hat = fit.qr.hat()
    free = 1 - hat
    forced = free < LEVERAGE_MARGIN
    hat[forced], free[forced] = 1, np.inf
    df = fit.df_residual

    scaled = np.sqrt(free)
    np.divide(fit.unit_residual, scaled, out=scaled)
    share = scaled * scaled  # of the residual sum of squares, that goes with the row
    left = 1 - share
    worst = largest(share)
    if (dominant := np.flatnonzero(at(left, worst) < 1e-4)).size:
        left[dominant, worst[dominant]] = _left_without(fit, dominant, worst[dominant], free)
    left[fit.residual_length == 0] = 0
    worst_t = defined(df > 1, at(scaled, worst) * np.sqrt((df - 1) / at(left, worst)))
    sigma = np.sqrt(left, out=left)
    sigma *= defined(df > 1, fit.residual_length / np.sqrt(df - 1))[:, None]

    scaled[forced] = np.nan
    std_resid = np.multiply(scaled, np.sqrt(df)[:, None], out=scaled)
    cooksd = np.square(std_resid, out=share)
    cooksd *= hat
    cooksd /= np.multiply(free, fit.rank[:, None], out=free)
    return Influence(hat, sigma, cooksd, std_resid, worst, worst_t)


def _left_without(fit: Solution, groups: Ints, row: Ints, free: Floats) -> Floats:
    """Adds up the other rows' new residuals, because 1 − share cancels to nothing for a wild outlier."""
    q, residual = fit.qr.span[groups], fit.unit_residual[groups]
    residual += vecmat(of_row(q, row), q) * (at(residual, row) / free[groups, row])[:, None]
    residual[np.arange(len(groups)), row] = 0
    return dot(residual, residual)

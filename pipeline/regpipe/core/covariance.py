"""Classical and sandwich covariances.

Each is R⁻¹ M R⁻ᵀ, where the "meat" M is the covariance of the effects Q'y. It is kept in units of the
residual sum of squares.
"""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, Ints, defined, dot, floats, matmul, norm, vecmat
from regpipe.core.solve import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Covariance:
    meat: Floats | None  # None for classical errors, where it is the identity over the residual df
    residual_length: Floats
    df_residual: Floats
    df: Floats  # for t and F

    def standard_error(self, along_q: Floats) -> Floats:
        """Of each linear combination of the effects in `along_q`: (groups, combinations, columns)."""
        length = norm(along_q)
        if self.meat is None:
            share = defined(self.df_residual > 0, 1 / self.df_residual)[:, None]
        else:
            unit = along_q / np.where(length > 0, length, 1)[..., None]
            share = dot(matmul(unit, self.meat), unit)
            # A direction that no residual bears on has an unknown variance, not a tiny one.
            known = (share * self.df_residual[:, None] > 1e-13) | (length == 0)
            exact = (self.residual_length == 0) & (self.df > 0)
            share = np.where(exact[:, None], 0, defined(known & (self.df > 0)[:, None], share))
        return length * np.sqrt(share) * self.residual_length[:, None]


def covariance(fit: Solution, hat: Floats, kind: str, clusters: Ints | None, lags: int | None) -> Covariance:
    n, df = fit.problem.n, fit.df_residual
    if kind == "classical":
        return Covariance(None, fit.residual_length, df, df)
    residual = fit.unit_residual
    if kind in ("HC2", "HC3"):
        residual = residual / defined(hat < 1, np.sqrt(1 - hat) if kind == "HC2" else 1 - hat)
    scores = np.multiply(fit.qr.q, residual[:, None], order="C")
    if clusters is not None:
        sums, count = _cluster_sums(scores, clusters)
        meat = sums @ sums.mT * (count / (count - 1) * (n - 1) / df)[:, None, None]
        return Covariance(meat, fit.residual_length, df, np.where(df > 0, count - 1, 0))
    meat = scores @ scores.mT
    if kind == "newey-west":
        meat += _lagged(scores, automatic_lags(fit) if lags is None else np.full(len(n), float(lags)))
    if kind in ("HC1", "newey-west"):
        meat *= (n / df)[:, None, None]
    return Covariance(meat, fit.residual_length, df, df)


def _cluster_sums(scores: Floats, clusters: Ints) -> tuple[Floats, Floats]:
    """The scores summed by cluster, in an array of the same shape, and each group's number of clusters."""
    groups, _, rows = scores.shape
    order = np.argsort(clusters, axis=1)
    ordered = np.take_along_axis(clusters, order, axis=1)
    numbered = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0, axis=1)
    slot = np.empty(numbered.shape, np.intp)
    np.put_along_axis(slot, order, numbered + rows * np.arange(groups)[:, None], axis=1)
    sums = [np.bincount(slot.ravel(), column.ravel(), slot.size) for column in scores.swapaxes(0, 1)]
    stacked = np.stack([each.reshape(groups, rows) for each in sums], axis=1, dtype=float)
    return stacked, floats(numbered[:, -1] + 1)


def _lagged(scores: Floats, lags: Floats) -> Floats:
    """The autocovariances of the scores, under Bartlett's weights."""
    total = np.zeros((len(scores), scores.shape[1], scores.shape[1]))
    for lag in range(1, min(int(lags.max()) + 1, scores.shape[2])):
        weight = np.maximum(1 - lag / (lags + 1), 0)
        total += weight[:, None, None] * (scores[..., lag:] @ scores[..., :-lag].mT)
    return total + total.mT


def automatic_lags(fit: Solution) -> Floats:
    """Newey and West's (1994) choice, as sandwich makes it when no lag is given."""
    problem = fit.problem
    counted = floats(fit.qr.kept)
    if problem.intercept:
        counted[fit.rank > 1, 0] = 0
    series = vecmat(counted, problem.x.stacked().high) * problem.root_weight * fit.unit_residual
    series /= norm(series)[:, None]
    reach = np.floor(4 * (problem.n / 100) ** (2 / 9))
    s0, s1 = np.ones(len(series)), np.zeros(len(series))
    for lag in range(1, min(int(reach.max()) + 1, series.shape[1])):
        both_ways = 2 * dot(series[:, lag:], series[:, :-lag]) * (lag <= reach)
        s0 += both_ways
        s1 += lag * both_ways
    lags = np.floor(1.1447 * np.cbrt((s1 / s0) ** 2 * problem.n))
    return np.where(np.isfinite(lags), lags, 0.0)

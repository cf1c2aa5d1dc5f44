"""Do the groups share their slopes, and then their intercepts? Without a column for each group.

A group's R factor stands in for its rows in any regression that gives the group its own intercept.
Stacked, the factors give the fit with common slopes; one more row for each group's means gives the fit
with a common intercept too. What each stack leaves unexplained is the test's sum of squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, dot, norm
from regpipe.core.distributions import f_upper
from regpipe.core.problem import Problem
from regpipe.core.qr import decompose, project_out


@dataclass(frozen=True)
class Pool:
    """All that the tests need of some groups. Columns are the predictors and then the response."""

    within: Floats  # the stacked R factors, reduced to a triangle
    means: Floats  # (groups, columns)
    weights: Floats  # (groups,)
    rows: int
    separate_rank: int  # with every group on its own
    separate_rss: float


@dataclass(frozen=True)
class Test:
    hypothesis: str
    df: int
    df_residual: int
    statistic: float
    p_value: float


def pool(problem: Problem) -> Pool:
    """`problem` has an intercept, and the same columns in every block."""
    qr, _ = problem.decomposed()
    residual = problem.centred_y()
    effects = project_out(qr.q, residual)
    factors = np.concatenate([qr.q @ problem.centred_x().mT, effects[..., None]], axis=2)[:, 1:, 1:]
    return Pool(
        _triangle(factors.reshape(-1, factors.shape[2])),
        np.column_stack([problem.centre[:, 1:], problem.y_centre]),
        problem.total_weight,
        int(problem.n.sum()),
        int(qr.kept.sum()),
        float(dot(residual, residual).sum()),
    )


def merged(pools: Sequence[Pool]) -> Pool:
    return Pool(
        _triangle(np.concatenate([each.within for each in pools])),
        np.concatenate([each.means for each in pools]),
        np.concatenate([each.weights for each in pools]),
        sum(each.rows for each in pools),
        sum(each.separate_rank for each in pools),
        sum(each.separate_rss for each in pools),
    )


@np.errstate(all="ignore")
def pooling_tests(groups: Pool, intercept: bool, tolerance: Floats) -> list[Test]:
    root_weight = np.sqrt(groups.weights)[:, None]
    size = norm(np.concatenate([groups.within, groups.means * root_weight]).T)
    slopes_ss, slopes_rank, parallel = _regress(groups.within, size, tolerance[1:, 1:])
    parallel_rank = len(groups.weights) + slopes_rank

    between = groups.means
    for _ in range(2 if intercept else 0):
        between = between - np.average(between, axis=0, weights=groups.weights)
    intercepts_ss, rank, _ = _regress(
        np.concatenate([parallel, between * root_weight]), size, tolerance[1:, 1:]
    )

    def test(hypothesis: str, ss: float, df: int, rss: float, df_residual: int) -> Test:
        testable = df > 0 and df_residual > 0 and np.sqrt(rss) > 1e-15 * size[-1]
        f = np.array([ss / df / (rss / df_residual) if testable else np.nan])
        return Test(hypothesis, df, df_residual, float(f[0]), float(f_upper(f, df, df_residual)[0]))

    separate_rss, separate_rank = groups.separate_rss, groups.separate_rank
    return [
        test("slopes", slopes_ss, separate_rank - parallel_rank, separate_rss, groups.rows - separate_rank),
        test(
            "intercepts",
            intercepts_ss,
            parallel_rank - rank - intercept,
            separate_rss + slopes_ss,
            groups.rows - parallel_rank,
        ),
    ]


def _triangle(table: Floats) -> Floats:
    return np.asarray(np.linalg.qr(table, mode="r"))


def _regress(table: Floats, size: Floats, tolerance: Floats) -> tuple[float, int, Floats]:
    """The last column on the others: the residual sum of squares, the rank, and the table with it fitted."""
    qr = decompose(table.T[None, :-1].copy(), size[None, :-1], tolerance)
    residual = table.T[None, -1].copy()
    project_out(qr.q, residual)
    fitted = np.column_stack([table[:, :-1], table[:, -1] - residual[0]])
    return float(dot(residual, residual)[0]), int(qr.kept.sum()), fitted

"""Do the groups of a set share their slopes, and then their intercepts? For many sets at once.

A group's R factor stands in for its rows in any regression that gives the group its own intercept.
Stacked, the factors give the fit with common slopes; the scatter of the groups' means gives the fit
with a common intercept too. What each stack leaves unexplained is the test's sum of squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, Ints, defined, dot, floats, norm, stable_order
from regpipe.core.blocks import Segments, blocks
from regpipe.core.distributions import f_upper
from regpipe.core.problem import Problem
from regpipe.core.qr import decompose, project_out

TOTALS = ("groups", "rows", "weight", "separate_rank", "separate_rss")


@dataclass(frozen=True, eq=False, repr=False)
class Pools:
    """All that the tests need of each set of groups. Columns are the predictors and then the response."""

    groups: Floats
    rows: Floats
    weight: Floats
    separate_rank: Floats  # with every group on its own
    separate_rss: Floats
    mean: Floats  # (sets, columns)
    within: Floats  # (sets, any, columns): the stacked R factors
    between: Floats  # likewise, of the groups' means around the set's


@dataclass(frozen=True, eq=False, repr=False)
class PoolingTest:
    df: Floats
    df_residual: Floats
    statistic: Floats
    p_value: Floats


def pools(problem: Problem) -> Pools:
    """Each group as a set of its own. `problem` has an intercept, and the same columns in every block."""
    qr, _ = problem.decomposed()
    residual = problem.centred_y()
    effects = project_out(qr.q, residual)
    factors = np.concatenate([qr.q @ problem.centred_x().mT, effects[..., None]], axis=2)[:, 1:, 1:]
    return Pools(
        np.ones(len(residual)),
        problem.n,
        problem.total_weight,
        floats(qr.kept.sum(axis=1)),
        dot(residual, residual),
        np.column_stack([problem.centre[:, 1:], problem.y_centre]),
        factors,
        factors[:, :0],
    )


def stacked(several: Sequence[Pools]) -> Pools:
    return Pools(*map(np.concatenate, zip(*(vars(each).values() for each in several), strict=True)))


def merged(parts: Pools, sets: Ints) -> Pools:
    """Joins the parts that share a number. The numbers run from 0, with none left out."""
    totals = {name: floats(np.bincount(sets, getattr(parts, name))) for name in TOTALS}
    mean, gaps = np.zeros((len(totals["weight"]), parts.mean.shape[1])), parts.mean
    for _ in range(2):  # the second pass removes what rounding left of the mean
        step = (
            np.column_stack([np.bincount(sets, parts.weight * each) for each in gaps.T])
            / totals["weight"][:, None]
        )
        mean, gaps = mean + step, gaps - step[sets]
    between = np.concatenate([parts.between, (gaps * np.sqrt(parts.weight)[:, None])[:, None]], axis=1)
    members = Segments.of(stable_order(sets), np.bincount(sets))
    return Pools(
        **totals, mean=mean, within=_triangles(parts.within, members), between=_triangles(between, members)
    )


@np.errstate(all="ignore")
def pooling_tests(sets: Pools, intercept: bool, tolerance: Floats) -> dict[str, PoolingTest]:
    """Of "slopes" and "intercepts", for sets that `merged` has made."""
    level = (sets.mean * np.sqrt(sets.weight)[:, None])[:, None]
    size = norm(np.concatenate([sets.within, sets.between, level], axis=1).mT)
    slopes_ss, slopes_rank, parallel = _regress(sets.within, size, tolerance[1:, 1:])
    parallel_rank = sets.groups + slopes_rank
    common = np.concatenate([parallel, sets.between, level * (not intercept)], axis=1)
    intercepts_ss, rank, _ = _regress(common, size, tolerance[1:, 1:])

    def test(ss: Floats, df: Floats, rss: Floats, df_residual: Floats) -> PoolingTest:
        testable = (df > 0) & (df_residual > 0) & (np.sqrt(rss) > 1e-15 * size[:, -1])
        f = defined(testable, ss / df / (rss / df_residual))
        return PoolingTest(df, df_residual, f, f_upper(f, df, df_residual))

    rss, own_rank = sets.separate_rss, sets.separate_rank
    return {
        "slopes": test(slopes_ss, own_rank - parallel_rank, rss, sets.rows - own_rank),
        "intercepts": test(
            intercepts_ss, parallel_rank - rank - intercept, rss + slopes_ss, sets.rows - parallel_rank
        ),
    }


def _triangles(tables: Floats, members: Segments) -> Floats:
    """For each set, a square table with the same cross-products as its members' tables stacked."""
    count, columns = len(members.counts), tables.shape[2]
    triangles = np.zeros((count, columns, columns))
    for block in blocks(members, np.arange(count), columns):
        parts, present = block.rows(), block.present()
        stack = (tables[parts] * present[..., None, None]).reshape(len(parts), -1, columns)
        triangles[block.groups, : stack.shape[1]] = np.linalg.qr(stack, mode="r")
    return triangles


def _regress(tables: Floats, size: Floats, tolerance: Floats) -> tuple[Floats, Floats, Floats]:
    """The last column on the others: the residual sum of squares, the rank, and the table with it fitted."""
    qr = decompose(tables.mT[:, :-1].copy(), size[:, :-1], tolerance)
    residual, fitted = tables[..., -1].copy(), tables.copy()
    project_out(qr.q, residual)
    fitted[..., -1] -= residual
    return dot(residual, residual), floats(qr.kept.sum(axis=1)), fitted

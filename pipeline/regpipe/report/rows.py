"""What a report needs from `augmented`, which may be far larger than memory.

One narrow pass over a few groups' residuals gives their exact quantiles and picks the rows to draw.
Only those rows are then read in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from regpipe.report.groups import GROUP, attach
from regpipe.report.plot import Floats
from regpipe.runs.saved import SavedRun

ROWS_A_PASS, GROUPS_A_PASS = 6_000_000, 600
MOST_DRAWN, SAMPLED, FROM_TAILS, EXTREMES = 1_000, 600, 200, 10
RESIDUAL, LOW, HIGH, COUNT = ".residual", ".low ", ".high ", ".count"
USED = pl.col(".excluded").is_null()


@dataclass(frozen=True)
class Residuals:
    """Of all a group's used rows; weighted, where the fit is."""

    quartiles: list[float]  # with the least and the greatest
    drawn: NDArray[np.int64]  # row numbers
    normal_plot: tuple[Floats, Floats] | None  # where not every row is drawn


def passes(groups: pl.DataFrame, most_groups: int = GROUPS_A_PASS) -> Iterator[pl.DataFrame]:
    """Runs of groups whose residuals fit in memory together."""
    start = 0
    while start < groups.height:
        sizes = groups["nobs"].slice(start, most_groups).fill_null(0).cast(pl.Int64).cum_sum()
        length = max(1, int((sizes <= ROWS_A_PASS).sum()))
        yield groups.slice(start, length)
        start += length


def rows_of(run: SavedRun, groups: pl.DataFrame) -> pl.LazyFrame:
    return attach(run.rows(), groups, run.keys, run.model.group_by)


def as_number(column: str, dtype: pl.DataType) -> pl.Expr:
    """Dates and times as the model counts them."""
    if dtype == pl.Date or dtype == pl.Datetime:
        return pl.col(column).dt.epoch("us") / 86_400e6
    return pl.col(column).cast(pl.Float64)


def residual(run: SavedRun) -> pl.Expr:
    """The plain residual or, in units of sigma, the weighted one, which then needs no weights."""
    if run.model.weights:
        return (pl.col(".std_resid") * (1 - pl.col(".hat")).sqrt()).fill_null(0).alias(RESIDUAL)
    return pl.col(".resid").alias(RESIDUAL)


def residuals(run: SavedRun, groups: pl.DataFrame) -> dict[int, Residuals]:
    narrow = rows_of(run, groups).filter(USED & pl.col(".resid").is_not_null())
    frame = narrow.select(GROUP, ".row", residual(run), pl.col(".hat").cast(pl.Float32)).collect(
        engine="streaming"
    )
    if not frame[GROUP].is_sorted():
        frame = frame.sort(GROUP, maintain_order=True)
    rows, values, hats = (frame[column].to_numpy() for column in (".row", RESIDUAL, ".hat"))
    sigmas = dict(groups.select(GROUP, pl.col("sigma").fill_null(0)).iter_rows())
    found, start = {}, 0
    for length, group in frame[GROUP].rle().struct.unnest().iter_rows():
        own, sigma = slice(start, start := start + length), sigmas[group]
        scaled = values[own] * (sigma if run.model.weights else sigma > 0)
        found[group] = _summarised(rows[own].astype(np.int64), scaled, hats[own], sigma or 1)
    return found


def _summarised(rows: NDArray[np.int64], values: Floats, hats: Floats, sigma: float) -> Residuals:
    ordered, size = np.sort(values), len(values)
    places = np.linspace(0, size - 1, 5)  # R's default quantiles
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    quartiles = (below + places % 1 * (above - below)).tolist()
    if size <= MOST_DRAWN:
        return Residuals(quartiles, rows, None)
    random = np.random.default_rng(0)
    # Farther rows are likelier picks, so the cloud thins out towards its true edge without a gap.
    tails = np.flatnonzero((values <= ordered[size // 20]) | (values >= ordered[-size // 20]))
    priority = 0.4 * (values[tails] / sigma) ** 2 + random.gumbel(size=len(tails))
    picks = [
        random.choice(size, SAMPLED, replace=False),
        tails[_greatest(priority, FROM_TAILS)],
        tails[_greatest(np.abs(values[tails]), EXTREMES)],
        _greatest(hats, EXTREMES),
    ]
    edge = ndtri(0.5 / size)
    ranks = np.unique((ndtr(np.linspace(edge, -edge, 200)) * size).astype(int).clip(0, size - 1))
    normal_plot = ndtri((ranks + 0.5) / size), ordered[ranks] / sigma
    return Residuals(quartiles, rows[np.unique(np.concatenate(picks))], normal_plot)


def _greatest(values: Floats, most: int) -> NDArray[np.intp]:
    most = min(most, len(values))
    return np.argpartition(values, -most)[-most:]


def drawn_rows(run: SavedRun, groups: pl.DataFrame, numbers: NDArray[np.int64]) -> pl.DataFrame:
    rows = run.rows()
    wanted = pl.Series(numbers).cast(rows.collect_schema()[".row"])
    rows = rows.filter(pl.col(".row").is_in(wanted.implode()) & USED)
    return attach(rows, groups, run.keys, run.model.group_by).collect(engine="streaming")


def extents(run: SavedRun, groups: pl.DataFrame, by: Sequence[str], of: Sequence[str]) -> pl.DataFrame:
    """For each group and combination of levels, the count of used rows and the range of some columns."""
    rows = rows_of(run, groups).filter(USED)
    schema = rows.collect_schema()
    numbers = {column: as_number(column, schema[column]) for column in of}
    return (
        rows.group_by(GROUP, *by)
        .agg(
            pl.len().alias(COUNT),
            *(number.min().alias(LOW + column) for column, number in numbers.items()),
            *(number.max().alias(HIGH + column) for column, number in numbers.items()),
        )
        .sort(GROUP, *by)
        .collect(engine="streaming")
    )


def exclusions(run: SavedRun, groups: pl.DataFrame) -> pl.DataFrame:
    """For each group, the count of rows by the reason that they were left out, commonest first."""
    groups = groups.filter(pl.col("n_excluded") > 0)
    rows = rows_of(run, groups) if groups.height else rows_of(run, groups).clear()
    return (
        rows.filter(~USED)
        .group_by(GROUP, ".excluded")
        .agg(pl.len().alias(COUNT), pl.col(".row").min())
        .sort(COUNT, ".row", descending=[True, False])
        .collect(engine="streaming")
    )

"""What a report needs from `augmented`, which may be far larger than memory.

Small groups are drawn whole, so one scan reads their rows. For large ones, a narrow pass over the residuals
gives exact quantiles and picks the rows to draw, and only those are then read in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from regpipe.report.groups import GROUP, attach
from regpipe.report.plots.plot import Floats
from regpipe.runs.saved import SavedRun

ROWS_A_PASS, GROUPS_A_PASS = 6_000_000, 600
MOST_DRAWN, SAMPLED, PATCHES_A_SIDE, EXTREMES = 1_000, 450, 28, 10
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


def rows_of(run: SavedRun, groups: pl.DataFrame, also: Sequence[str] = ()) -> pl.LazyFrame:
    """The groups' rows, each with its group's number."""
    model = run.model
    weighting = model.parsed_weights.columns if model.parsed_weights else ()
    inputs = {*model.group_by, *model.parsed.predictor_columns, *weighting, model.order_by, *also}
    unread = [column.name for column in run.manifest.data.columns if column.name not in inputs]
    rows = run.rows().drop(pl.selectors.by_name(".sigma", ".cooksd", *unread))
    if not groups.height:
        rows = rows.clear()
    elif sum(run.manifest.groups.values()) == 1:
        return rows.with_columns(pl.lit(groups[GROUP][0], groups[GROUP].dtype).alias(GROUP))
    elif run.keys:  # A filter, unlike a join, spares the reader from decoding the other groups' rows.
        own = groups[run.keys[0]].unique()
        rows = rows.filter(pl.col(run.model.group_by[0]).is_in(own.implode(), nulls_equal=True))
    return attach(rows, groups, run.keys, run.model.group_by)


def source(run: SavedRun, groups: pl.DataFrame) -> pl.LazyFrame:
    """`rows_of`, read once where nearly all of them will be drawn anyway."""
    rows = rows_of(run, groups)
    size = (groups["nobs"].fill_null(0) + groups["n_excluded"].fill_null(0)).sum()
    return rows.collect(engine="streaming").lazy() if size <= MOST_DRAWN * groups.height else rows


def as_number(column: str, dtype: pl.DataType) -> pl.Expr:
    """Dates and times as the model counts them."""
    if dtype == pl.Date or dtype == pl.Datetime:
        return pl.col(column).dt.epoch("us") / 86_400e6
    return pl.col(column).cast(pl.Float64)


def residual(run: SavedRun) -> pl.Expr:
    """The plain residual or, in units of sigma, the weighted one, which then needs no weights."""
    if run.model.weights:
        return (pl.col(".std_resid") * (1 - pl.col(".hat").fill_null(0)).sqrt()).fill_null(0).alias(RESIDUAL)
    return pl.col(".resid").alias(RESIDUAL)


def residuals(run: SavedRun, groups: pl.DataFrame, source: pl.LazyFrame) -> dict[int, Residuals]:
    narrow = source.filter(USED & pl.col(".resid").is_not_null())
    frame = narrow.select(GROUP, ".row", residual(run), ".fitted").collect(engine="streaming")
    if not frame[GROUP].is_sorted():
        frame = frame.sort(GROUP, maintain_order=True)
    rows, values, fitted = (frame[column].to_numpy() for column in (".row", RESIDUAL, ".fitted"))
    sigmas = dict(groups.select(GROUP, pl.col("sigma").fill_null(0)).iter_rows())
    found, start = {}, 0
    for length, group in frame[GROUP].rle().struct.unnest().iter_rows():
        own, sigma = slice(start, start := start + length), sigmas[group]
        scaled = values[own] * (sigma if run.model.weights else sigma > 0)
        found[group] = _summarised(rows[own], scaled, fitted[own], sigma or 1)
    return found


def _summarised(rows: NDArray[np.int64], values: Floats, fitted: Floats, sigma: float) -> Residuals:
    ordered, size = np.sort(values), len(values)
    places = np.linspace(0, size - 1, 5)  # R's default quantiles
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    quartiles = (below + places % 1 * (above - below)).tolist()
    if size <= MOST_DRAWN:
        return Residuals(quartiles, rows.astype(np.int64), None)
    farthest = np.flatnonzero((values <= ordered[EXTREMES - 1]) | (values >= ordered[-EXTREMES]))
    farthest = farthest[np.argsort(-np.abs(values[farthest]), kind="stable")[:EXTREMES]]
    picks = np.unique(np.r_[farthest, _thinned(fitted, values)])
    edge = ndtri(0.5 / size)
    ranks = np.unique((ndtr(np.linspace(edge, -edge, 200)) * size).astype(int).clip(0, size - 1))
    normal_plot = ndtri((ranks + 0.5) / size), ordered[ranks] / sigma
    return Residuals(quartiles, rows[picks].astype(np.int64), normal_plot)


def _thinned(x: Floats, y: Floats) -> NDArray[np.intp]:
    """A random sample shows where a cloud is dense, and a row from each patch that has any, its edge."""

    def strips(values: Floats) -> NDArray[np.int16]:
        scale = (PATCHES_A_SIDE - 0.001) / (np.ptp(values) or 1)
        return np.asarray((values - values.min()) * scale, np.int16)

    patches, chosen = strips(x) * PATCHES_A_SIDE + strips(y), np.full(PATCHES_A_SIDE**2, -1)
    sample = np.random.default_rng(0).choice(len(x), min(len(x), 100 * SAMPLED), replace=False)
    chosen[patches] = np.arange(len(x))
    chosen[patches[sample]] = sample  # in sorted data, each patch's last row would make a lattice
    return np.concatenate([sample[:SAMPLED], chosen[chosen >= 0]])


def drawn_rows(source: pl.LazyFrame, numbers: NDArray[np.int64]) -> pl.DataFrame:
    wanted = pl.Series(numbers).cast(source.collect_schema()[".row"])
    return source.filter(pl.col(".row").is_in(wanted.implode()), USED).collect(engine="streaming")


def extents(source: pl.LazyFrame, by: Sequence[str], of: Sequence[str]) -> pl.DataFrame:
    """For each group and combination of levels, the range of some columns over the used rows."""
    rows = source.filter(USED)
    schema = rows.collect_schema()
    numbers = {column: as_number(column, schema[column]) for column in of}
    return (
        rows.group_by(GROUP, *by)
        .agg(
            *(number.min().alias(LOW + column) for column, number in numbers.items()),
            *(number.max().alias(HIGH + column) for column, number in numbers.items()),
        )
        .sort(GROUP, *by)
        .collect(engine="streaming")
    )


def exclusions(source: pl.LazyFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """For each group, the count of rows by the reason that they were left out, commonest first."""
    return (
        (source if groups["n_excluded"].sum() else source.clear())
        .filter(~USED)
        .group_by(GROUP, ".excluded")
        .agg(pl.len().alias(COUNT), pl.col(".row").min())
        .sort(COUNT, ".row", descending=[True, False])
        .collect(engine="streaming")
    )

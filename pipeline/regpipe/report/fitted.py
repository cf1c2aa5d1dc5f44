"""Gathers all that is known of some groups from a saved run, a few groups at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.model import Fits
from regpipe.report import rows
from regpipe.report.groups import GROUP, Record, attach, records, records_of
from regpipe.report.model_kind import ModelKind
from regpipe.runs.saved import SavedRun

MOST_CELLS, MOST_LINES, MOST_ADDED_VARIABLES = 40, 6, 6
CURVE_POINTS = 61
CELL, X = ".cell", ".x"


@dataclass(frozen=True)
class Group:
    number: int
    glance: Record
    coefficients: list[Record]  # with `.term_index` and `.levels`
    references: dict[str, str]  # by the label of the factor
    anova: list[Record]
    findings: list[Record]
    exclusions: list[Record]
    cells: list[Record]  # see `rows.extents`
    residuals: rows.Residuals | None
    drawn: pl.DataFrame  # with `.response`, `.residual`, and `.cell` where there are cells
    curves: pl.DataFrame | None  # the fit in each cell
    added_variables: pl.DataFrame | None

    def of_term(self, index: int) -> list[Record]:
        return [row for row in self.coefficients if row[".term_index"] == index]

    def extent(self, column: str) -> tuple[float, float]:
        lows, highs = ([cell[end + column] for cell in self.cells] for end in (rows.LOW, rows.HIGH))
        return min(lows), max(highs)


def fits_of(run: SavedRun, groups: pl.DataFrame) -> Fits:
    table = attach(run.scan("fits"), groups, run.keys).drop(GROUP).collect(engine="streaming")
    return Fits.from_table(run.model, run.manifest.data.columns, table)


def cells_of(
    run: SavedRun, shape: ModelKind, fits: Fits, groups: pl.DataFrame, source: pl.LazyFrame
) -> pl.DataFrame:
    """See `rows.extents`. Without factors, the fits have the ranges and no row need be read."""
    if shape.cell_columns or not fits.ranges.keys() >= set(shape.number_columns):
        return rows.extents(source, shape.cell_columns, shape.number_columns)
    ranges = {
        end + column: fits.ranges[column][:, side]
        for column in shape.number_columns
        for side, end in enumerate((rows.LOW, rows.HIGH))
    }
    table = fits.keys.select(*run.model.group_by, **{".fit": pl.int_range(pl.len())}).with_columns(**ranges)
    return attach(table.lazy(), groups, run.keys, run.model.group_by).select(GROUP, *ranges).collect()


def curves(
    run: SavedRun, shape: ModelKind, fits: Fits, cells: pl.DataFrame, groups: pl.DataFrame
) -> pl.DataFrame:
    """The fit at each cell and, if there is a numeric predictor, along the cell's range of it."""
    keys = {name: key for key, name in zip(run.keys, run.model.group_by, strict=True)}
    named = groups.select(GROUP, *(pl.col(key).alias(name) for name, key in keys.items()))
    grid = cells.drop(keys, strict=False).join(named, on=GROUP, maintain_order="left")
    for column in shape.number_columns:
        low, high = pl.col(rows.LOW + column), pl.col(rows.HIGH + column)
        steps = pl.DataFrame({X: np.linspace(0, 1, CURVE_POINTS)})
        grid = grid.join(steps, how="cross", maintain_order="left_right")
        grid = grid.with_columns((low + pl.col(X) * (high - low)).clip(low, high).alias(X))
        if column not in keys:  # a key is the same all through its group
            grid = grid.with_columns(pl.col(X).alias(column))
    inputs = grid.select(dict.fromkeys((*keys, *shape.formula.predictor_columns, GROUP)).keys())
    return grid.hstack(fits.predict(inputs).select(".fitted", ".conf_low", ".conf_high"))


def gather(run: SavedRun, shape: ModelKind, groups: pl.DataFrame) -> Iterator[Group]:
    """`groups` is one of `rows.passes`."""
    tables = {name: records_of(run, name, groups) for name in ("coefficients", "anova", "findings")}
    is_fitted = pl.col(GROUP).is_in(list(tables["coefficients"]))
    fitted = groups.filter(is_fitted)
    fits = fits_of(run, fitted)
    terms, levels = (
        records(attach(frame.lazy(), fitted, run.keys, run.model.group_by).collect())
        for frame in (fits.terms(), fits.levels())
    )
    source = rows.source(run, groups)
    residuals = rows.residuals(run, groups, source)
    marked = [each[".row"] for own in tables["findings"].values() for each in own if each[".row"] is not None]
    numbers = np.concatenate([np.array(marked, np.int64), *(each.drawn for each in residuals.values())])
    cells = (
        cells_of(run, shape, fits, fitted, source)
        .filter(is_fitted)
        .with_columns(pl.int_range(pl.len()).over(GROUP).alias(CELL))
    )
    drawn = _completed(run, shape, fits, rows.drawn_rows(source, numbers), cells)
    most_cells = (MOST_LINES if shape.number_columns else MOST_CELLS) if shape.is_drawable else 0
    few = cells.filter(pl.len().over(GROUP) <= most_cells)
    lines = _by_group(curves(run, shape, fits, few, fitted)) if few.height else {}
    by_group, cells_by_group = _by_group(drawn), records(cells)
    exclusions = records(rows.exclusions(source, groups))
    for glance in groups.iter_rows(named=True):
        number = glance[GROUP]
        own = by_group.get(number, drawn.clear())
        pairs = zip(tables["coefficients"][number], terms[number], strict=True)
        needs_partials = number not in lines and shape.number_columns and own.height
        yield Group(
            number,
            glance,
            [row | {key: term[key] for key in (".term_index", ".levels")} for row, term in pairs],
            {level[".variable"]: level[".level"] for level in reversed(levels[number])},
            tables["anova"][number],
            tables["findings"][number],
            exclusions[number],
            cells_by_group[number],
            residuals.get(number),
            own,
            lines.get(number),
            fits.added_variable(own) if needs_partials else None,
        )


def _by_group(frame: pl.DataFrame) -> dict[int, pl.DataFrame]:
    return {key[0]: part for key, part in frame.partition_by(GROUP, as_dict=True).items()}


def _completed(
    run: SavedRun, shape: ModelKind, fits: Fits, drawn: pl.DataFrame, cells: pl.DataFrame
) -> pl.DataFrame:
    on = [GROUP, *shape.cell_columns]
    drawn = drawn.join(cells.select(*on, CELL), on=on, how="left", nulls_equal=True, maintain_order="left")
    drawn = drawn.with_columns(
        rows.residual(run),
        (pl.col(".fitted") + pl.col(".resid")).alias(".response"),
        *(rows.as_number(column, drawn.schema[column]).alias(X) for column in shape.number_columns[:1]),
    )
    if run.model.weights and drawn.height:
        drawn = drawn.with_columns(fits.evaluate(drawn)[".weight"])
    return drawn

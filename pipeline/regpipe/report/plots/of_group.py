"""The plots of one group's page, chosen to suit the model."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from regpipe.formula import Node
from regpipe.model.own_units import OwnUnits
from regpipe.report.fitted import CELL, MOST_ADDED_VARIABLES, Group, X
from regpipe.report.groups import KEY_SEPARATOR, Record
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import cell, percent
from regpipe.report.pdf.measure import shortened
from regpipe.report.plots.plot import (
    DATA,
    FIT,
    MAIN,
    REFERENCE,
    SERIES,
    SIDE,
    THIRD,
    Axis,
    Band,
    Floats,
    Layer,
    Line,
    Marks,
    Name,
    Plot,
    Points,
    Rule,
    segments,
)
from regpipe.report.rows import RESIDUAL
from regpipe.report.words.labels import Labels

HEIGHT, SMALL_HEIGHT, LEVEL_HEIGHT = 35, 22, 3.9  # mm, at least: `layout` adds what the page can spare
GOLDEN_RATIO = 0.6180339887


def floats(frame: pl.DataFrame, column: str) -> Floats:
    return np.asarray(frame[column].to_numpy(), np.float64)


@dataclass(frozen=True)
class Plotter:
    shape: ModelKind
    labels: Labels
    group: Group

    def main(self) -> Plot:
        curves = self.group.curves
        if curves is None:
            return self._observed_against_fitted()
        return self._lines(curves) if self.shape.number_columns else self._levels(curves)

    def residuals(self, height: float) -> Plot:
        x, sigma = self._column(".fitted"), self.group.glance["sigma"] or 0
        weighted = bool(self.shape.model.weights)
        y = self._column(RESIDUAL) * (sigma if weighted else sigma > 0)
        unit = "" if weighted else self.labels.unit(self.shape.formula.response)
        return Plot(
            "Residuals against fitted values",
            self._fitted_axis(),
            Axis("Weighted residual" if weighted else f"Residual ({unit})" if unit else "Residual"),
            (Rule(y=0), Points(x, y), self._marks(x, y)),
            SIDE,
            height,
        )

    def diagnostics(self) -> list[Plot]:
        z, fitted, hat = self._column(".std_resid"), self._column(".fitted"), self._column(".hat")
        known = np.isfinite(z)
        if not known.any() or not self.group.residuals:
            return []
        normal: tuple[Layer, ...]
        if self.group.residuals.normal_plot:
            expected, _ = thinned = self.group.residuals.normal_plot
            normal = (Points(*thinned),)
        else:
            size = int(known.sum())
            shift = 3 / 8 if size <= 10 else 1 / 2  # R's ppoints
            ranks = z.argsort(kind="stable").argsort() + 1
            expected = np.where(known, ndtri((ranks - shift) / (size + 1 - 2 * shift)), np.nan)
            normal = (Points(expected, z), self._marks(expected, z))
        ends = np.array([np.nanmin(expected), np.nanmax(expected)])
        root = np.sqrt(np.abs(z))
        # A point that the fit must pass through has no standardized residual, and belongs here most of all.
        pinned = np.nan_to_num(z)
        standardized = Axis("Standardized residual")
        return [
            _small(
                "Normal Q-Q",
                Axis("Normal quantile"),
                standardized,
                Line(ends, ends, REFERENCE, 0.25),
                *normal,
            ),
            _small(
                "Scale-location",
                self._fitted_axis(),
                Axis("√|standardized residual|"),
                Points(fitted, root),
                self._marks(fitted, root),
            ),
            _small(
                "Residuals against leverage",
                Axis("Leverage", limits=(0, 1.08 * float(np.nan_to_num(hat).max()))),
                standardized,
                Rule(y=0),
                Points(hat, pinned),
                self._marks(hat, pinned),
            ),
        ][: 2 if self.shape.model.is_huber else 3]

    def added_variables(self) -> list[Plot]:
        if self.group.added_variables is None:
            return []
        numeric = [
            row for row in self.group.coefficients if row["estimate"] is not None and self._is_numeric(row)
        ]
        strongest = sorted(numeric, key=lambda row: -abs(row["statistic"] or 0))[:MOST_ADDED_VARIABLES]
        by_term = self.group.added_variables.partition_by("term", as_dict=True)
        response = self.labels.name(self.shape.formula.response)
        plots = []
        for row in numeric:
            if row in strongest and (part := by_term.get((row["term"],))) is not None:
                x, y = floats(part, "x"), floats(part, "y")
                ends = np.array([x.min(), x.max()])
                layers = Points(x, y), Line(ends, ends * row["estimate"]), self._marks(x, y, part)
                name = self._term_name(row)
                axes = (Axis(f"{shortened(each, 14)}, adjusted") for each in (name, response))
                plots.append(_small(shortened(name, 17), next(axes), next(axes), *layers))
        return plots

    def _lines(self, curves: pl.DataFrame) -> Plot:
        (column,) = self.shape.number_columns
        x, y, cells = self._column(X), self._column(".response"), self._column(CELL)
        along, fitted, low, high, owners = (
            floats(curves, name) for name in (X, ".fitted", ".conf_low", ".conf_high", CELL)
        )
        styles = SERIES if self.shape.cell_columns else (FIT,)
        series = list(zip(self.group.cells, styles, strict=False))
        weights = self._weights()
        bands: list[Layer] = []
        points: list[Layer] = []
        lines: list[Layer] = []
        for each, style in series:
            own = cells == each[CELL]
            grid = np.flatnonzero(owners == each[CELL])[:: 2 if self.shape.is_straight else 1]
            bands.append(Band(along[grid], low[grid], high[grid], style))
            grid = grid[[0, -1]] if self.shape.is_straight else grid
            dots = style if self.shape.cell_columns else DATA
            points.append(Points(x[own], y[own], dots, weights=None if weights is None else weights[own]))
            lines.append(Line(along[grid], fitted[grid], style))
        what = "lines" if len(series) > 1 else "line" if self.shape.is_straight else "curve"
        band = (
            f" and {self._level} confidence band{'s' * (len(series) > 1)}" if np.isfinite(low).any() else ""
        )
        return Plot(
            f"Data, fitted {what}{band}",
            Axis(self.labels.title(column), self.labels.is_dated(column)),
            self._response_axis(),
            (*bands, *points, *lines, self._marks(x, y)),
            MAIN,
            HEIGHT,
            legend=tuple((self._cell_name(each), style) for each, style in series if self.shape.cell_columns),
        )

    def _levels(self, curves: pl.DataFrame) -> Plot:
        """A row for each level: its points in a strip, with the mean and its interval just below."""
        x, rows = self._column(".response"), -floats(curves, CELL)
        y = -self._column(CELL) + 0.02 + 0.28 * (np.arange(len(x)) * GOLDEN_RATIO % 1)
        below = rows - 0.17
        names = tuple(Name(-each[CELL], self._cell_name(each)) for each in self.group.cells)
        spare = max(0, 3 - len(names)) / 4
        layers = (
            Points(x, y, weights=self._weights()),
            Line(segments(floats(curves, ".conf_low"), floats(curves, ".conf_high")), segments(below, below)),
            Points(floats(curves, ".fitted"), below, replace(FIT, marker="D"), 2.2, opacity=1),
            self._marks(x, y),
        )
        means = "Data, and fitted means" if len(names) > 1 else "Data, and the mean"
        return Plot(
            f"{means} with {self._level} confidence interval{'s' * (len(names) > 1)}",
            self._response_axis(),
            Axis(
                KEY_SEPARATOR.join(map(self.labels.title, self.shape.cell_columns)) or "\N{NO-BREAK SPACE}",
                names=names,
                limits=(0.45 - len(names) - spare, 0.55 + spare),
            ),
            layers,
            MAIN,
            max(HEIGHT, LEVEL_HEIGHT * len(names)),
        )

    def _observed_against_fitted(self) -> Plot:
        x, y = self._column(".fitted"), self._column(".response")
        ends = np.array([x.min(), x.max()])
        return Plot(
            "Observed against fitted values, and the line where they are equal",
            self._fitted_axis(),
            self._response_axis(),
            (Points(x, y, weights=self._weights()), Line(ends, ends), self._marks(x, y)),
            MAIN,
            HEIGHT,
        )

    def _marks(self, x: Floats, y: Floats, rows: pl.DataFrame | None = None) -> Marks:
        numbers = (self.group.drawn if rows is None else rows)[".row"].to_numpy()
        # An id or a time names a row; the value of a predictor, as in "x = 13", is on the axis already.
        names = {
            each[".row"]: name
            if (name := each.get(".subject")) and " = " not in name
            else f"row {each['.row']}"
            for each in self.group.findings
            if each[".row"] is not None
        }
        marked = np.isin(numbers, list(names))
        return Marks(x[marked], y[marked], tuple(shortened(names[number], 12) for number in numbers[marked]))

    def _is_numeric(self, row: Record) -> bool:
        index = row[".term_index"]
        return index is not None and not self.shape.factors.issuperset(
            self.shape.formula.terms[index].variables
        )

    def _term_name(self, row: Record) -> str:
        variables = self.shape.formula.terms[row[".term_index"]].variables
        if all(each.kind == "value" and each not in self.shape.factors for each in variables):
            return " × ".join(self.labels.name(each.argument) for each in variables)
        return str(row["term"])

    def _cell_name(self, each: Record) -> str:
        return KEY_SEPARATOR.join(cell(each[column]) for column in self.shape.cell_columns)

    def _column(self, name: str) -> Floats:
        return floats(self.group.drawn, name)

    def _weights(self) -> Floats | None:
        return self._column(".weight") if self.shape.model.weights else None

    def _response_axis(self) -> Axis:
        return response_axis(self.labels, self.shape.formula.response)

    def _fitted_axis(self) -> Axis:
        return response_axis(self.labels, self.shape.formula.response, "Fitted value")

    @property
    def _level(self) -> str:
        return percent(self.shape.model.level)


def response_axis(labels: Labels, response: Node, name: str = "") -> Axis:
    """After a logarithm or a root, the ticks are in the response's own units."""
    units = OwnUnits.of(response)
    shown = units.column if units else response
    title = (name or labels.name(shown)) + (f" ({unit})" if (unit := labels.unit(shown)) else "")
    if units:
        title += ", square-root scale" if units.function == "sqrt" else ", log scale"
    return Axis(title, labels.is_dated(response), own_units=units)


def _small(title: str, x: Axis, y: Axis, *layers: Layer) -> Plot:
    return Plot(title, x, y, layers, THIRD, SMALL_HEIGHT)

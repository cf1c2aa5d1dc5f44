"""Shows misfits on a group's page: the course of a bend, the residuals over time, and remarks."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.analyses.misfit.row_names import as_text, time_column
from regpipe.model.ordering import time_order
from regpipe.report.content import GroupPage
from regpipe.report.fitted import Group
from regpipe.report.plots.plot import (
    ALERT,
    FAINT,
    THIRD,
    Axis,
    Floats,
    Layer,
    Line,
    Marks,
    Plot,
    Points,
    Rule,
    Style,
)
from regpipe.report.rows import as_number
from regpipe.report.sections import SectionWriter
from regpipe.report.words.findings import meaning

SLIGHT_BEND = "The data bend, though the {fit} still follows their general course."
SLIGHT = {"curvature": SLIGHT_BEND, "shift": "The relation drifts slightly over time."}
IN_TIME = {"shift": "the shift", "stuck": "the repeated reading"}
ALONG_THE_FIT = {"curvature", "lack_of_fit", "unequal_spread"}
CLOSE_FIT = 0.8  # the R² from which a fit that misses a bend is not called bad


class MisfitSection(SectionWriter[None]):
    def all_clear(self) -> str:
        if "outlier" in self.run.quieted:
            return ""
        return "The tests found no clear bend, outlier or other fault; with few rows they can miss one."

    def summarised(self, kind: str, findings: pl.DataFrame) -> dict[str, pl.DataFrame] | None:
        if kind != "curvature":
            return None
        close = self.subject.groups.filter(pl.col("r_squared") >= CLOSE_FIT)
        straight = self.subject.shape.is_straight
        is_close = pl.col(".rank").is_in(close[".rank"].implode())
        return {
            meaning(FINDINGS[kind].meaning, straight): findings.filter(~is_close),
            meaning(SLIGHT_BEND, straight): findings.filter(is_close),
        }

    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame] | None) -> GroupPage:
        if not page.plots:
            return page
        found = {each.kind for each in page.findings}
        remarks = dict(own["remarks"].select("finding", "slight").iter_rows()) if own else {}
        main, residuals = page.plots
        diagnostics, over_time = page.diagnostic_plots, self._over_time(group, residuals)
        # The page has no room for one more plot, so this one takes the place of the least telling.
        if over_time and diagnostics and found & ALONG_THE_FIT and self._has_other_predictors:
            diagnostics = [*diagnostics[:-1], replace(over_time, width=THIRD, height=diagnostics[-1].height)]
        elif over_time:
            residuals = over_time
        along_fit = residuals is not over_time or not self._has_other_predictors
        if {"curvature", "lack_of_fit"} & {*found, *remarks} and along_fit and not residuals.caption:
            residuals = _with_trend(residuals, ALERT if {"curvature", "lack_of_fit"} & found else FAINT)
        close = (group.glance["r_squared"] or 0) >= CLOSE_FIT
        said = [
            meaning(
                SLIGHT[kind] if slight or (close and kind == "curvature") else FINDINGS[kind].meaning,
                self.subject.shape.is_straight,
            )
            for kind, slight in remarks.items()
            if not found
        ]
        return replace(
            page, plots=[main, residuals], diagnostic_plots=diagnostics, sentences=[*page.sentences, *said]
        )

    @property
    def _time(self) -> str | None:
        return time_column(self.run.model, self.run.manifest.data.columns)

    @property
    def _has_other_predictors(self) -> bool:
        return bool(set(self.run.model.parsed.predictor_columns) - {self._time})

    def _over_time(self, group: Group, residuals: Plot) -> Plot | None:
        if not self._time or not (times := group.drawn[self._time]).count():
            return None
        labels, dated = self.subject.labels, times.is_not_null().to_numpy()
        if times.dtype == pl.String:
            x = np.argsort(time_order(times)).astype(np.float64) + 1
            axis = Axis(f"Rows, in order of {labels.name(self._time)}")
        else:
            x = group.drawn.select(as_number(self._time, times.dtype)).to_series().to_numpy()
            axis = Axis(labels.title(self._time), labels.is_dated(self._time))
        y = next(layer for layer in residuals.layers if isinstance(layer, Points)).y
        layers: list[Layer] = [Rule(y=0), Points(x[dated], y[dated])]
        caption = ""
        for finding in (each for each in group.findings if each["finding"] in IN_TIME and each.get(".until")):
            start, end = (_on_axis(finding[name], times, x) for name in (".time", ".until"))
            inside = dated & (x >= start) & (x <= end)
            layers[1:] = [Points(x[dated & ~inside], y[dated & ~inside]), Points(x[inside], y[inside], ALERT)]
            layers += [Rule(x=edge) for edge in (start, end) if edge < np.nanmax(x[dated])]
            caption = f"Diamonds mark {IN_TIME[finding['finding']]}."
        marks = next(layer for layer in residuals.layers if isinstance(layer, Marks))
        marked = (
            group.drawn[".row"].is_in([each[".row"] for each in group.findings if each[".row"]]).to_numpy()
        )
        layers += [replace(marks, x=x[marked], y=y[marked])] if dated[marked].all() else []
        return replace(residuals, title="Residuals over time", x=axis, layers=tuple(layers), caption=caption)


def _on_axis(text: str, times: pl.Series, x: Floats) -> float:
    """Where a finding's time lies. Its row need not be among those that are drawn."""
    if (same := (as_text(times) == text).fill_null(False)).any():
        return float(x[same.to_numpy()][0])
    if times.dtype in (pl.Date, pl.Datetime):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    return float(text) if times.dtype.is_numeric() else np.nan


def _with_trend(residuals: Plot, style: Style) -> Plot:
    """A cubic, as in the test that found the bend."""
    x, y = next((layer.x, layer.y) for layer in residuals.layers if isinstance(layer, Points))
    low, high = x.min(), x.max()
    along, places = np.linspace(-1, 1, 31), (2 * x - low - high) / (high - low or 1)
    degree = min(3, len(np.unique(places.round(6))) - 1)
    if degree < 2:
        return residuals
    cubic = np.linalg.lstsq(np.vander(places, degree + 1), y)[0]
    curve = Line(np.linspace(low, high, 31), np.vander(along, degree + 1) @ cubic, style, 0.4, traced=True)
    layers = (residuals.layers[0], curve, *residuals.layers[1:])
    return replace(residuals, layers=layers, caption="The curve traces the bend.")

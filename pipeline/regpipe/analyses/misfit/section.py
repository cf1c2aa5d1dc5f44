"""Shows a bend: how bad it is in the verdict, and its course among a group's residuals."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.report.content import GroupPage
from regpipe.report.fitted import Group
from regpipe.report.plots.plot import ALERT, Floats, Layer, Line, Points
from regpipe.report.sections import SectionWriter
from regpipe.report.words.findings import meaning

SLIGHT_BEND = "The data bend, though the {fit} still follows their general course."
CLOSE_FIT = 0.8  # the R² from which a fit that misses a bend is not called bad


class MisfitSection(SectionWriter[None]):
    def all_clear(self) -> str:
        return "The tests found no clear bend, outlier or other fault; with few rows they can miss one."

    def summarised(self, kind: str, findings: pl.DataFrame) -> dict[str, pl.DataFrame] | None:
        if kind != "curvature":
            return None
        close, straight = (
            self.subject.groups.filter(pl.col("r_squared") >= CLOSE_FIT),
            self.subject.shape.is_straight,
        )
        is_close = pl.col(".rank").is_in(close[".rank"].implode())
        return {
            meaning(FINDINGS[kind].meaning, straight): findings.filter(~is_close),
            meaning(SLIGHT_BEND, straight): findings.filter(is_close),
        }

    def page(self, page: GroupPage, group: Group, own: None) -> GroupPage:
        if not page.plots or all(each.kind != "curvature" for each in page.findings):
            return page
        main, residuals = page.plots
        points = next(layer for layer in residuals.layers if isinstance(layer, Points))
        if not (bend := _trend(points.x, points.y)):
            return page
        layers = (residuals.layers[0], *bend, *residuals.layers[1:])
        return replace(
            page, plots=[main, replace(residuals, layers=layers, caption="The curve traces the bend.")]
        )


def _trend(x: Floats, y: Floats) -> list[Layer]:
    """A cubic, as in the test that found the bend."""
    low, high = x.min(), x.max()
    along, places = np.linspace(-1, 1, 31), (2 * x - low - high) / (high - low or 1)
    degree = min(3, len(np.unique(places.round(6))) - 1)
    if degree < 2:
        return []
    cubic = np.linalg.lstsq(np.vander(places, degree + 1), y)[0]
    return [
        Line(
            low + (along + 1) / 2 * (high - low),
            np.vander(along, degree + 1) @ cubic,
            ALERT,
            0.4,
            traced=True,
        )
    ]

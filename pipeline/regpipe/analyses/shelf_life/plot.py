"""A study's points and lines, with one batch's confidence bound, the limit, and where the two meet."""

import numpy as np
import polars as pl

from regpipe.analyses.shelf_life import SIDES
from regpipe.report.groups import GROUP
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import (
    FAINT,
    FIT,
    MAIN,
    SERIES,
    Axis,
    Band,
    Layer,
    Line,
    Marks,
    Plot,
    Points,
    Rule,
)

BATCH = ".batch"  # its name
MOST_BATCHES, HEIGHT = 12, 44
FARTHEST = 4  # times the last result: a crossing beyond that would squeeze the data into a corner


def study_plot(batches: pl.DataFrame, points: pl.DataFrame, model: str, own: int | None) -> Plot:
    """`batches` has the study's rows of `bounds`. The bound is that of `own`, or else the one that limits."""
    ordered = batches.sort(pl.col(GROUP).ne_missing(own), "shelf_life", GROUP, nulls_last=True).head(
        MOST_BATCHES
    )
    bound, points = ordered.row(0, named=True), points.join(ordered, on=GROUP, how="semi")
    life, last = bound["shelf_life"], max(floats(points, "x"))
    crosses = life is not None and life <= FARTHEST * last
    t = np.linspace(min(0, *floats(points, "x")), 1.08 * max(last, life) if crosses else 1.5 * last, 50)

    def line(batch: dict[str, float]) -> np.ndarray:
        return batch["level"] + batch["slope"] * (t - batch["time"])

    margin, middle = np.hypot(bound["waist"], bound["flare"] * (t - bound["time"])), line(bound)
    # A side without a limit has no bound.
    low, high = (
        middle + sign * margin * (bound[side] is not None) for side, sign in zip(SIDES, (-1, 1), strict=True)
    )
    styles = dict(zip(sorted(ordered[GROUP].head(len(SERIES))), SERIES, strict=False))
    layers: list[Layer] = [Band(t, low, high, FIT if model == "common" else styles[bound[GROUP]])]
    for batch in ordered.reverse().iter_rows(named=True):
        style, rows = styles.get(batch[GROUP], FAINT), points.filter(pl.col(GROUP) == batch[GROUP])
        layers += [Line(t, line(batch), style, 0.35)] * (model != "common")
        layers.append(Points(floats(rows, "x"), floats(rows, "y"), style, 1.4))
    layers += [Line(t, middle, FIT, 0.4)] * (model == "common")
    layers += [Rule(y=bound[side]) for side in SIDES if bound[side] is not None]
    if crosses:
        height = (
            bound[bound["limit"]] if life else np.interp(0, t, low if bound["limit"] == "lower" else high)
        )
        layers += [Rule(x=life), Marks(np.array([life]), np.array([height]), ())]
    whose = "the line" if model == "common" else f"batch {bound[BATCH]}"
    caption = f"The shade ends at the confidence bound of {whose}." * any(low < high)
    caption += f" {ordered.height} of {batches.height:,} batches are drawn." * (batches.height > MOST_BATCHES)
    names = dict(ordered.select(GROUP, BATCH).iter_rows())
    legend = tuple((names[group], style) for group, style in styles.items())
    return Plot("", Axis(), Axis(), tuple(layers), MAIN, HEIGHT, caption.strip(), legend)

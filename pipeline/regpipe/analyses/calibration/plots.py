"""A run's curve and errors, and the slopes and controls across runs."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses.calibration import AcceptanceRules
from regpipe.report.groups import ANCHOR, NAME
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import (
    ALERT,
    DATA,
    FIT,
    HALF,
    MAIN,
    REFERENCE,
    SERIES,
    SIDE,
    Axis,
    Floats,
    Layer,
    Line,
    Name,
    Plot,
    Points,
    Rule,
    Style,
)

DECADES = 30  # highest over lowest, from which an axis is logarithmic
HEIGHT, DOT, MOST_NAMED_RUNS = 42, 1.7, 16
NO_LINE = (0, 99)  # in the legend
IS_CONTROL = pl.col("role") == "control"
KINDS = (
    ("Standard", pl.col("used"), replace(DATA, dashes=NO_LINE)),
    ("Not fitted", ~IS_CONTROL & ~pl.col("used"), replace(DATA, hollow=True)),
    ("Control", IS_CONTROL, Style(SERIES[2].colour, "^", NO_LINE)),
)


def spans_decades(values: Floats) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() >= DECADES * values.min())


def curve(known: pl.DataFrame, fit: pl.DataFrame, x: Axis, y: Axis) -> Plot:
    """`known` has the standards and controls with their `response`, and `fit` has `nominal` and `.fitted`."""
    line = Line(floats(fit, "nominal"), floats(fit, ".fitted"), FIT)
    heights = np.r_[line.y, floats(known.filter(pl.col("nominal") > 0), "response")]
    y = replace(y, log=x.log and not y.own_units and spans_decades(heights[np.isfinite(heights)]))
    shown = known.filter(pl.col("nominal") > 0) if x.log else known
    points, legend = _points(shown, "response")
    return Plot("Calibration curve", x, y, (line, *points), MAIN, HEIGHT, legend=legend)


def errors(known: pl.DataFrame, x: Axis, rules: AcceptanceRules | None) -> Plot:
    known = known.filter(pl.col("nominal") > 0)
    layers: list[Layer] = [
        Line(np.array([known["nominal"].min(), known["nominal"].max()], float), np.zeros(2), FIT, 0.25)
    ]
    if rules and (levels := floats(known.filter(~IS_CONTROL), "nominal")).size:
        # The lowest level's wider tolerance reaches halfway to the next.
        first, last = levels.min(), max(floats(known, "nominal"))
        step = np.sqrt(first * levels[levels > first].min(initial=last))
        limit = np.array([rules.at_lowest, rules.at_lowest, rules.tolerance, rules.tolerance])
        layers += [
            Line(np.array([first, step, step, last]), side * limit, REFERENCE, 0.3) for side in (-1, 1)
        ]
    layers += _points(known, "error_percent")[0]
    caption = "Dashes mark the tolerance." * bool(rules)
    return Plot("Error against concentration", x, Axis("Error (%)"), tuple(layers), SIDE, HEIGHT, caption)


def slopes(runs: pl.DataFrame, title: str, axis: str) -> Plot:
    """`runs` are in order, and numbered by `place`."""
    return _by_run(
        title, runs, Axis(axis), runs.with_columns(value="slope", failed="rejected"), (), "Rejected runs"
    )


def controls(runs: pl.DataFrame, title: str, rows: pl.DataFrame, rules: AcceptanceRules | None) -> Plot:
    rows = rows.with_columns(value=100 + pl.col("error_percent"), failed=pl.col("passed").eq_missing(False))
    limits = (100 - rules.tolerance, 100 + rules.tolerance) if rules else (100,)
    return _by_run(title, runs, Axis("Recovery (% of nominal)"), rows, limits, "Controls that fail")


def _by_run(
    title: str, runs: pl.DataFrame, axis: Axis, rows: pl.DataFrame, limits: tuple[float, ...], failures: str
) -> Plot:
    """A few runs are named down the side, and many are counted along the bottom."""
    named, layers = runs.height <= MOST_NAMED_RUNS, []
    for style, own in ((DATA, rows.filter(~pl.col("failed"))), (ALERT, rows.filter("failed"))):
        place, value = floats(own, "place"), floats(own, "value")
        layers.append(Points(value, -place, style, DOT) if named else Points(place, value, style))
    caption = f"{failures} are diamonds." * bool(rows["failed"].any())
    if not named:
        caption = f"From {runs[NAME][0]} to {runs[NAME][-1]}. {caption}"
        return Plot(
            title,
            Axis("Runs, in order"),
            axis,
            (*(Rule(y=y) for y in limits), *layers),
            HALF,
            HEIGHT,
            caption,
        )
    names = tuple(Name(-place, *rest) for place, *rest in runs.select("place", NAME, ANCHOR).iter_rows())
    side = Axis("In order, from the top", names=names, limits=(-runs.height - 0.6, -0.4))
    return Plot(
        title, axis, side, (*(Rule(x=x) for x in limits), *layers), HALF, 8 + 3.6 * runs.height, caption
    )


def _points(known: pl.DataFrame, column: str) -> tuple[list[Layer], tuple[tuple[str, Style], ...]]:
    kinds = [(name, rows, style) for name, holds, style in KINDS if (rows := known.filter(holds)).height]
    return (
        [Points(floats(rows, "nominal"), floats(rows, column), style, DOT, 0.9) for _, rows, style in kinds],
        tuple((name, style) for name, _, style in kinds),
    )

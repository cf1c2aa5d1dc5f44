"""A run's curve and errors, and the slopes and controls across runs."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses.calibration import AcceptanceRules
from regpipe.report.fitted import X
from regpipe.report.groups import ANCHOR, GROUP, NAME
from regpipe.report.plots import plot
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import DATA, HALF, Axis, Line, Plot, Points, Rule, Style

DECADES = 30  # highest over lowest, from which an axis is logarithmic
HEIGHT, DOT, MOST_RUNS, MOST_NAMED_RUNS = 42, 1.7, 300, 16
Layers = tuple[plot.Layer, ...]
NO_LINE = (0, 99)  # in the legend
IS_CONTROL, ABOVE_ZERO = pl.col("role") == "control", pl.col("nominal") > 0
KINDS = (
    ("Standard", pl.col("used"), replace(DATA, dashes=NO_LINE)),
    ("Not fitted", ~IS_CONTROL & ~pl.col("used"), replace(DATA, hollow=True)),
    ("Control", IS_CONTROL, Style(plot.SERIES[2].colour, "^", NO_LINE)),
)


def curve(known: pl.DataFrame, grid: pl.DataFrame, title: str, y: Axis) -> Plot:
    """`known` has the standards and controls, with their `response` and `.fitted`."""
    if log := _spans_decades(known.filter(ABOVE_ZERO)["nominal"]):
        known = known.filter(ABOVE_ZERO)
        y = replace(
            y, log=not y.own_units and _spans_decades(pl.concat([known["response"], known[".fitted"]]))
        )
    # An even grid alone is too coarse at the low end of a log axis.
    fit = pl.concat([grid.select(".fitted", nominal=X), known.filter("used")[".fitted", "nominal"]]).sort(
        "nominal"
    )
    points, legend = _points(known, "response")
    layers: Layers = (Line(floats(fit, "nominal"), floats(fit, ".fitted")), *points)
    return Plot("Calibration curve", Axis(title, log=log), y, layers, plot.MAIN, HEIGHT, legend=legend)


def errors(known: pl.DataFrame, x: Axis, rules: AcceptanceRules | None) -> Plot:
    known = known.filter(ABOVE_ZERO)
    levels, last = floats(known.filter(~IS_CONTROL), "nominal"), floats(known, "nominal").max()
    # The lowest level's wider tolerance reaches halfway to the next.
    step = np.sqrt(levels.min() * levels[levels > levels.min()].min(initial=last))
    along = np.array([levels.min(), step, step, last])
    lines = [Line(along, np.zeros(4), width=0.25)]
    if rules:
        limit = np.repeat([rules.at_lowest, rules.tolerance], 2)
        lines += [Line(along, side * limit, plot.REFERENCE, 0.3) for side in (-1, 1)]
    layers: Layers = (*lines, *_points(known, "error_percent")[0])
    caption = "Dashes mark the tolerance." * bool(rules)
    return Plot("Error against concentration", x, Axis("Error (%)"), layers, plot.SIDE, HEIGHT, caption)


def across_runs(
    runs: pl.DataFrame, controls: pl.LazyFrame, rules: AcceptanceRules | None, slope: str, of: str
) -> list[Plot]:
    """`runs` are in order. A few are named down the side, and many are counted along the bottom."""
    shown = runs.with_row_index("place", 1).tail(MOST_RUNS)

    def by_run(title: str, axis: Axis, rows: pl.DataFrame, limits: list[float], failures: str) -> Plot:
        kinds = ((DATA, rows.filter(~pl.col("failed"))), (plot.ALERT, rows.filter("failed")))
        points = [Points(floats(own, "place"), floats(own, "value"), style) for style, own in kinds]
        caption = f"{failures} are diamonds." * bool(rows["failed"].any())
        if runs.height > MOST_NAMED_RUNS:
            caption = f"The last {shown.height}, from {shown[NAME][0]} to {shown[NAME][-1]}. {caption}"
            layers: Layers = (*(Rule(y=y) for y in limits), *points)
            return Plot(title + of, Axis("Runs, in order"), axis, layers, HALF, HEIGHT, caption)
        names = tuple(plot.Name(-place, *rest) for place, *rest in shown["place", NAME, ANCHOR].rows())
        side = Axis("In order, from the top", names=names, limits=(-runs.height - 0.6, -0.4))
        layers = (
            *(Rule(x=x) for x in limits),
            *(Points(each.y, -each.x, each.style, DOT) for each in points),
        )
        return Plot(title + of, axis, side, layers, HALF, 8 + 3.6 * runs.height, caption)

    slopes = shown.with_columns(value="slope", failed="rejected")
    found = [by_run("Slope by run", Axis(slope), slopes, [], "Rejected runs")]
    rows = controls.join(shown.lazy(), on=GROUP, maintain_order="left").collect(engine="streaming")
    rows = rows.with_columns(value=100 + pl.col("error_percent"), failed=pl.col("passed").eq_missing(False))
    if rows.height:
        limits = [100 - rules.tolerance, 100 + rules.tolerance] if rules else [100.0]
        found.append(by_run("Controls by run", Axis("Recovery (%)"), rows, limits, "Controls that fail"))
    return found


def _spans_decades(values: pl.Series) -> bool:
    return bool(0 < DECADES * values.to_numpy().min() <= values.to_numpy().max())


def _points(known: pl.DataFrame, column: str) -> tuple[list[Points], tuple[tuple[str, Style], ...]]:
    kinds = [(name, rows, style) for name, holds, style in KINDS if (rows := known.filter(holds)).height]
    points = [Points(floats(rows, "nominal"), floats(rows, column), style, DOT) for _, rows, style in kinds]
    return points, tuple((name, style) for name, _, style in kinds)

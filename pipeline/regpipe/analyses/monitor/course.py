"""A group's rows in time order: actual and expected, and their cumulative difference."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regpipe.analyses.monitor import OUTSIDE
from regpipe.model.ordering import time_order
from regpipe.model.own_units import log_rate
from regpipe.report.groups import GROUP, attach
from regpipe.report.plots.of_group import floats, response_axis
from regpipe.report.plots.plot import ALERT, DATA, FAINT, FIT, HALF, Axis, Line, Plot, Points, Rule, Style
from regpipe.report.rows import USED, as_number, passes
from regpipe.report.sections import Subject

TIME = ".time"
MOST_POINTS, MOST_RULES, REGULAR = 800, 6, 0.95
HEIGHT = 38  # mm
REPORTING = Style("#1c2733", "^")


@dataclass(frozen=True)
class Course:
    rows: pl.DataFrame  # `.time`, `.period`, `.actual`, `.fitted`, `.cusum` and `.counted`
    pooled: int  # so many rows make one point
    absent: int  # reporting times that have no row at all


def courses(subject: Subject, groups: pl.DataFrame) -> dict[int, Course]:
    run, found = subject.run, {}
    names = [str(run.model.order_by), ".period", ".fitted", ".resid", ".cusum"]
    for some in passes(groups.with_columns(nobs=pl.col("nobs") + pl.col("n_excluded"))):
        rows = attach(run.rows(), some, run.keys, run.model.group_by)
        rows = rows.filter(USED | pl.col(".excluded").is_in(OUTSIDE) | (pl.col(".period") == "reporting"))
        rows = rows.select(GROUP, pl.col(names[0]).alias(TIME), *names[1:], ".excluded").drop_nulls(TIME)
        for (number,), own in rows.collect(engine="streaming").partition_by(GROUP, as_dict=True).items():
            found[number] = _course(own[time_order(own[TIME])])
    return found


def _course(rows: pl.DataFrame) -> Course:
    dtype, period = rows.schema[TIME], pl.col(".period")
    rows = rows.with_columns(
        pl.col(TIME).rle_id().cast(pl.Float64) + 1 if dtype == pl.String else as_number(TIME, dtype),
        pl.when(USED | pl.col(".excluded").is_in(OUTSIDE))
        .then(pl.col(".fitted") + pl.col(".resid"))
        .alias(".actual"),
        pl.col(".cusum").cum_count().alias(".counted"),
    )
    pooled, absent = -(-rows.height // MOST_POINTS), _absent(rows)
    if pooled > 1:
        runs = period.rle_id().alias(".run")
        pools = rows.drop_nulls(".actual").group_by(
            runs, pl.int_range(pl.len()) // pooled, maintain_order=True
        )
        rows = pools.agg(
            pl.col(TIME, ".actual", ".fitted").mean(), pl.col(".period", ".cusum", ".counted").last()
        )
    return Course(rows, pooled, absent)


def _absent(rows: pl.DataFrame) -> int:
    """Only a baseline at even steps shows when a row was due."""
    baseline, reporting = (
        np.diff(floats(rows.filter(pl.col(".period") == name), TIME)) for name in ("baseline", "reporting")
    )
    step = float(np.median(baseline)) if len(baseline) else 0
    if step <= 0 or np.mean(np.abs(baseline / step - 1) < 0.15) < REGULAR:
        return 0
    # A stretch of other rows between two reporting rows is no gap.
    is_reporting = (rows[".period"] == "reporting").fill_null(False).to_numpy()
    adjacent = np.diff(np.flatnonzero(is_reporting)) == 1
    return int(np.maximum(np.round(reporting[adjacent] / step) - 1, 0).sum())


def plots(subject: Subject, course: Course, is_off: bool) -> list[Plot]:
    rows, labels, model = course.rows, subject.labels, subject.run.model
    order_by, response = str(model.order_by), model.parsed.response
    is_text = any(each.name == order_by and each.kind == "text" for each in subject.run.manifest.data.columns)
    time = Axis(labels.title(order_by) + ", counted from the first" * is_text, labels.is_dated(order_by))
    x, actual, fitted, cusum = (floats(rows, name) for name in (TIME, ".actual", ".fitted", ".cusum"))
    period = rows[".period"].to_numpy()
    changes = np.flatnonzero(period[1:] != period[:-1])
    rules = [Rule(x=(x[at] + x[at + 1]) / 2) for at in changes if len(changes) <= MOST_RULES]
    later = replace(REPORTING, colour=ALERT.colour) if is_off else REPORTING
    styles = {"baseline": DATA, "reporting": later, None: FAINT}
    shown = {name: style for name, style in styles.items() if (period == name).any()}
    points = [Points(x[period == name], actual[period == name], style) for name, style in shown.items()]
    over_time = Plot(
        "Actual values, and the line of those expected",
        time,
        response_axis(labels, response),
        (*rules, Line(x, fitted, FIT, 0.2, 0.7), *points),
        HALF,
        HEIGHT,
        f"Each point is the mean of {course.pooled:,} rows." * (course.pooled > 1),
        tuple((name or "neither", style) for name, style in shown.items()),
    )
    if not (counted := np.isfinite(cusum)).any():
        return [over_time]
    unit = labels.unit(response)
    if rate := log_rate(response):
        cusum, unit = 100 * np.expm1(rate * cusum / np.maximum(floats(rows, ".counted"), 1)), "%"
    x, cusum = x[counted], cusum[counted]
    return [
        over_time,
        Plot(
            "Typical difference so far" if rate else "Cumulative difference",
            time,
            Axis("Actual less expected" + f" ({unit})" * bool(unit)),
            (Rule(y=0), Line(x, cusum, later), Points(x[-1:], cusum[-1:], later, 1.6, 1)),
            HALF,
            HEIGHT,
        ),
    ]

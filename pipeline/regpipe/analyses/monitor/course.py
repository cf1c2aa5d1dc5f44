"""A group's rows in time order: actual and expected, and their cumulative difference."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regpipe.analyses.monitor import OUTSIDE
from regpipe.analyses.monitor.totals import ratio_rate
from regpipe.model.ordering import time_order
from regpipe.report.groups import GROUP, attach
from regpipe.report.numbers import cell
from regpipe.report.plots.of_group import floats, response_axis
from regpipe.report.plots.plot import ALERT, DATA, FAINT, FIT, HALF, Axis, Line, Plot, Points, Rule, Style
from regpipe.report.rows import USED, as_number, passes
from regpipe.report.sections import Subject

TIME = ".time"
MOST_POINTS, MOST_RULES, REGULAR = 800, 6, 0.95
IS_REPORTING = pl.col(".period") == "reporting"
HEIGHT = 38  # mm
REPORTING = Style("#1c2733", "^")


@dataclass(frozen=True)
class Course:
    rows: pl.DataFrame  # `.time`, `.period`, `.actual`, `.fitted`, `.cusum` and `.counted`
    pooled: int  # so many rows make one point
    absent: int  # reporting times that have no row at all
    ends_early: str  # the group's last reporting time, if other groups go on well past it


def courses(subject: Subject, groups: pl.DataFrame) -> dict[int, Course]:
    run, found = subject.run, {}
    time = pl.col(str(run.model.order_by)).alias(TIME)
    latest = run.rows().filter(IS_REPORTING).select(time.max()).collect(engine="streaming")
    for some in passes(groups.with_columns(nobs=pl.col("nobs") + pl.col("n_excluded"))):
        rows = attach(run.rows(), some, run.keys, run.model.group_by)
        rows = rows.select(GROUP, time, ".period", ".fitted", ".resid", ".cusum", ".excluded").drop_nulls(
            TIME
        )
        for (number,), own in rows.collect(engine="streaming").partition_by(GROUP, as_dict=True).items():
            found[number] = _course(own[time_order(own[TIME])], latest)
    return found


def _course(rows: pl.DataFrame, latest: pl.DataFrame) -> Course:
    dtype, period, early = rows.schema[TIME], pl.col(".period"), _ends_early(rows, latest)
    rows = rows.with_columns(
        pl.col(TIME).rle_id().cast(pl.Float64) + 1 if dtype == pl.String else as_number(TIME, dtype),
        (pl.col(".fitted") + pl.col(".resid")).alias(".actual"),
        pl.col(".cusum").cum_count().alias(".counted"),
    )
    absent = _absent(rows)
    rows = rows.filter(USED | pl.col(".excluded").is_in(OUTSIDE))
    pooled = -(-rows.height // MOST_POINTS)
    if pooled > 1:
        runs = period.rle_id().alias(".run")
        pools = rows.drop_nulls(".actual").group_by(
            runs, pl.int_range(pl.len()) // pooled, maintain_order=True
        )
        rows = pools.agg(
            pl.col(TIME, ".actual", ".fitted").mean(), pl.col(".period", ".cusum", ".counted").last()
        )
    return Course(rows, pooled, absent, early)


def _ends_early(rows: pl.DataFrame, latest: pl.DataFrame) -> str:
    """Well past is by over twice the group's longest pause between two rows."""
    dtype, own = rows.schema[TIME], rows.filter(IS_REPORTING).select(TIME).tail(1)
    if dtype == pl.String or own.is_empty():
        return ""
    times, end, other = (floats(each.select(as_number(TIME, dtype)), TIME) for each in (rows, own, latest))
    return cell(own.item()) * bool(other[0] - end[0] > 2 * np.diff(times).max(initial=0))


def _absent(rows: pl.DataFrame) -> int:
    """Only a baseline at even steps shows when a row was due."""
    times, period = floats(rows, TIME), rows[".period"].to_numpy()
    # A stretch of other rows between two rows of a period is no gap.
    baseline, reporting = (
        np.diff(times)[(period[1:] == name) & (period[:-1] == name)] for name in ("baseline", "reporting")
    )
    step = float(np.median(baseline)) if len(baseline) else 0
    if step <= 0 or np.mean(np.abs(baseline / step - 1) < 0.15) < REGULAR:
        return 0
    return int(np.maximum(np.round(reporting / step) - 1, 0).sum())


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
    unit = labels.unit(response)
    if rate := ratio_rate(response):
        with np.errstate(over="ignore"):
            cusum, unit = 100 * np.expm1(rate * cusum / np.maximum(floats(rows, ".counted"), 1)), "%"
    if not (counted := np.isfinite(cusum)).any():
        return [over_time]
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

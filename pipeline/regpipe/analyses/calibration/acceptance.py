"""Which standards and controls pass, which standard a refit drops, and whether a run is accepted."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses.calibration import CONTROL_LEVELS, AcceptanceRules
from regpipe.analyses.calibration.curves import Curves
from regpipe.core.arrays import Flags, Floats, Ints, defined
from regpipe.errors import DataError
from regpipe.model.groups import GROUP
from regpipe.tables.part import Part

ROUNDING = 1e-9  # in per cent: an error of exactly 15 passes
MOST_STANDARDS, PAIRS_AT_ONCE = 1_000, 2**20
WIDE_RANGE = 10  # highest over lowest, from which weights can help


def tolerances(rules: AcceptanceRules, is_lowest: Flags) -> Floats:
    return np.where(is_lowest, rules.at_lowest, rules.tolerance) + ROUNDING


def error_percent(found: Floats, nominal: Floats) -> Floats:
    return defined(nominal != 0, 100 * (found - nominal) / nominal)


def next_to_drop(part: Part, tolerance: Floats) -> tuple[Ints, Flags]:
    """The row that each failing run drops next, and all the rows of those runs. `part` has only standards."""
    plan, curves, group = part.plan, Curves.of(part), part.plan.groups.of_row
    nominal, response = (
        plan.rows.values.column(plan.design.formula.predictor_columns[0]).high,
        plan.rows.response,
    )

    def excess(curves: Curves, at: Ints, rows: Ints) -> Floats:
        error = error_percent(curves.solve(response[rows], at), nominal[rows])
        return np.where(np.isnan(error), np.inf, np.abs(error) - tolerance[rows])

    used = plan.usable.rows[curves.exists[group[plan.usable.rows]]]
    now = np.zeros(len(group))
    now[used] = excess(curves, group[used], used)
    failing = (np.bincount(group, now > 0) > 0) & (plan.usable.counts > plan.model.min_rows)
    if not failing.any():
        return used[:0], failing[group]
    if (most := plan.usable.counts[failing].max()) > MOST_STANDARDS:
        raise DataError(
            f"A run has {most:,} standards, and calibration.refit takes at most {MOST_STANDARDS:,}. "
            "Name the run's column in model.group_by, or set refit = false."
        )
    rows = used[failing[group[used]]]
    without = _left_out(part, curves, rows, nominal[rows])
    fails = (excess(without, np.arange(len(rows)), rows) > 0) & np.isfinite(without.direction)
    rows, without = rows[fails], without.only(np.flatnonzero(fails))

    counts, others = plan.usable.counts[group[rows]], np.zeros(len(rows))
    for some in np.array_split(np.arange(len(rows)), 1 + counts.sum() // PAIRS_AT_ONCE):
        at, sizes = np.repeat(some, counts[some]), counts[some]
        first = plan.usable.starts[group[rows[some]]] - (np.cumsum(sizes) - sizes)
        fellows = plan.usable.rows[np.repeat(first, sizes) + np.arange(len(at))]
        others += np.bincount(at, excess(without, at, fellows) > 0, len(rows))
    rows = rows[np.lexsort((rows, -now[rows], others, group[rows]))]
    runs, best = np.unique(group[rows], return_index=True)
    return rows[best], np.isin(group, runs)


def _left_out(part: Part, curves: Curves, rows: Ints, nominal: Floats) -> Curves:
    """Each row's curve as it would be without that row: R's `dfbeta`, which takes no further fit."""
    group, by_row, weights = part.plan.groups.of_row[rows], part.results.by_row, part.plan.rows.weights
    pull = by_row[".resid"][rows] / defined(by_row[".hat"][rows] < 1 - 1e-9, 1 - by_row[".hat"][rows])
    pull *= 1 if weights is None else weights[rows]
    own, along = curves.only(group), np.array(np.broadcast_arrays(*curves.along(nominal, group)))
    # The range shrinks to the next standard where the row is at its end.
    order = np.lexsort((nominal, group))
    lowest, highest, ordered = own.lowest.copy(), own.highest.copy(), nominal[order]
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    ends = np.r_[starts[1:], len(rows)] - 1
    lowest[order[starts]] = np.maximum(ordered[np.minimum(starts + 1, ends)], lowest[order[starts]])
    highest[order[ends]] = ordered[np.maximum(ends - 1, starts)]
    change = (own.basis * along).sum(axis=1) * pull
    return replace(own, centred=own.centred - change, lowest=lowest, highest=highest)


def verdicts(known: pl.DataFrame, runs: pl.DataFrame, rules: AcceptanceRules) -> pl.DataFrame:
    """`runs`, with the counts that the rules ask for and which of the rules each run breaks."""
    levels = (
        known.lazy()
        .filter(pl.col("passed").is_not_null())
        .group_by(GROUP, "is_control", "nominal")
        .agg(
            of=pl.len().cast(pl.Int64),
            ok=pl.col("passed").sum().cast(pl.Int64),
            missed=(~pl.col("passed") & pl.col("error_percent").is_not_null()).any(),
        )
        .join(runs.lazy().select(GROUP, "lowest", "highest"), on=GROUP)
        .with_columns(
            inside=pl.col("nominal").is_between("lowest", "highest"), share=pl.col("ok") / pl.col("of")
        )
        .collect()
        .lazy()
    )
    standards = (
        levels.filter(~pl.col("is_control"))
        .sort("nominal")
        .group_by(GROUP)
        .agg(
            standards=pl.sum("of"),
            standards_ok=pl.sum("ok"),
            levels_ok=(pl.col("share") >= 0.5).sum(),
            narrowed=(~pl.col("inside") & (pl.col("nominal") > 0)).any(),
            # The top pins an unweighted fit, and leaves the bottom to stray.
            misses_low=pl.col("missed").head(2).all()
            & (pl.last("share") == 1)
            & (pl.last("nominal") >= WIDE_RANGE * pl.first("nominal")),
        )
    )
    controls = (
        levels.filter("is_control")
        .sort("share", "nominal")
        .group_by(GROUP)
        .agg(
            controls=pl.sum("of"),
            controls_ok=pl.sum("ok"),
            weakest=pl.first("nominal"),
            weakest_ok=pl.first("ok"),
            weakest_of=pl.first("of"),
            levels_inside=pl.sum("inside"),
        )
    )
    broken = {
        "few_standards": pl.col("standards_ok") < rules.standards * pl.col("standards") - ROUNDING,
        "few_levels": pl.col("levels_ok") < rules.levels,
        "few_controls": 3 * pl.col("controls_ok") < 2 * pl.col("controls"),
        "weak_level": 2 * pl.col("weakest_ok") < pl.col("weakest_of"),
        "too_narrow": pl.col("narrowed") & (pl.col("levels_inside") < CONTROL_LEVELS),
    }
    return (
        runs.lazy()
        .join(standards, on=GROUP, how="left", maintain_order="left")
        .join(controls, on=GROUP, how="left", maintain_order="left")
        .with_columns(**{name: rule.fill_null(False) for name, rule in broken.items()})
        .with_columns(
            accepted=pl.when(~pl.col("turns")).then(~pl.any_horizontal("no_curve", "flat", *broken)),
            standards_passed=pl.col("standards_ok") / pl.col("standards"),
            controls_passed=pl.col("controls_ok") / pl.col("controls"),
        )
        .collect()
    )

"""Each group's `status`, and the `note` that explains it."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Flags
from regpipe.model.design import MAX_COEFFICIENTS
from regpipe.model.fitting import FitArrays
from regpipe.model.groups import GROUP
from regpipe.model.plan import Plan

STATUSES = ("empty", "skipped", "aliased", "saturated", "ok")
TERMS_NAMED = 3

Note = pl.LazyFrame | None  # `.group` and `note`; None where it applies to no group


def status(results: FitArrays) -> pl.Series:
    plan, df_residual = results.plan, results.group("df_residual")
    applies = [
        plan.usable.counts == 0,
        ~plan.fitted,
        plan.usable.counts - df_residual < plan.width,
        df_residual == 0,
    ]
    return pl.Series(STATUSES).gather(np.select(applies, range(len(applies)), len(applies)))


def note(results: FitArrays, coefficients: pl.DataFrame) -> pl.Series:
    plan, count = results.plan, len(results.plan.groups)
    blank = pl.Series(dtype=pl.String).clear(count)
    notes = [*_why_not_fitted(plan), *_left_out(plan, coefficients), *_limits(results)]
    if not (made := [each for each in notes if each is not None]):
        return blank
    joined = pl.concat(made).group_by(GROUP).agg(pl.col("note").str.join("; ")).collect()
    return blank.scatter(joined[GROUP], joined["note"])


def _noted(where: Flags, text: str | pl.Expr, **by_group: np.ndarray) -> Note:
    if not where.any():
        return None
    columns = {GROUP: np.flatnonzero(where)} | {name: each[where] for name, each in by_group.items()}
    frame = pl.LazyFrame(columns).with_columns(note=pl.lit(text) if isinstance(text, str) else text)
    return frame.select(GROUP, "note")


def _why_not_fitted(plan: Plan) -> list[Note]:
    rows, model = plan.usable.counts, plan.model
    too_wide = (rows > 0) & (plan.width > MAX_COEFFICIENTS)
    few = pl.format("fewer usable rows ({}) than min_rows ({})", "rows", pl.lit(model.min_rows))
    notes = [
        _noted(rows == 0, "no usable row"),
        _noted((rows > 0) & (rows < model.min_rows), few, rows=rows),
        _noted(plan.has_negative_weight, f"a weight ({model.weights}) is negative"),
    ]
    limit = f"more coefficients than the limit of {MAX_COEFFICIENTS:,}"
    for index, factor in enumerate(plan.design.factors if too_wide.any() else ()):
        why = pl.format("{}: {} has {} levels", pl.lit(limit), pl.lit(factor.label), "levels")
        most = plan.level_counts.argmax(axis=1) == index
        notes.append(_noted(too_wide & most, why, levels=plan.level_counts[:, index]))
    return notes if plan.design.factors else [*notes, _noted(too_wide, limit)]


def _left_out(plan: Plan, coefficients: pl.DataFrame) -> list[Note]:
    term, more = pl.col("term"), pl.len().cast(pl.Int64) - TERMS_NAMED
    aliased = pl.concat_str(
        term.head(TERMS_NAMED).str.join(", "),
        pl.when(more > 0).then(pl.format(" and {} more", more)),
        pl.when(pl.len() > 1)
        .then(pl.lit(" are constant or repeat earlier terms, and are left out"))
        .otherwise(pl.lit(" is constant or repeats earlier terms, and is left out")),
        ignore_nulls=True,
    )
    notes: list[Note] = []
    if coefficients["estimate"].has_nulls():
        notes.append(
            coefficients.lazy().filter(pl.col("estimate").is_null()).group_by(GROUP).agg(note=aliased)
        )
    for index, factor in enumerate(plan.design.factors):
        if any(factor == each for _, each in plan.design.contrasted):
            single = plan.fitted & (plan.level_counts[:, index] == 1)
            notes.append(
                _noted(single, f"{factor.label} has only one level here, so its contrasts are left out")
            )
    return notes


def _limits(results: FitArrays) -> list[Note]:
    df, constant = results.group("df_residual"), results.group("constant") == 1
    collapsed = results.group("collapsed") == 1
    exact = (results.group("sigma") == 0) & ~constant & ~collapsed
    notes = [
        _noted(df == 0, "as many coefficients as rows, so there are no errors or tests"),
        _noted(constant & (df > 0), "the response is constant"),
        _noted(exact, "the fit is exact, to within rounding"),
        _noted(collapsed, "over half of the rows lie exactly on the Huber fit, so it has no scale or errors"),
        _noted(results.group("converged") == 0, "the Huber fit did not converge"),
    ]
    if (kind := results.plan.model.standard_errors) != "classical" and results.by_column:
        unknown = np.isnan(results.by_column["std_error"]) & ~np.isnan(results.by_column["estimate"])
        lacking = np.bincount(results.plan.columns.owner[unknown], minlength=len(df)) > 0
        cause = "one cluster" if kind == "cluster" else "one row, or on rows without scatter"
        notes.append(
            _noted(lacking & (df > 0), f"a coefficient has no {kind} error, since it rests on {cause}")
        )
    return notes

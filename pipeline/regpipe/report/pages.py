"""One group -> the content of its page."""

from dataclasses import replace

import numpy as np

from regpipe.report import tables
from regpipe.report.content import Column, GroupPage, Table
from regpipe.report.findings import finding
from regpipe.report.fitted import Group
from regpipe.report.group_plots import Plotter, floats
from regpipe.report.groups import NAME, Record
from regpipe.report.labels import Labels
from regpipe.report.numbers import MINUS, cell, count, digits_for, interval, number, percent, within
from regpipe.report.rows import COUNT, RESIDUAL
from regpipe.report.sentences import Wording
from regpipe.report.shape import Shape
from regpipe.report.tables import figures
from regpipe.runs.saved import SavedRun

LARGEST_RESIDUALS, MOST_INPUT_COLUMNS, MOST_REASONS, MOST_COEFFICIENTS = 3, 4, 3, 100


def anchor(group: int) -> str:
    return f"group-{group + 1}"


def page(run: SavedRun, shape: Shape, labels: Labels, group: Group, adjusted: bool) -> GroupPage:
    glance = group.glance
    bare = GroupPage(
        glance[NAME],
        anchor(group.number),
        {name: glance[key] for key, name in zip(run.keys, run.model.group_by, strict=True)},
        {name: value for name, value in glance.items() if not name.startswith(".")},
        [{k: v for k, v in row.items() if not k.startswith(".")} for row in group.coefficients],
        _rows(group),
        [finding(row) for row in group.findings],
        _note(group),
    )
    if not group.coefficients or not group.residuals:
        return bare
    wording = Wording(shape, labels, group)
    crowded = bool(group.findings) or group.added_variables is not None
    plotter = Plotter(shape, labels, group, 42 if crowded else 62)
    by_hand = _by_hand(shape, labels, group)
    return replace(
        bare,
        sentences=wording.sentences(),
        remarks=[*wording.remarks(), *_remarks(shape, group)],
        plots=[replace(plotter.main(), caption=wording.caption()), plotter.residuals()],
        added_variable_plots=plotter.added_variables(),
        diagnostic_plots=plotter.diagnostics() if group.findings else [],
        tables=_tables(shape, labels, group, adjusted) | ({"summaries": by_hand[0]} if by_hand else {}),
        by_hand=by_hand[1] if by_hand else [],
    )


def _rows(group: Group) -> str:
    fitted = "used" if group.coefficients else "usable"
    text = f"{count(group.glance['nobs'] or 0, 'row')} {fitted}"
    if not group.exclusions:
        return text
    reasons = [
        f"{each['.excluded']}: {'row' if each[COUNT] == 1 else f'{each[COUNT]:,}, from row'} {each['.row']}"
        for each in group.exclusions[:MOST_REASONS]
    ]
    more = "; and others" * (len(group.exclusions) > MOST_REASONS)
    return f"{text}, {group.glance['n_excluded']:,} excluded ({'; '.join(reasons)}{more})"


def _note(group: Group) -> str:
    note = group.glance["note"]
    if not note or any(note.casefold() in each["message"].casefold() for each in group.findings):
        return ""
    return f"Note: {note.removesuffix('.')}."


def _remarks(shape: Shape, group: Group) -> list[str]:
    remarks = []
    if group.drawn.height < group.glance["nobs"]:
        remarks.append(
            f"The plots show {group.drawn.height:,} of the rows: a random sample, and more of those far from "
            "the fit, the farthest included."
        )
    if shape.model.weights:
        remarks.append("Larger points have more weight.")
    if met := [row["check"] for row in group.checks if row["passed"]]:
        remarks.append(f"Check{'s' * (len(met) > 1)} met: {'; '.join(met)}.")
    return remarks


def _tables(shape: Shape, labels: Labels, group: Group, adjusted: bool) -> dict[str, Table]:
    model = shape.model
    coefficients = tables.coefficients(group.coefficients[:MOST_COEFFICIENTS], model, adjusted)
    if (total := len(group.coefficients)) > MOST_COEFFICIENTS:
        cut = f"The first {MOST_COEFFICIENTS} of {total:,}; the table “coefficients” has them all. "
        coefficients = replace(coefficients, note=cut + coefficients.note)
    found = {"coefficients": coefficients, "fit": tables.fit(group.glance, model)}
    if group.residuals:
        found["residuals"] = tables.residual_quantiles(group.residuals.quartiles, model)
    if group.anova and group.glance["df"] and not shape.has_slope:  # for one slope it repeats the F test
        found["anova"] = tables.anova(group.anova, model)
    if group.glance["sigma"]:
        found["largest_residuals"] = _largest_residuals(shape, labels, group)
    if group.predictions:
        found["predictions"] = _predictions(shape, labels, group)
    return found


def _by_hand(shape: Shape, labels: Labels, group: Group) -> tuple[Table, list[str]] | None:
    glance, formula = group.glance, shape.formula
    mean_x, mean_y, sd_x, sd_y, r = (glance.get(name) for name in ("mean_x", "mean_y", "sd_x", "sd_y", "r"))
    if not shape.has_slope or mean_x is None or mean_y is None:
        return None
    x, y = number(mean_x, digits_for(mean_x, sd_x, 5)), number(mean_y, digits_for(mean_y, sd_y, 5))
    rows = [("mean(x)", x), ("mean(y)", y), ("sd(x)", number(sd_x, 5)), ("sd(y)", number(sd_y, 5))]
    title = "Weighted summaries" if shape.model.weights else "Summaries"
    table = tables.pairs(title, [*rows, ("r", number(r, 5))], 0.7)
    names = f"x is {labels.name(formula.variables[0].argument)} and y is {labels.name(formula.response)}."
    if not formula.intercept or formula.offsets or r is None or not sd_x or sd_y is None:
        return table, [names]
    slope, (first, second) = r * sd_y / sd_x, group.coefficients
    # The two formulas are only printed where they do give this fit.
    if second["estimate"] is None or not np.isclose(slope, second["estimate"], 1e-6, 1e-9 * sd_y / sd_x):
        return table, [names]
    shown = number(slope, digits_for(slope * mean_x, sd_y, 5))
    return table, [
        f"By hand, where {names[:-1]}:",
        f"slope = r · sd(y) / sd(x) = {number(r, 5)} · {rows[3][1]} / {rows[2][1]} = {shown}",
        f"intercept = mean(y) {MINUS} slope · mean(x) = {y} {MINUS} {_operand(shown)} · {_operand(x)} = "
        + within(first["estimate"], first["std_error"]),
    ]


def _operand(text: str) -> str:
    return f"({text})" if text.startswith(MINUS) else text


def _largest_residuals(shape: Shape, labels: Labels, group: Group) -> Table:
    order = np.argsort(-np.abs(floats(group.drawn, RESIDUAL)), kind="stable")
    rows = group.drawn[order[:LARGEST_RESIDUALS]].to_dicts()
    miss = min(abs(row[".resid"]) for row in rows)
    columns = [
        Column("Row", [str(row[".row"]) for row in rows], 0.7, text=True),
        *(
            [Column("File", [cell(row[".file"]) for row in rows], 1.6, text=True)]
            if ".file" in rows[0]
            else []
        ),
        *_inputs(shape, labels, rows),
        figures("Observed", (within(row[".response"], miss) for row in rows)),
        figures("Fitted", (within(row[".fitted"], miss) for row in rows)),
        figures("Residual", (number(row[".resid"]) for row in rows)),
        figures("Standardized", (number(row[".std_resid"]) for row in rows)),
    ]
    return Table("Largest residuals" + ", by their weighted size" * bool(shape.model.weights), columns)


def _predictions(shape: Shape, labels: Labels, group: Group) -> Table:
    rows, level = group.predictions, percent(shape.model.level)
    fitted = [
        within(row[".fitted"], row[".conf_high"] and row[".fitted"] and row[".conf_high"] - row[".fitted"])
        for row in rows
    ]
    columns = [
        *_inputs(shape, labels, rows),
        figures("Predicted", fitted),
        Column(f"{level} for the mean", [interval(row[".conf_low"], row[".conf_high"]) for row in rows], 1.7),
        Column(
            f"{level} for a new row", [interval(row[".pred_low"], row[".pred_high"]) for row in rows], 1.7
        ),
    ]
    if any(row.get(".resid") is not None for row in rows):
        columns.append(figures("Residual", (number(row[".resid"]) for row in rows)))
    notes = [
        "not estimable" if row[".fitted"] is None else "outside the data" * bool(row[".extrapolated"])
        for row in rows
    ]
    if any(notes):
        columns.append(Column("", notes, 1.2))
    total = rows[0][COUNT]
    cut = f"The first {len(rows)} of {total:,}; the table “predictions” has them all." * (total > len(rows))
    return Table(f"Predictions of {labels.title(shape.formula.response)}", columns, cut)


def _inputs(shape: Shape, labels: Labels, rows: list[Record]) -> list[Column]:
    names = [name for name in shape.formula.predictor_columns if name in rows[0]]
    return [
        Column(
            labels.title(name), [cell(row[name], 10) for row in rows], 1.5 if len(names) == 1 else 1.1, True
        )
        for name in names[:MOST_INPUT_COLUMNS]
    ]

"""One group -> the content of its page."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.report.content import Finding, GroupPage, Table, TableColumn
from regpipe.report.fitted import Group, gather
from regpipe.report.groups import ANCHOR, NAME, Record
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import MINUS, Format, cell, cells, count, digits_for, moment, number, within
from regpipe.report.pdf.layout import TALLEST_MAIN
from regpipe.report.plots.of_group import Plotter, floats
from regpipe.report.rows import COUNT, RESIDUAL, passes
from regpipe.report.sections import Subject
from regpipe.report.words import tables
from regpipe.report.words.equation import caption, remarks
from regpipe.report.words.findings import label
from regpipe.report.words.labels import Labels
from regpipe.report.words.rows import unused
from regpipe.report.words.sentences import Wording, poor_fit
from regpipe.report.words.tables import figures
from regpipe.schema.analysis import LOW_R_SQUARED

LARGEST_RESIDUALS, MOST_INPUT_COLUMNS, MOST_REASONS, MOST_COEFFICIENTS = 3, 4, 3, 100


def pages(subject: Subject, groups: pl.DataFrame) -> Iterator[GroupPage]:
    run, shape = subject.run, subject.shape
    adjusted = subject.groups.height > 1 and not run.partial
    for some in passes(groups):
        gathered = [(writer, writer.gather(some)) for writer in subject.writers]
        for group in gather(run, shape, some):
            page = _page(subject, group, adjusted)
            for writer, by_number in gathered:
                page = writer.page(page, group, by_number.get(group.number))
            yield page


def _page(subject: Subject, group: Group, adjusted: bool) -> GroupPage:
    run, shape, labels, glance = subject.run, subject.shape, subject.labels, group.glance
    bare = GroupPage(
        glance[NAME],
        glance[ANCHOR],
        {name: glance[key] for key, name in zip(run.keys, run.model.group_by, strict=True)},
        {name: value for name, value in glance.items() if not name.startswith(".")},
        [{k: v for k, v in row.items() if not k.startswith(".")} for row in group.coefficients],
        _rows(group),
        [finding(row) for row in group.findings],
        _note(group),
    )
    if not group.coefficients or not group.residuals:
        return bare
    plotter = Plotter(shape, labels, group)
    main, by_hand = plotter.main(), _by_hand(shape, labels, group)
    poor = "" if LOW_R_SQUARED in run.quieted else poor_fit(shape, labels, group)
    return replace(
        bare,
        note=" ".join(filter(None, [bare.note, poor])),
        sentences=Wording(shape, labels, group).sentences(),
        remarks=[*remarks(shape, labels, group), *_remarks(shape, group)],
        plots=[
            replace(main, caption=caption(shape, labels, group)),
            plotter.residuals(min(main.height, TALLEST_MAIN)),
        ],
        added_variable_plots=plotter.added_variables(),
        diagnostic_plots=plotter.diagnostics() if group.findings else [],
        tables=_tables(subject, group, adjusted) | ({"summaries": by_hand[0]} if by_hand else {}),
        by_hand=by_hand[1] if by_hand else [],
    )


def finding(row: Record) -> Finding:
    message = re.sub(r"\bp ([<=]) ", "p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", row["message"])
    return Finding(row["finding"], label(row["finding"]), message)


def _rows(group: Group) -> str:
    fitted = "used" if group.coefficients else "usable"
    text = f"{count(group.glance['nobs'] or 0, 'row')} {fitted}"
    counts = {each[".excluded"]: each[COUNT] for each in group.exclusions}
    firsts = {
        each[".excluded"]: f"{'row' if each[COUNT] == 1 else f'{each[COUNT]:,}, from row'} {each['.row']}"
        for each in group.exclusions
    }
    return ", ".join([text, *unused(counts, MOST_REASONS, firsts)])


def _note(group: Group) -> str:
    note = group.glance["note"]
    if not note or any(note.casefold() in each["message"].casefold() for each in group.findings):
        return ""
    return f"Note: {note.removesuffix('.')}."


def _remarks(shape: ModelKind, group: Group) -> list[str]:
    found = []
    if group.drawn.height < group.glance["nobs"]:
        found.append(
            f"The plots show {group.drawn.height:,} of the rows: a random sample, the farthest from the fit, "
            "and others that mark the edge of the cloud."
        )
    if shape.model.weights:
        found.append("Larger points have more weight.")
    return found


def _tables(subject: Subject, group: Group, adjusted: bool) -> dict[str, Table]:
    shape, model = subject.shape, subject.shape.model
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
        found["largest_residuals"] = _largest_residuals(subject, group)
    return found


def _by_hand(shape: ModelKind, labels: Labels, group: Group) -> tuple[Table, list[str]] | None:
    glance, formula = group.glance, shape.formula
    mean_x, mean_y, sd_x, sd_y, r = (glance.get(name) for name in ("mean_x", "mean_y", "sd_x", "sd_y", "r"))
    if not shape.has_slope or mean_x is None or mean_y is None:
        return None
    x, y = number(mean_x, digits_for(mean_x, sd_x, 5)), number(mean_y, digits_for(mean_y, sd_y, 5))
    rows = [("mean(x)", x), ("mean(y)", y), ("sd(x)", number(sd_x, 5)), ("sd(y)", number(sd_y, 5))]
    title = "Weighted summaries" if shape.model.weights else "Summaries"
    table = tables.pairs(title, [*rows, ("r", number(r, 5))])
    meanings = {"x": labels.name(formula.variables[0].argument), "y": labels.name(formula.response)}
    names = " and ".join(f"{letter} is {name}" for letter, name in meanings.items() if letter != name)
    key = [f"In the summaries, {names}."] if names else []
    if not formula.intercept or formula.offsets or r is None or not sd_x or sd_y is None:
        return table, key
    slope, (first, second) = r * sd_y / sd_x, group.coefficients
    # The two formulas are only printed where they do give this fit.
    if second["estimate"] is None or not np.isclose(slope, second["estimate"], 1e-6, 1e-9 * sd_y / sd_x):
        return table, key
    shown = number(slope, digits_for(slope * mean_x, sd_y, 5))
    return table, [
        f"By hand, where {names}:" if names else "By hand:",
        f"slope = r · sd(y) / sd(x) = {number(r, 5)} · {rows[3][1]} / {rows[2][1]} = {shown};\N{EM SPACE}"
        f"intercept = mean(y) {MINUS} slope · mean(x) = {y} {MINUS} {_operand(shown)} · {_operand(x)} = "
        + within(first["estimate"], first["std_error"]),
    ]


def _operand(text: str) -> str:
    return f"({text})" if text.startswith(MINUS) else text


def _largest_residuals(subject: Subject, group: Group) -> Table:
    shape, labels = subject.shape, subject.labels
    order = np.argsort(-np.abs(floats(group.drawn, RESIDUAL)), kind="stable")
    rows = [group.drawn.row(int(at), named=True) for at in order[:LARGEST_RESIDUALS]]
    miss = min(abs(row[".resid"]) for row in rows)
    show = response_format(shape, labels)
    columns = [
        *row_names(subject, rows),
        *input_columns(shape, labels, rows),
        figures("Observed", (show(row[".response"], miss) for row in rows)),
        figures("Fitted", (show(row[".fitted"], miss) for row in rows)),
        figures("Residual", (number(row[".resid"]) for row in rows)),
        figures("Standardized", (number(row[".std_resid"]) for row in rows)),
    ]
    return Table("Largest residuals" + ", by their weighted size" * bool(shape.model.weights), columns)


def row_names(subject: Subject, rows: list[Record]) -> list[TableColumn]:
    titles = {
        ".row": "Row",
        ".id": subject.labels.name(subject.run.manifest.data.id_column or ""),
        ".file": "File",
    }
    return [
        TableColumn(title, [cell(row[name]) for row in rows], text=True)
        for name, title in titles.items()
        if name in rows[0]
    ]


def response_format(shape: ModelKind, labels: Labels) -> Format:
    return moment if labels.is_dated(shape.formula.response) else within


def input_columns(shape: ModelKind, labels: Labels, rows: list[Record]) -> list[TableColumn]:
    names = [name for name in shape.formula.predictor_columns if name in rows[0]]
    return [
        TableColumn(labels.title(name), cells([row[name] for row in rows]), text=True)
        for name in names[:MOST_INPUT_COLUMNS]
    ]

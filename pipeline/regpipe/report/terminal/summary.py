"""`regpipe summary`: each fit as text, with all that R's `summary` and `anova` print."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

import polars as pl

from regpipe.errors import ConfigError, did_you_mean
from regpipe.report import rows
from regpipe.report.content import Table
from regpipe.report.groups import EMPTY_KEY, GROUP, NAME, Record, key_texts, numbered, records_of
from regpipe.report.numbers import FIGURE_SPACE, MINUS, POINT_SPACE, UNDEFINED, count, number, p_value
from regpipe.report.pdf.measure import is_wide
from regpipe.report.words import tables
from regpipe.runs.saved import SavedRun

GROUPS_A_PASS = 5_000
# What pastes into a script, and survives any terminal.
PLAIN = {
    MINUS: "-",
    UNDEFINED: "NA",
    FIGURE_SPACE: " ",
    POINT_SPACE: " ",
    "\N{NO-BREAK SPACE}": " ",
    "\N{EM SPACE}": "  ",
}


def summaries(run: SavedRun, group: str | None = None) -> Iterator[str]:
    groups = numbered(run)
    return _summaries(run, groups if group is None else _chosen(run, groups, group))


def _chosen(run: SavedRun, groups: pl.DataFrame, typed: str) -> pl.DataFrame:
    if not run.keys:
        raise ConfigError("--group needs a model with group_by; this one is a single fit. Leave it out.")
    typed = unicodedata.normalize("NFC", typed).strip() or EMPTY_KEY
    parts = [part.strip() or EMPTY_KEY for part in (typed.split(",") if len(run.keys) > 1 else [typed])]
    matches = (pl.col(NAME) == typed) | (pl.concat_str(key_texts(run.keys), separator=",") == typed)
    if len(parts) == len(run.keys):
        matches |= pl.all_horizontal(
            pl.col(key) == pl.lit(part).cast(pl.Float64, strict=False)
            if groups.schema[key].is_float()
            else text == part
            for key, text, part in zip(run.keys, key_texts(run.keys), parts, strict=True)
        )
    if (chosen := groups.filter(matches)).height:
        return chosen
    names = groups[NAME].head(20_000).to_list()
    hint = did_you_mean(typed, names) or f" The first groups are: {'; '.join(names[:5])}."
    raise ConfigError(f'This run has no group "{typed}".{hint}')


def _summaries(run: SavedRun, groups: pl.DataFrame) -> Iterator[str]:
    for some in rows.passes(groups, GROUPS_A_PASS):
        coefficients, anova = (records_of(run, table, some) for table in ("coefficients", "anova"))
        residuals = rows.residuals(run, some, rows.rows_of(run, some))
        for glance in some.iter_rows(named=True):
            own = glance[GROUP]
            blocks = [_heading(run, glance)]
            if own in residuals:
                blocks.append(_quantiles(tables.residual_quantiles(residuals[own].quartiles, run.model)))
            if coefficients[own]:
                blocks += [_text(tables.coefficients(coefficients[own], run.model)), _fit(run, glance)]
            if anova[own]:
                blocks.append(_text(tables.anova(anova[own], run.model)))
            yield "\n\n".join(blocks) + "\n"


def _heading(run: SavedRun, glance: Record) -> str:
    lines = [f"== {', '.join(run.model.group_by)}: {glance[NAME]} =="] if run.keys else []
    lines.append(f"Formula: {run.model.formula}")
    if run.model.is_huber:
        lines.append("Method: Huber")
    if run.model.weights:
        lines.append(f"Weights: {run.model.weights}")
    lines.append(f"{count(glance['nobs'] or 0, 'row')} used, {glance['n_excluded'] or 0:,} excluded")
    if glance["status"] != "ok" or glance["note"]:
        lines.append(f"Status: {glance['status']}" + (f" ({glance['note']})" if glance["note"] else ""))
    return "\n".join(lines)


def _fit(run: SavedRun, glance: Record) -> str:
    df = tables.whole(glance["df_residual"])
    lines = [f"Residual standard error: {number(glance['sigma'])} on {df} degrees of freedom"]
    if glance["df"] and not run.model.is_huber:
        plain, adjusted = (tables.r_squared(glance[name]) for name in ("r_squared", "adj_r_squared"))
        test, _, on = tables.f_name(glance, run.model).partition(", ")
        lines += [
            f"Multiple R-squared: {plain},  Adjusted R-squared: {adjusted}",
            f"{test}-statistic: {number(glance['statistic'])} on {on},  "
            f"p-value: {p_value(glance['p_value'])}",
        ]
    return _plain("\n".join(lines), figure=True)


def _quantiles(table: Table) -> str:
    titles = ["Min", "1Q", "Median", "3Q", "Max"]
    values = [_plain(cell, figure=True).strip() for cell in table.columns[1].cells]
    width = max(map(len, titles + values)) + 2
    return "\n".join([f"{table.title}:", *("".join(c.rjust(width) for c in row) for row in (titles, values))])


def _text(table: Table) -> str:
    columns = []
    for column in table.columns:
        cells = [column.title, *(cell if column.text else _plain(cell, figure=True) for cell in column.cells)]
        widths = [len(cell) + sum(map(is_wide, cell)) for cell in cells]
        widest = max(widths)
        padding = [" " * (widest - own) for own in widths]
        columns.append(
            [cell + pad if column.text else pad + cell for cell, pad in zip(cells, padding, strict=True)]
        )
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join([f"{table.title}:", *lines, *textwrap.wrap(_plain(table.note), 110)])


def _plain(text: str, figure: bool = False) -> str:
    for typeset, plain in PLAIN.items():
        if figure or typeset.isspace():
            text = text.replace(typeset, plain)
    return re.sub(r"(?<=\d),(?=\d)", "", text) if figure else text

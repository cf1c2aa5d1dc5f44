"""The table of groups."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.report.content import GroupTable, Table, TableColumn
from regpipe.report.groups import ANCHOR, GROUP, KINDS, NAME, PAGED
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import POOR_FIT, count, number, percent, within
from regpipe.report.plots.across import Estimates
from regpipe.report.sections import Subject
from regpipe.report.words.tables import figures, r_squared, whole
from regpipe.schema.analysis import LOW_R_SQUARED

ESTIMATE_COLUMNS = ("estimate", "std_error", "conf_low", "conf_high")
STATE, MOST_IN_A_BROWSER = ".state", 100_000
FORMATS: dict[str, Callable[[float | None], str]] = {"nobs": whole, "r_squared": r_squared, "sigma": number}
STATES = {"aliased": "(a term left out)", "saturated": "(too few rows for errors)"}


def group_tables(
    subject: Subject, heading: str, estimates: Estimates | None, least: int, stretch: int | None
) -> list[GroupTable]:
    """Every group with a page, and at least the first `least` by rank, in the order of their keys."""
    total, paged = subject.groups.height, int(subject.groups[PAGED].sum())
    listed = _with_figures(subject, slice(max(least, paged)), estimates)
    if listed.is_empty():
        return []
    titles = _columns(subject.shape, heading, listed, estimates)
    first, *rest = (_table(titles, part, total) for part in listed.iter_slices(stretch or listed.height))
    caption = (
        f"This table leaves out {total - listed.height:,} of the {count(total, 'group')}, those least in "
        "need of attention; the tables saved beside the report have them all."
    ) * (listed.height < total)
    others = ""
    if caption and not stretch:
        columns = _with_figures(subject, slice(listed.height, MOST_IN_A_BROWSER), estimates).select(
            list(titles)
        )
        others = columns.select(pl.all().implode()).write_json().replace("<", "\\u003c")
    table = replace(first.table, note=_without_pages(total, paged))
    return [replace(first, table=table, continued=False, caption=caption, others=others), *rest]


def _with_figures(subject: Subject, ranks: slice, estimates: Estimates | None) -> pl.DataFrame:
    labels = {name: kind.label for name, kind in FINDINGS.items()}
    poor = (pl.col("r_squared") < POOR_FIT) & (LOW_R_SQUARED not in subject.run.quieted)
    state = pl.coalesce(
        pl.col(KINDS).list.eval(pl.element().replace_strict(labels, return_dtype=pl.String)).list.join(", "),
        pl.col("status").replace_strict(STATES, default=None),
        pl.when(pl.col("df") > 0, poor).then(pl.lit("(explains little)")),
        pl.lit(""),
    )
    groups = subject.groups[ranks].with_columns(state.alias(STATE)).sort(GROUP)
    if not estimates:
        return groups
    chosen = estimates.groups.select(GROUP, *ESTIMATE_COLUMNS)
    return groups.join(chosen, on=GROUP, how="left", maintain_order="left")


def _without_pages(total: int, paged: int) -> str:
    return (
        f"Pages are left out for {total - paged:,} of the {count(total, 'group')}: report.max_groups "
        f"allows {paged:,}, most in need of attention first."
    ) * (paged < total)


def _columns(
    shape: ModelKind, heading: str, listed: pl.DataFrame, estimates: Estimates | None
) -> dict[str, str]:
    """Their titles, by the column that holds their values."""
    titles, level = {NAME: heading, "nobs": "Rows"}, percent(shape.model.level)
    if estimates:
        titles |= {"estimate": estimates.title, "conf_low": f"{level} low", "conf_high": f"{level} high"}
    if shape.formula.terms and not shape.model.is_huber:
        titles["r_squared"] = "R²"
    titles["sigma"] = "Sigma"
    if listed[STATE].ne("").any():
        titles[STATE] = "Attention" if listed[KINDS].is_not_null().any() else "Note"
    return titles


def _table(titles: dict[str, str], listed: pl.DataFrame, total: int) -> GroupTable:
    rows, columns = listed.to_dicts(), []
    for name, title in titles.items():
        if name in (NAME, STATE):
            columns.append(TableColumn(title, listed[name].to_list(), text=True))
        elif name in FORMATS:
            columns.append(figures(title, map(FORMATS[name], listed[name])))
        else:
            columns.append(figures(title, map(within, listed[name], listed["std_error"])))
    return GroupTable(
        Table("Groups", columns),
        [row[ANCHOR] for row in rows],
        [tuple(None if name in (NAME, STATE) else row[name] for name in titles) for row in rows],
        [bool(row[KINDS]) for row in rows],
        True,
        total,
        "",
    )

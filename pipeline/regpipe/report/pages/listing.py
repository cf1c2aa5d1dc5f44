"""The table of groups."""

import polars as pl

from regpipe.report.content import GroupTable, Table, TableColumn
from regpipe.report.groups import ANCHOR, GROUP, KINDS, NAME, PAGED
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import count, interval, number, percent, within
from regpipe.report.plots.across import Estimates
from regpipe.report.words import findings
from regpipe.report.words.tables import figures, r_squared, whole

ESTIMATE_COLUMNS = ("estimate", "std_error", "conf_low", "conf_high")
STATES = {"aliased": "(a term left out)", "saturated": "(too few rows for errors)"}


def group_tables(
    shape: ModelKind,
    heading: str,
    groups: pl.DataFrame,
    estimates: Estimates | None,
    least: int,
    stretch: int | None,
) -> list[GroupTable]:
    """Every group with a page, and at least the first `least` by rank, in the order of their keys."""
    paged = int(groups[PAGED].sum())
    listed = groups.head(max(least, paged)).sort(GROUP)
    if estimates:
        chosen = estimates.groups.select(GROUP, *ESTIMATE_COLUMNS)
        listed = listed.join(chosen, on=GROUP, how="left", maintain_order="left")
    note = _left_out(groups.height, listed.height, paged)
    parts = list(listed.iter_slices(stretch or max(1, listed.height)))
    return [
        _table(shape, heading, part, estimates, note if index == 0 else "", index > 0)
        for index, part in enumerate(parts)
    ]


def _left_out(total: int, listed: int, paged: int) -> str:
    notes = []
    if listed < total:
        notes.append(
            f"This table leaves out {total - listed:,} of the {count(total, 'group')}, those least in need "
            "of attention; the tables saved beside the report have them all."
        )
    if paged < total:
        notes.append(
            f"Pages are left out for {total - paged:,} of the {count(total, 'group')}: report.max_groups "
            f"allows {paged:,}, most in need of attention first."
        )
    return " ".join(notes)


def _table(
    shape: ModelKind,
    heading: str,
    listed: pl.DataFrame,
    estimates: Estimates | None,
    note: str,
    continued: bool,
) -> GroupTable:
    rows = listed.to_dicts()
    # Each column, with the value that sorts it.
    columns: list[tuple[TableColumn, str | None]] = [
        (TableColumn(heading, [row[NAME] for row in rows], text=True), None),
        (TableColumn("Rows", [whole(row["nobs"]) for row in rows]), "nobs"),
    ]
    if estimates:
        values = (within(row["estimate"], row["std_error"]) for row in rows)
        bounds = [interval(row["conf_low"], row["conf_high"]) for row in rows]
        columns.append((figures(estimates.title, values), "estimate"))
        columns.append((TableColumn(f"{percent(shape.model.level)} interval", bounds), "conf_low"))
    if shape.formula.terms:
        columns.append((figures("R²", (r_squared(row["r_squared"]) for row in rows)), "r_squared"))
    columns.append((figures("Sigma", (number(row["sigma"]) for row in rows)), "sigma"))
    attention = [", ".join(map(findings.label, row[KINDS] or ())) for row in rows]
    states = [text or STATES.get(row["status"], "") for text, row in zip(attention, rows, strict=True)]
    if any(states):
        columns.append((TableColumn("Attention" if any(attention) else "Note", states, text=True), None))
    return GroupTable(
        Table("Groups", [column for column, _ in columns], note),
        [row[ANCHOR] for row in rows],
        [tuple(row[key] if key else None for _, key in columns) for row in rows],
        continued,
    )

"""The few lines that a command ends with."""

from pathlib import Path

import polars as pl

from regpipe.analyses import SET_ASIDE
from regpipe.engine.console import Console
from regpipe.report.groups import NAME, group_name
from regpipe.report.numbers import count
from regpipe.report.verdict import Verdict
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import NOT_FITTED

GROUPS_LISTED = 20


def of_run(run: SavedRun, judged: Verdict, console: Console) -> None:
    warn(run, console)
    console.say(_groups(run), _rows(run), f"{judged.headline}.", *judged.common)
    console.say(f"Tables: {run.folder}", *report_paths(run.folder))


def of_data(run: SavedRun, console: Console) -> None:
    data = run.manifest.data
    warn(run, console)
    console.say(*(f"Input: {each.name} ({count(each.rows, 'row')})" for each in data.inputs))
    console.say(*(f"Also:  {each.name} ({count(each.rows, 'row')})" for each in data.side_inputs))
    console.say(*(f"  {how}" for how in data.how))
    console.say(*["Steps:"] * bool(data.steps), *(f"  {step}" for step in data.steps), "Columns:")
    width = max(len(column.name) for column in data.columns)
    for column in data.columns:
        renamed = f'headed "{column.input_name}"' if column.input_name != column.name else None
        kind = "group key" if column.name in run.model.group_by else column.kind
        console.say(f"  {column.name:{width}}  {'; '.join(filter(None, (kind, column.how, renamed)))}")
    console.say(_rows(run))
    console.say(*(f"  {count(rows, 'row')}: {why}" for why, rows in run.manifest.rows_excluded.items()))
    console.say(_groups(run))


def warn(run: SavedRun, console: Console) -> None:
    console.warn(*run.manifest.notices)
    if unfitted := sum(run.manifest.groups.get(status, 0) for status in NOT_FITTED):
        listed = run.scan("glance").filter(pl.col("status").is_in(NOT_FITTED)).head(GROUPS_LISTED)
        notes = listed.with_columns(group_name(run.keys)).select(NAME, "note").collect().iter_rows()
        console.warn(
            f"{count(unfitted, 'group')} not fitted:", *(f"  {name}: {note}" for name, note in notes)
        )
        if unfitted > GROUPS_LISTED:
            console.warn(f"  and {unfitted - GROUPS_LISTED:,} more, which the glance table lists")


def report_paths(folder: Path) -> list[str]:
    files = (folder / "report.html", folder / "report.pdf")
    return [f"Report: {file}" for file in files if file.exists()]


def _groups(run: SavedRun) -> str:
    groups = run.manifest.groups
    unfitted = sum(groups.get(status, 0) for status in NOT_FITTED)
    partly = ", ".join(
        f"{groups[status]:,} {status}" for status in ("aliased", "saturated") if status in groups
    )
    fitted = f"{sum(groups.values()) - unfitted:,} fitted" + (f" ({partly})" if partly else "")
    return f"Groups: {fitted}, {unfitted:,} not fitted"


def _rows(run: SavedRun) -> str:
    manifest = run.manifest
    aside = sum(manifest.rows_excluded.get(reason, 0) for reason in SET_ASIDE)
    parts = [f"{manifest.rows_used:,} used", *[f"{aside:,} set aside"] * bool(aside)]
    parts.append(f"{sum(manifest.rows_excluded.values()) - aside:,} excluded")
    if manifest.data.removed_by_where:
        parts.append(f"{manifest.data.removed_by_where:,} removed by where")
    if manifest.data.removed_by_empty_cell:
        parts.append(f"{manifest.data.removed_by_empty_cell:,} removed by where because a cell was empty")
    return f"Rows:   {', '.join(parts)}"

"""The first pages: the verdict, where to look, and what the run did."""

from dataclasses import replace

import polars as pl

from regpipe.report import findings
from regpipe.report.content import Column, Flagged, GroupPage, Kind, Link, Overview, Section, Table
from regpipe.report.groups import GROUP, NAME, PAGED, RANK, group_name
from regpipe.report.numbers import count, digits_for, number
from regpipe.report.pages import anchor
from regpipe.report.plot import Axis, Marks, Plot, Points
from regpipe.report.shape import Shape
from regpipe.report.tables import error_kind, figures
from regpipe.report.verdict import verdict
from regpipe.runs.saved import SavedRun

MOST_PICTURES, MOST_FLAGGED, MOST_NAMES, MOST_CHANGES, MOST_INPUTS = 8, 12, 24, 10, 20


def overview(
    run: SavedRun, shape: Shape, groups: pl.DataFrame, pages: list[GroupPage], across: Section | None
) -> Overview:
    """`pages` are the first few, whose plots are shown small."""
    judged = verdict(run, 0)
    found = _linked(run, run.scan("findings"), groups).sort(RANK, maintain_order=True).collect()
    flagged = _flagged(found, pages) if run.keys else []
    return Overview(
        _facts(run),
        judged.headline,
        "" if found.height else _all_clear(run),
        judged.same_input,
        _kinds(run, shape, found) if len(flagged) > 4 else [],
        flagged,
        judged.left_out - len(flagged) if run.keys else 0,
        list(run.manifest.notices),
        across,
        _checks(run),
        _changes(run, groups),
        _provenance(run),
    )


def _linked(run: SavedRun, table: pl.LazyFrame, groups: pl.DataFrame) -> pl.LazyFrame:
    """With each row's group by name, and by number if it has a page. A group may be gone."""
    paged = groups.lazy().filter(PAGED).select(GROUP, *run.keys)
    if run.keys:
        table = table.join(paged, on=run.keys, how="left", nulls_equal=True, maintain_order="left")
    else:
        table = table.with_columns(pl.lit(None, pl.UInt32).alias(GROUP))
    return table.with_columns(group_name(run.keys))


def _link(name: str, group: int | None) -> Link:
    return Link(name, None if group is None else anchor(group))


def _all_clear(run: SavedRun) -> str:
    checks = " Every check was met." * run.has("checks")
    return f"The tests found no clear bend, outlier or other fault; with few rows they can miss one.{checks}"


def _flagged(found: pl.DataFrame, pages: list[GroupPage]) -> list[Flagged]:
    plots = {page.anchor: _thumbnail(page.plots[0]) for page in pages[:MOST_PICTURES] if page.plots}
    first = found.filter(pl.col(RANK).rank("dense") <= MOST_FLAGGED)
    flagged = []
    for own in first.partition_by(RANK):
        link = _link(own[NAME][0], own[GROUP][0])
        messages = [findings.finding(row) for row in own.iter_rows(named=True)]
        flagged.append(Flagged(link, messages, plots.get(link.anchor or "")))
    return flagged


def _thumbnail(plot: Plot) -> Plot:
    layers = tuple(
        replace(layer, labels=())
        if isinstance(layer, Marks)
        else replace(layer, size=1.1 if len(layer.x) < 60 else 0.7)
        if isinstance(layer, Points) and layer.size is None
        else layer
        for layer in plot.layers
    )
    side: Axis = replace(plot.y, names=()) if plot.y.names else plot.y
    return replace(plot, y=side, layers=layers, width=34, height=22, caption="", legend=())


def _kinds(run: SavedRun, shape: Shape, found: pl.DataFrame) -> list[Kind]:
    kinds = []
    for (kind,), own in found.partition_by("finding", as_dict=True).items():
        by_meaning = {findings.meaning(kind, shape.is_straight): own}
        if kind == "check" and run.checks:  # each check by its name
            missed = run.scan("checks").filter(~pl.col("passed")).collect()
            by_meaning = {
                f"“{name}” does not hold for": own.join(rows, on=run.keys, how="semi", nulls_equal=True)
                for (name,), rows in missed.partition_by("check", as_dict=True).items()
            }
        for meaning, rows in by_meaning.items():
            rows = rows.unique(RANK).sort(RANK)
            links = [_link(*row) for row in rows.head(MOST_NAMES).select(NAME, GROUP).iter_rows()]
            kinds.append(Kind(findings.label(kind), meaning.removesuffix(".") + ":", rows.height, links))
    return kinds


def _facts(run: SavedRun) -> list[tuple[str, str]]:
    model, manifest = run.model, run.manifest
    described = [model.formula]
    if model.group_by:
        described.append(f"fitted for each {' and '.join(model.group_by)}")
    if model.weights:
        described.append(f"weights {model.weights}")
    if model.standard_errors != "classical":
        described.append(f"standard errors {error_kind(model)}")
    facts = [("Model", ", ".join(described))]
    if run.partial:
        facts.append(("Scope", "This report covers only your groups."))
    elif names := [each.name for each in manifest.data.inputs]:
        facts.append(
            ("Source", names[0] + (f" and {count(len(names) - 1, 'more file')}" if names[1:] else ""))
        )
    facts.append(("Rows", _rows(run)))
    if run.keys and set(statuses := {k: n for k, n in manifest.groups.items() if n}) - {"ok"}:
        facts.append(("Groups", ", ".join(f"{n:,} {STATUSES[status]}" for status, n in statuses.items())))
    return facts


STATUSES = {
    "ok": "fitted",
    "aliased": "fitted without a term",
    "saturated": "with too few rows for errors",
    "skipped": "skipped",
    "empty": "with no usable row",
}


def _rows(run: SavedRun) -> str:
    manifest, data = run.manifest, run.manifest.data
    reasons = sorted(manifest.rows_excluded.items(), key=lambda each: -each[1])
    text = f"{manifest.rows_used:,} used, {sum(manifest.rows_excluded.values()):,} excluded"
    if reasons:
        listed = [f"{reason}: {amount:,}" for reason, amount in reasons[:5]]
        text += f" ({'; '.join(listed)}{'; and others' * (len(reasons) > 5)})"
    if where := manifest.config["data"].get("where"):
        text += f". Of the {data.rows_read:,} read, the condition “{where}” removed {data.removed_by_where:,}"
        if data.removed_by_empty_cell:
            text += f", and another {data.removed_by_empty_cell:,} only because a cell was empty"
    return text


def _checks(run: SavedRun) -> Table | None:
    if not run.has("checks") or not run.checks:
        return None
    tally = run.scan("checks").group_by("check").agg(pl.col("passed").sum(), pl.len()).collect()
    met = {name: (passed, total) for name, passed, total in tally.iter_rows()}
    checks = [check for check in run.checks if check.name in met]
    rules = [check.require + (f", for {check.term}" if check.term else "") for check in checks]
    columns = [
        Column("Check", [check.name for check in checks], 3, text=True),
        Column("Rule", rules, 3, text=True),
        Column("Severity", [check.severity for check in checks], 0.8, text=True),
        Column("Met by", ["{:,} of {:,}".format(*met[check.name]) for check in checks], 1.3),
    ]
    return Table("Checks", columns) if checks else None


def _changes(run: SavedRun, groups: pl.DataFrame) -> Section | None:
    comparison = run.manifest.comparison
    if comparison.state == "model_changed":
        return Section(["The model has changed since the previous run, so there is nothing to compare."])
    if not run.has("changes"):
        return None
    changes = _linked(run, run.scan("changes"), groups)
    whole_groups = (
        changes.group_by(NAME, *run.keys, maintain_order=True)
        .agg(pl.col("change").eq_missing(kind).all().alias(f".{kind}") for kind in ("new", "gone"))
        .filter(pl.col(".new") | pl.col(".gone"))
        .collect()
    )
    moved = changes.filter(pl.col("change") == "moved").collect()
    amount = f"{count(moved.height, 'estimate')} moved" if moved.height else "no estimate moved"
    sentences = [f"Against run {comparison.previous_run}, {amount} by more than both runs' errors explain."]
    for kind, heading in (("new", "Newly fitted"), ("gone", "Gone, or no longer fitted")):
        if names := whole_groups.filter(f".{kind}")[NAME].to_list():
            more = f"; and {len(names) - MOST_NAMES:,} more" * (len(names) > MOST_NAMES)
            sentences.append(f"{heading}: {'; '.join(names[:MOST_NAMES])}{more}.")
    if not moved.height:
        return Section(sentences)
    rows = moved.sort(pl.col(GROUP).is_null(), maintain_order=True).head(MOST_CHANGES)
    digits = [
        digits_for(now, now - before) for before, now in rows.select("previous", "estimate").iter_rows()
    ]
    columns = [
        Column("Group", rows[NAME].to_list(), 2, text=True),
        Column("Term", rows["term"].to_list(), 2, text=True),
        figures("Previous", map(number, rows["previous"], digits)),
        figures("Now", map(number, rows["estimate"], digits)),
    ]
    cut = f"{rows.height} of {moved.height:,}; the table “changes” has them all." * (
        rows.height < moved.height
    )
    return Section(sentences, table=Table("Estimates that moved", columns, cut))


def _provenance(run: SavedRun) -> list[tuple[str, str]]:
    manifest, data = run.manifest, run.manifest.data
    facts = []
    if not run.partial:
        for each in data.inputs[:MOST_INPUTS]:
            facts.append(("Input", f"{each.name}: {count(each.rows, 'row')}, SHA-256 {each.sha256[:16]}…"))
        if len(data.inputs) > MOST_INPUTS:
            facts.append(("Input", f"and {len(data.inputs) - MOST_INPUTS:,} more, listed in run.json"))
        if query := manifest.config["data"].get("query"):
            facts.append(("Query", query))
    if how := [*data.how, *(f"{column.name}: {column.how}" for column in data.columns if column.how)]:
        facts.append(("Read with", "; ".join(how)))
    version = manifest.versions.get("regpipe", "")
    return [*facts, ("Run", f"{manifest.run_id}, from {manifest.config_name}, by regpipe {version}")]

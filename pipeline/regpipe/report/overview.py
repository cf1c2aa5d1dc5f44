"""The first pages: the verdict, where to look, and what the run did."""

from dataclasses import replace

import polars as pl

from regpipe.report import findings
from regpipe.report.content import Column, Flagged, GroupPage, Kind, Link, Overview, Section, Table
from regpipe.report.groups import GROUP, NAME, PAGED, RANK, group_name, spoken_name
from regpipe.report.labels import Labels
from regpipe.report.measure import shortened
from regpipe.report.numbers import count, digits_for, number
from regpipe.report.pages import anchor
from regpipe.report.plot import QUARTER, THIRD, Axis, Marks, Plot, Points
from regpipe.report.shape import Shape
from regpipe.report.tables import error_kind, figures
from regpipe.report.verdict import verdict
from regpipe.runs.manifest import SAME_INPUT
from regpipe.runs.saved import SavedRun

MOST_PICTURES, MOST_FLAGGED, MOST_NAMES, MOST_CHANGES, MOST_INPUTS = 8, 8, 24, 10, 3
R_SQUARED = ".r_squared"
LONGEST_FACT = 130  # ems; run.json has the whole
FEW_FLAGGED = 4  # these need no summary by kind


def overview(
    run: SavedRun,
    shape: Shape,
    labels: Labels,
    groups: pl.DataFrame,
    pages: list[GroupPage],
    across: Section | None,
) -> Overview:
    """`pages` are the first few, whose plots are shown small."""
    judged = verdict(run, 0)
    found = _linked(run, labels, run.scan("findings"), groups).sort(RANK, maintain_order=True).collect()
    pictured = {page.anchor: page.plots[0] for page in pages if run.keys and page.findings and page.plots}
    a_row = 3 if len(pictured) in (5, 6) else 4
    flagged = _flagged(found, pictured, THIRD if a_row == 3 else QUARTER)
    return Overview(
        _facts(run),
        judged.headline,
        "" if found.height else _all_clear(run),
        judged.same_input,
        _kinds(run, shape, found) if len(flagged) > FEW_FLAGGED else [],
        flagged,
        judged.left_out - len(flagged),
        a_row,
        # The verdict has this one.
        [each for each in run.manifest.notices if each != SAME_INPUT],
        across,
        _checks(run) if run.keys else None,
        _changes(run, labels, groups),
    )


def _linked(run: SavedRun, labels: Labels, table: pl.LazyFrame, groups: pl.DataFrame) -> pl.LazyFrame:
    """With each row's group by name, and by number if it has a page. A group may be gone."""
    if not run.keys:
        return table.with_columns(group_name(run.keys), pl.lit(None, pl.UInt32).alias(GROUP))
    known = groups.lazy().select(pl.when(PAGED).then(GROUP), *run.keys, pl.col("r_squared").alias(R_SQUARED))
    table = table.join(known, on=run.keys, how="left", nulls_equal=True, maintain_order="left")
    return table.with_columns(spoken_name(run.keys, labels.name(run.model.group_by[0])))


def _link(name: str, group: int | None) -> Link:
    return Link(name, None if group is None else anchor(group))


def _all_clear(run: SavedRun) -> str:
    checks = " Every check was met." * run.has("checks")
    return f"The tests found no clear bend, outlier or other fault; with few rows they can miss one.{checks}"


def _flagged(found: pl.DataFrame, pictured: dict[str, Plot], width: float) -> list[Flagged]:
    plots = {anchor: _thumbnail(plot, width) for anchor, plot in pictured.items()}
    first = found.filter(pl.col(RANK).rank("dense") <= MOST_FLAGGED)
    flagged = []
    for own in first.partition_by(RANK):
        link = _link(own[NAME][0], own[GROUP][0])
        messages = [findings.finding(row) for row in own.iter_rows(named=True)]
        flagged.append(Flagged(link, messages, plots.get(link.anchor or "")))
    return flagged


def _thumbnail(plot: Plot, width: float) -> Plot:
    layers = tuple(
        replace(layer, labels=())
        if isinstance(layer, Marks)
        else replace(layer, size=1.1 if len(layer.x) < 60 else 0.7)
        if isinstance(layer, Points) and layer.size is None
        else layer
        for layer in plot.layers
    )
    side: Axis = replace(plot.y, names=()) if plot.y.names else plot.y
    return replace(plot, y=side, layers=layers, width=width, height=22, caption="", legend=())


def _kinds(run: SavedRun, shape: Shape, found: pl.DataFrame) -> list[Kind]:
    kinds = []
    for (kind,), own in found.partition_by("finding", as_dict=True).items():
        by_meaning = {findings.meaning(kind, shape.is_straight): own}
        if kind == "curvature":
            close = (pl.col(R_SQUARED) >= findings.CLOSE_FIT).fill_null(False)
            by_meaning = {
                findings.meaning(kind, shape.is_straight, each): own.filter(close == each)
                for each in (False, True)
            }
        elif kind == "check" and run.checks:  # each check by its name
            missed = run.scan("checks").filter(~pl.col("passed")).collect()
            by_meaning = {
                f"“{name}” does not hold for": own.join(rows, on=run.keys, how="semi", nulls_equal=True)
                for (name,), rows in missed.partition_by("check", as_dict=True).items()
            }
        for meaning, rows in by_meaning.items():
            rows = rows.unique(RANK).sort(RANK)
            links = [_link(*row) for row in rows.head(MOST_NAMES).select(NAME, GROUP).iter_rows()]
            kinds.append(Kind(findings.label(kind), meaning.removesuffix(".") + ":", rows.height, links))
    return [kind for kind in kinds if kind.count]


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
    facts += [("Scope", "This report covers only your groups.")] if run.partial else _source(run)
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
        Column("Check", [check.name for check in checks], text=True),
        Column("Rule", rules, text=True),
        Column("Severity", [check.severity for check in checks], text=True),
        Column("Met by", ["{:,} of {:,}".format(*met[check.name]) for check in checks]),
    ]
    return Table("Checks", columns) if checks else None


def _changes(run: SavedRun, labels: Labels, groups: pl.DataFrame) -> Section | None:
    comparison = run.manifest.comparison
    if comparison.state == "model_changed":
        return Section(["The model has changed since the previous run, so there is nothing to compare."])
    if not run.has("changes"):
        return None
    changes = _linked(run, labels, run.scan("changes"), groups)
    whole_groups = (
        changes.group_by(NAME, *run.keys, maintain_order=True)
        .agg(pl.col("change").eq_missing(kind).all().alias(f".{kind}") for kind in ("new", "gone"))
        .filter(pl.col(".new") | pl.col(".gone"))
        .collect()
    )
    moved = changes.filter(pl.col("change") == "moved").collect()
    amount = f"{count(moved.height, 'estimate')} moved" if moved.height else "no estimate moved"
    sentences = [f"Against run {comparison.previous_run}, {amount} by more than both runs’ errors explain."]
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
        Column("Group", rows[NAME].to_list(), text=True),
        Column("Term", rows["term"].to_list(), text=True),
        figures("Previous", map(number, rows["previous"], digits)),
        figures("Now", map(number, rows["estimate"], digits)),
    ]
    cut = f"{rows.height} of {moved.height:,}; the table “changes” has them all." * (
        rows.height < moved.height
    )
    return Section(sentences, table=Table("Estimates that moved", columns, cut))


def _source(run: SavedRun) -> list[tuple[str, str]]:
    data = run.manifest.data
    names = ", ".join(each.name for each in data.inputs[:MOST_INPUTS])
    if (more := len(data.inputs) - MOST_INPUTS) > 0:
        names += f" and {count(more, 'more file')}"
    how = [*data.how, *(f"{column.name}: {column.how}" for column in data.columns if column.how)]
    facts = {"Source": names, "Query": run.manifest.config["data"].get("query"), "Read as": "; ".join(how)}
    return [(name, shortened(text, LONGEST_FACT)) for name, text in facts.items() if text]

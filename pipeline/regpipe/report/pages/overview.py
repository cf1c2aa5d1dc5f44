"""The first pages: the verdict, where to look, and what the run did."""

from dataclasses import replace

import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.report.content import Flagged, GroupPage, KindSummary, Link, Overview, ReportSection
from regpipe.report.groups import ANCHOR, NAME, RANK
from regpipe.report.numbers import POOR_FIT, count
from regpipe.report.pages.group import finding
from regpipe.report.pdf.measure import shortened
from regpipe.report.plots.plot import QUARTER, THIRD, Plot
from regpipe.report.sections import Subject
from regpipe.report.verdict import verdict
from regpipe.report.words import findings
from regpipe.report.words.rows import unused
from regpipe.report.words.tables import error_kind
from regpipe.runs.manifest import SAME_INPUT
from regpipe.runs.saved import SavedRun
from regpipe.schema.analysis import LOW_R_SQUARED

MOST_PICTURES, MOST_FLAGGED, MOST_NAMES, MOST_INPUTS = 8, 8, 24, 3
LONGEST_FACT = 130  # ems; run.json has the whole
FEW_FLAGGED = 4  # these need no summary by kind


def overview(subject: Subject, pages: list[GroupPage], across: ReportSection | None) -> Overview:
    """`pages` are the first few, whose plots are shown small."""
    run, judged = subject.run, verdict(subject.run, 0)
    found = subject.linked(run.scan("findings")).sort(RANK, maintain_order=True).collect()
    pictured = {page.anchor: _telling(page) for page in pages if run.keys and page.findings and page.plots}
    a_row = 3 if len(pictured) in (5, 6) else 4
    flagged = _flagged(found, pictured, THIRD if a_row == 3 else QUARTER)
    all_clear = " ".join(filter(None, (writer.all_clear() for writer in subject.writers)))
    return Overview(
        _facts(run),
        judged.headline,
        "" if found.height or judged.common else all_clear or "No fault was found.",
        judged.explains_little,
        "" if LOW_R_SQUARED in run.quieted else _poor_fits(subject),
        judged.same_input,
        _kinds(subject, found) if len(flagged) > FEW_FLAGGED else [],
        flagged,
        judged.left_out - len(flagged),
        a_row,
        # The verdict has the first, and the others were about an earlier rendering.
        [each for each in run.manifest.notices if each not in (SAME_INPUT, *run.manifest.report_notices)],
        _joined([across, *(section for writer in subject.writers for section in writer.opening())]),
        judged.common,
        judged.needs_attention,
        ".new" in found.columns and found[".new"].drop_nulls().n_unique() > 1,
    )


def _poor_fits(subject: Subject) -> str:
    """No finding is no proof that the model is of use."""
    explained = subject.groups.filter(pl.col("df") > 0)["r_squared"].drop_nulls()
    if not (poor := int((explained < POOR_FIT).sum())) or not subject.run.keys:
        return ""
    where = (
        "every group" if poor == len(explained) else f"{poor:,} of {count(len(explained), 'fitted group')}"
    )
    response = subject.labels.name(subject.shape.formula.response)
    return f"In {where}, the model explains under {POOR_FIT:.0%} of the variation in {response}."


def _joined(sections: list[ReportSection | None]) -> dict[str, ReportSection]:
    by_name: dict[str, ReportSection] = {}
    for each in filter(None, sections):
        first = by_name.get(each.name, replace(each, sentences=[], plots=[], tables=[]))
        by_name[each.name] = replace(
            first,
            sentences=first.sentences + each.sentences,
            plots=first.plots + each.plots,
            tables=first.tables + each.tables,
        )
    return by_name


def _flagged(found: pl.DataFrame, pictured: dict[str, Plot], width: float) -> list[Flagged]:
    plots = {anchor: _thumbnail(plot, width) for anchor, plot in pictured.items()}
    first = found.filter(pl.col(RANK).rank("dense") <= MOST_FLAGGED)
    flagged = []
    for own in first.partition_by(RANK):
        group = Link(own[NAME][0], own[ANCHOR][0])
        messages = [finding(row) for row in own.iter_rows(named=True)]
        flagged.append(Flagged(group, messages, plots.get(group.anchor or "")))
    return flagged


def _telling(page: GroupPage) -> Plot:
    return next((plot for each in page.sections if each.leads for plot in each.plots), page.plots[0])


def _thumbnail(plot: Plot, width: float) -> Plot:
    side = replace(plot.y, names=()) if plot.y.names else plot.y
    return replace(plot.small(width, 22), y=side, legend=())


def _kinds(subject: Subject, found: pl.DataFrame) -> list[KindSummary]:
    """Each group counts once, under its main finding, so the counts add up to the headline's."""
    kinds, writers = [], {kind.name: each for each in subject.writers for kind in each.analysis.findings}
    counted: set[int] = set()
    for (kind,), own in (
        found.unique(RANK, keep="first", maintain_order=True).partition_by("finding", as_dict=True).items()
    ):
        usual = {findings.meaning(FINDINGS[kind].meaning, subject.shape.is_straight): own}
        by_meaning = (writers[kind].summarised(kind, own) if kind in writers else None) or usual
        for meaning, rows in by_meaning.items():
            rows = rows.filter(~pl.col(RANK).is_in(counted)).unique(RANK).sort(RANK)
            counted.update(rows[RANK])
            links = [Link(*row) for row in rows.head(MOST_NAMES).select(NAME, ANCHOR).iter_rows()]
            kinds.append(
                KindSummary(findings.label(kind), meaning.removesuffix(".") + ":", rows.height, links)
            )
    return [kind for kind in kinds if kind.count]


def _facts(run: SavedRun) -> list[tuple[str, str]]:
    model, manifest = run.model, run.manifest
    described = [model.formula]
    if model.group_by:
        described.append(f"fitted for each {' and '.join(model.group_by)}")
    if model.is_huber:
        described.append("Huber fit")
    if model.weights:
        described.append(f"weights {model.weights}")
    if model.standard_errors != "classical":
        described.append(f"standard errors {error_kind(model)}")
    facts = [("Model", ", ".join(described))]
    facts += [("Scope", "This report covers only your groups.")] if run.partial else _source(run)
    facts.append(("Rows", _rows(run)))
    statuses = {words: n for status, words in STATUSES.items() if (n := manifest.groups.get(status))}
    if run.keys and set(statuses) - {STATUSES["ok"]}:
        facts.append(("Groups", ", ".join(f"{n:,} {words}" for words, n in statuses.items())))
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
    text = ", ".join([f"{manifest.rows_used:,} used", *(unused(manifest.rows_excluded, 5) or ["0 excluded"])])
    if where := manifest.config["data"].get("where"):
        text += f". Of the {data.rows_read:,} read, the condition “{where}” removed {data.removed_by_where:,}"
        if data.removed_by_empty_cell:
            text += f", and another {data.removed_by_empty_cell:,} only because a cell was empty"
    return text


def _source(run: SavedRun) -> list[tuple[str, str]]:
    data = run.manifest.data
    names = ", ".join(each.name for each in data.inputs[:MOST_INPUTS])
    if (more := len(data.inputs) - MOST_INPUTS) > 0:
        names += f" and {count(more, 'more file')}"
    how = [*data.how, *(f"{column.name}: {column.how}" for column in data.columns if column.how)]
    facts = {"Source": names, "Query": run.manifest.config["data"].get("query"), "Read as": "; ".join(how)}
    return [(name, shortened(text, LONGEST_FACT)) for name, text in facts.items() if text]

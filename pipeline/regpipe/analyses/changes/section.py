"""The opening's account of what is new, gone or moved."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from regpipe.report.content import ReportSection, Table, TableColumn
from regpipe.report.groups import GROUP, NAME
from regpipe.report.numbers import count, digits_for, number
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures

MOST_NAMES, MOST_CHANGES = 24, 10


class ChangesSection(SectionWriter[None]):
    def opening(self) -> list[ReportSection]:
        run, comparison = self.run, self.run.manifest.comparison
        if comparison.state == "model_changed":
            return _section(["The model has changed since the previous run, so there is nothing to compare."])
        if not run.has("changes"):
            return []
        changes = self.subject.linked(run.scan("changes"))
        whole_groups = (
            changes.group_by(NAME, *run.keys, maintain_order=True)
            .agg(pl.col("change").eq_missing(kind).all().alias(f".{kind}") for kind in ("new", "gone"))
            .filter(pl.col(".new") | pl.col(".gone"))
            .collect()
        )
        moved = changes.filter(pl.col("change") == "moved").collect()
        amount = f"{count(moved.height, 'estimate')} moved" if moved.height else "no estimate moved"
        sentences = [
            f"Against run {comparison.previous_run}, {amount} by more than both runs’ errors explain."
        ]
        for kind, heading in (("new", "Newly fitted"), ("gone", "Gone, or no longer fitted")):
            if names := whole_groups.filter(f".{kind}")[NAME].to_list():
                more = f"; and {len(names) - MOST_NAMES:,} more" * (len(names) > MOST_NAMES)
                sentences.append(f"{heading}: {'; '.join(names[:MOST_NAMES])}{more}.")
        if not moved.height:
            return _section(sentences)
        rows = moved.sort(pl.col(GROUP).is_null(), maintain_order=True).head(MOST_CHANGES)
        digits = [
            digits_for(now, now - before) for before, now in rows.select("previous", "estimate").iter_rows()
        ]
        columns = [
            TableColumn("Group", rows[NAME].to_list(), text=True),
            TableColumn("Term", rows["term"].to_list(), text=True),
            figures("Previous", map(number, rows["previous"], digits)),
            figures("Now", map(number, rows["estimate"], digits)),
        ]
        cut = f"{rows.height} of {moved.height:,}; the table “changes” has them all." * (
            rows.height < moved.height
        )
        return _section(sentences, Table("Estimates that moved", columns, cut))

    def gather(self, groups: pl.DataFrame) -> Mapping[int, Any]:
        return {}


def _section(sentences: list[str], *tables: Table) -> list[ReportSection]:
    return [ReportSection("changes", "Since the previous run", sentences, tables=list(tables))]

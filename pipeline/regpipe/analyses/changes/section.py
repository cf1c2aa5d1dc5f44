"""The opening's account of what is new, gone or moved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.groups import GROUP, NAME, by_group
from regpipe.report.numbers import count, digits_for, number, percent
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import ALERT, FIT, WIDE, Axis, Line, Plot, Points, segments
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures

MOST_NAMES, MOST_CHANGES = 24, 10
HEIGHT = 24  # mm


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
        sentences = [f"Against run {comparison.previous_run}, {amount} by more than chance explains."]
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

    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame] | None) -> GroupPage:
        if not own or not page.plots:
            return page
        runs = own["history"]
        ids = pl.Series([self.run.manifest.run_id, *self.run.manifest.comparison.history]).gather(
            runs["runs_ago"]
        )
        x = (ids.str.head(15).str.to_datetime("%Y%m%dT%H%M%S").dt.epoch("s") / 86_400).to_numpy()
        axis = Axis("Run", dates=True)
        if np.diff(x).min(initial=1) < 1 / 48:  # runs minutes apart would lie on top of one another
            x, axis = np.arange(1.0, len(x) + 1), Axis("Run, oldest first", limits=(0.5, len(x) + 0.5))
        estimate, low, high = (floats(runs, name) for name in ("estimate", "conf_low", "conf_high"))
        layers = (
            Line(segments(x, x), segments(low, high), width=0.3),
            Points(x[:-1], estimate[:-1], FIT, 1.6, 1),
            Points(x[-1:], estimate[-1:], ALERT, 1.9, 1),
        )
        title = f"The estimate for {runs['term'][0]} over the last {count(len(x), 'run')}"
        caption = f"With {percent(self.run.model.level)} confidence intervals. The diamond is this run."
        plot = Plot(title, axis, Axis("Estimate"), layers, WIDE, HEIGHT, caption)
        return replace(page, sections=[*page.sections, ReportSection("history", plots=[plot])])

    def gather(self, groups: pl.DataFrame) -> Mapping[int, Any]:
        if not self.run.has("history"):
            return {}
        rows = by_group(self.run, "history", groups).collect()
        return {number: {"history": own} for (number,), own in rows.partition_by(GROUP, as_dict=True).items()}


def _section(sentences: list[str], *tables: Table) -> list[ReportSection]:
    return [ReportSection("changes", "Since the previous run", sentences, tables=list(tables))]

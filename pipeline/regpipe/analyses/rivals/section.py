"""The rivals as a small table on each page, and how often each is the best."""

from dataclasses import replace

import polars as pl

from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.groups import GROUP, by_group
from regpipe.report.numbers import count, number, within
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures, r_squared

TITLE = "Rival formulas"
CLEAR = 6  # a gap in BIC that is commonly called strong evidence
# An exact fit's BIC is null in the table, and less than any other.
BIC = pl.when(pl.col("sigma") == 0).then(-1e300).otherwise("bic")
BEHIND = (BIC - BIC.filter("best").first()).over(GROUP).clip(0).alias("behind")


class RivalsSection(SectionWriter[None]):
    def opening(self) -> list[ReportSection]:
        if self.subject.groups.height < 2:
            return []
        table = by_group(self.run, "rivals", self.subject.groups)
        table = table.unique([GROUP, "formula"], keep="first", maintain_order=True).with_columns(BEHIND)
        counts = (
            table.with_columns(clearly=pl.col("best") & ((pl.col("behind") < CLEAR).sum().over(GROUP) <= 1))
            .group_by("formula", maintain_order=True)
            .agg(pl.col("best", "clearly").sum(), behind=(pl.col("behind") >= CLEAR).sum())
            .collect()
        )
        if not (judged := int(counts["best"].sum())):
            return []
        best, rival = counts["best"][0], counts["behind"][0]
        sentence = f"The job’s own formula is the best in {best:,} of {count(judged, 'group')}, and "
        sentence += (
            f"a rival is clearly better in {rival:,}." if rival else "no rival is clearly better in any."
        )
        titles = {
            "best": "Groups where best",
            "clearly": "Clearly best",
            "behind": "Clearly worse than the best",
        }
        columns = [
            TableColumn("Formula", counts["formula"].to_list(), text=True),
            *(TableColumn(title, [f"{n:,}" for n in counts[name]]) for name, title in titles.items()),
        ]
        note = f"Best is the least BIC, which weighs fit against simplicity. Clearly is by {CLEAR} or more."
        return [ReportSection("rivals", TITLE, [sentence], tables=[Table(TITLE, columns, note)])]

    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame] | None) -> GroupPage:
        if not own or not page.plots:
            return page
        table = own["rivals"].with_columns(BEHIND)
        if not table["best"].any():
            why = f"The formulas cannot be compared: too few rows suit them all ({table['nobs'][0]:,})."
            return replace(page, sections=[*page.sections, ReportSection("rivals", TITLE, [why])])
        verdicts = [
            "best" if best else "" if behind is None else "about as good" if behind < CLEAR else "worse"
            for best, behind in table.select("best", "behind").iter_rows()
        ]
        columns = [
            TableColumn("Formula", table["formula"].to_list(), text=True),
            figures("Adjusted R²", map(r_squared, table["adj_r_squared"])),
            figures("Sigma", map(number, table["sigma"])),
            figures("Miss on a new row", map(number, table["loo_rmse"])),
            figures("BIC", (within(each, 1) for each in table["bic"])),
            TableColumn("", verdicts, text=True),
        ]
        note = (
            f"On the {count(table['nobs'][0], 'row')} that all can use. The miss is the typical one when "
            "each row is predicted from the others. The least BIC is the best."
        )
        section = ReportSection("rivals", tables=[Table(TITLE, columns, note)])
        return replace(page, sections=[*page.sections, section])

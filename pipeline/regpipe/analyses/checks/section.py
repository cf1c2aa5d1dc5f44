"""The checks in the report: how many groups met each, and which of them a group met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from regpipe.analyses.checks import Check
from regpipe.analyses.checks.words import rule_of
from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.sections import SectionWriter

OUTCOMES = {"warn": "a warning", "fail": "the run fails"}


class ChecksSection(SectionWriter[Sequence[Check]]):
    def opening(self) -> list[ReportSection]:
        tally = self.run.scan("checks").group_by("check").agg(pl.col("passed").sum(), pl.len()).collect()
        met = {name: (passed, total) for name, passed, total in tally.iter_rows()}
        if not self.run.keys or not (checks := [check for check in self.settings if check.name in met]):
            return []
        columns = [
            TableColumn("Check", [check.name for check in checks], text=True),
            TableColumn("Rule", list(map(rule_of, checks)), text=True),
            TableColumn("If not met", [OUTCOMES[check.severity] for check in checks], text=True),
            TableColumn("Met by", ["{:,} of {:,}".format(*met[check.name]) for check in checks]),
        ]
        return [ReportSection("checks", "Checks", tables=[Table("Checks", columns)])]

    def all_clear(self) -> str:
        return "Every check was met."

    def summarised(self, kind: str, findings: pl.DataFrame) -> dict[str, pl.DataFrame] | None:
        missed = self.run.scan("checks").filter(~pl.col("passed")).collect()
        by_name = {
            f"“{name}” does not hold for": findings.join(rows, on=self.run.keys, how="semi", nulls_equal=True)
            for (name,), rows in missed.partition_by("check", as_dict=True).items()
        }
        return by_name or None

    def page(self, page: GroupPage, group: Group, own: Mapping[str, pl.DataFrame] | None) -> GroupPage:
        if not own or not page.plots or not (met := own["checks"].filter("passed")["check"].to_list()):
            return page
        return replace(page, remarks=[*page.remarks, f"Check{'s' * (len(met) > 1)} met: {'; '.join(met)}."])

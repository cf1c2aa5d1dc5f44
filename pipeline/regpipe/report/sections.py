"""How an analysis adds to the report. The pages loop over these writers, and know none by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import polars as pl

from regpipe.analyses import ANALYSES
from regpipe.report.content import GroupPage, ReportSection
from regpipe.report.groups import ANCHOR, GROUP, PAGED, by_group, group_name, spoken_name
from regpipe.report.model_kind import ModelKind
from regpipe.report.words.labels import Labels
from regpipe.runs.saved import SavedRun
from regpipe.schema.analysis import Analysis

if TYPE_CHECKING:
    from regpipe.report.fitted import Group

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Subject:
    """What a report is about. For an owner, `run` is already cut down to what they may see."""

    run: SavedRun
    shape: ModelKind
    labels: Labels
    groups: pl.DataFrame  # see `groups.ranked`

    @cached_property
    def writers(self) -> list["SectionWriter[Any]"]:
        """Of the analyses that this run has a table of, or that make no table of their own."""
        return [
            each.section_class()(each, self.run.settings_of(each), self)
            for each in ANALYSES
            if each.section
            and each.applies(self.run.model)
            and (not each.setting or any(self.run.has(table.name) for table in each.own_tables))
        ]

    def linked(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """With each row's group by name and, if it has a page, its number and `.anchor`. It may be gone."""
        keys = self.run.keys
        if not keys:
            return table.with_columns(
                group_name(keys), pl.lit(None, pl.UInt32).alias(GROUP), pl.lit(None, pl.String).alias(ANCHOR)
            )
        known = self.groups.lazy().select(pl.when(PAGED).then(GROUP), ANCHOR, *keys)
        table = table.join(known, on=keys, how="left", nulls_equal=True, maintain_order="left")
        return table.with_columns(spoken_name(keys, self.labels.name(self.run.model.group_by[0])))


@dataclass(frozen=True)
class SectionWriter(Generic[Settings]):
    """An analysis's part of the report. It overrides what it needs."""

    analysis: Analysis
    settings: Settings  # as the run saved them; for an owner, what `Setting.for_owners` leaves
    subject: Subject

    @property
    def run(self) -> SavedRun:
        return self.subject.run

    def opening(self) -> list[ReportSection]:
        return []

    def all_clear(self) -> str:
        """A sentence for a report without findings."""
        return ""

    def summarised(self, kind: str, findings: pl.DataFrame) -> dict[str, pl.DataFrame] | None:
        """One of its kinds of finding, split by what the verdict says of each part; None for the usual."""
        return None

    def gather(self, groups: pl.DataFrame) -> Mapping[int, Any]:
        """What `page` needs, for some hundred groups at a time. By default, each one's rows of its tables."""
        gathered: dict[int, dict[str, pl.DataFrame]] = {}
        for name in (table.name for table in self.analysis.own_tables if self.run.has(table.name)):
            rows = by_group(self.run, name, groups).collect(engine="streaming")
            for (number,), own in rows.partition_by(GROUP, as_dict=True).items():
                gathered.setdefault(number, {})[name] = own
        return gathered

    def page(self, page: GroupPage, group: "Group", own: Any) -> GroupPage:
        """The page with its additions. `own` is from `gather`, or None. An unfitted group has no plots."""
        return page

"""What the templates get: plain data that can travel to a worker. docs/report.md lists it for users."""

from dataclasses import dataclass, field
from typing import Any

from regpipe.report.plots.plot import Plot

SHORT_TABLE = 30  # rows


@dataclass(frozen=True)
class TableColumn:
    title: str
    cells: list[str]
    text: bool = False  # set left, and free to wrap


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[TableColumn]
    note: str = ""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass(frozen=True)
class Link:
    """A group's name, and the id of its page if it has one."""

    name: str
    anchor: str | None


@dataclass(frozen=True)
class Finding:
    kind: str
    label: str
    message: str


@dataclass(frozen=True)
class ReportSection:
    """What an analysis says on a group's page, or in the opening, where those of one name are joined."""

    name: str
    title: str = ""
    sentences: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)  # two to a row, unless they are `plot.WIDE`
    tables: list[Table] = field(default_factory=list)
    leads: bool = False  # it is the answer that the reader came for, so it goes first

    @property
    def table(self) -> Table | None:
        return next(iter(self.tables), None)


@dataclass(frozen=True)
class GroupPage:
    name: str
    anchor: str
    keys: dict[str, Any]
    glance: dict[str, Any]
    coefficients: list[dict[str, Any]]
    rows: str  # how many were used, and why the others were not
    findings: list[Finding]
    note: str = ""
    sentences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    added_variable_plots: list[Plot] = field(default_factory=list)
    diagnostic_plots: list[Plot] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    by_hand: list[str] = field(default_factory=list)
    sections: list[ReportSection] = field(default_factory=list)
    tables_apart: bool = False  # in print, on a sheet of their own
    roomy: bool = False  # the sheet has space for wider gaps


@dataclass(frozen=True)
class Card:
    group: GroupPage
    facts: str
    sentences: list[str]
    plots: list[Plot]
    coefficients: Table | None
    share: float  # of the page's width, for the words and coefficients
    predictions: Table | None


@dataclass(frozen=True)
class Flagged:
    group: Link
    findings: list[Finding]
    plot: Plot | None = None


@dataclass(frozen=True)
class KindSummary:
    """The groups that share one kind of finding."""

    label: str
    meaning: str
    count: int
    groups: list[Link]


@dataclass(frozen=True)
class Overview:
    facts: list[tuple[str, str]]
    headline: str
    explanation: str
    explains_little: bool
    caution: str  # of the groups where it does
    same_input: bool
    kinds: list[KindSummary]
    flagged: list[Flagged]
    flagged_left_out: int
    pictures_a_row: int
    notices: list[str]
    sections: dict[str, ReportSection]
    common: tuple[str, ...]  # what many groups share
    needs_attention: bool
    new_first: bool  # some findings are new, and lead older ones that may be worse

    # Users' templates know these three by name.
    @property
    def across(self) -> ReportSection | None:
        return self.sections.get("across")

    @property
    def changes(self) -> ReportSection | None:
        return self.sections.get("changes")

    @property
    def checks(self) -> Table | None:
        return self.sections["checks"].table if "checks" in self.sections else None


@dataclass(frozen=True)
class GroupTable:
    """The table of groups, or in print a stretch of a long one."""

    table: Table
    anchors: list[str | None]
    sort_keys: list[tuple[float | None, ...]]  # by row, then column; None where a column sorts as text
    flagged: list[bool]
    continued: bool
    total: int  # the groups of the run
    caption: str  # which of them it leaves out
    others: str = ""  # for the browser: the columns of the groups left out, as JSON

    @property
    def is_short(self) -> bool:
        return len(self.anchors) <= SHORT_TABLE and not self.continued


@dataclass(frozen=True)
class Provenance:
    facts: list[tuple[str, list[str]]]
    config: str  # as TOML


@dataclass(frozen=True)
class Report:
    title: str
    formula: str
    group_label: str  # empty without groups
    run_id: str
    created: str
    made_by: str  # the config and the version of regpipe
    flagged: tuple[Link, ...]  # the pages of the groups with findings, in order

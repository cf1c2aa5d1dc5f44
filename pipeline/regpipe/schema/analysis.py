"""How an analysis describes itself. Runs, copies, deliveries and pages know no more of it than this.

Descriptions are read with the config, so they import no numeric library at the top of a file.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

    from regpipe.config.model import ModelConfig
    from regpipe.schema.roles import Roles


class Audience(StrEnum):
    OWNER = "owner"  # it derives from one group alone, so that group's owner may see it
    SET = "set"  # it derives from all groups that share `Setting.compare_within`: for the owner of them all
    TEAM = "team"  # it names other groups or derives from them

    def columns(self, names: str) -> dict[str, "Audience"]:
        return dict.fromkeys(names.split(), self)


OWNER, SET, TEAM = Audience.OWNER, Audience.SET, Audience.TEAM
# Beside findings: a row that is far out and no more, advice to use Huber fits or robust errors, a low R².
LEVERAGE, ROBUST_ADVICE, LOW_R_SQUARED = "leverage", "robust advice", "low R²"


@dataclass(frozen=True)
class TableSpec:
    """A table. An analysis that describes `glance` or `augmented` adds its columns to that table."""

    name: str
    audience: Audience
    columns: Mapping[str, Audience]  # after the keys; ".range" also stands for ".range:x"
    has_inputs: bool = False  # its rows bring the user's own columns along
    required: bool = False  # every run has it
    internal: bool = False  # only regpipe reads it, so it is neither copied nor published
    owners_rows: "Callable[[Any], pl.Expr] | None" = None  # from `for_owners`' settings; default: all theirs

    def audience_of(self, column: str) -> Audience | None:
        return self.columns.get(column.partition(":")[0])


@dataclass(frozen=True)
class FindingKind:
    name: str
    audience: Audience  # of its message. Where that is the team, an owner reads `for_owners` instead
    label: str
    meaning: str  # for a reader with no statistics; "{fit}" is "line" or "model"
    message: str  # a template over the finding's figures: see `analyses/wording.py`
    for_owners: str = "The details involve other groups, so ask the sender of this report for them."
    common: str = ""  # a template like `message`, to follow "In 34 of 142 groups, "


@dataclass(frozen=True)
class Setting:
    """An analysis's own section of the config. The analysis runs only where that is given."""

    key: str
    type: Any
    for_owners: "Callable[[Any, ModelConfig], Any] | None" = None  # what of it they may see; default: nothing
    check: "Callable[[Any, ModelConfig], None] | None" = (
        None  # raises ValueError if it does not suit the model
    )
    roles: "Callable[[Any, ModelConfig], Roles] | None" = None  # the further columns that it needs
    compare_within: "Callable[[Any, ModelConfig], Iterable[str]] | None" = None  # the default that it sets
    rules_out: tuple[str, ...] = ()  # the analyses that cannot be in the same job
    # The kinds of finding, and other warnings, that would be false alarms in its work.
    quiets: Callable[[Any], Iterable[str]] | None = None


@dataclass(frozen=True)
class Analysis:
    package: str  # its folder, as `__name__` gives it there
    tables: tuple[TableSpec, ...] = ()
    findings: tuple[FindingKind, ...] = ()
    setting: Setting | None = None
    applies: "Callable[[ModelConfig], bool]" = lambda model: True
    sets_aside: tuple[str, ...] = ()  # its reasons for keeping rows out of the fit, which are no faults
    needs_runs: bool = False  # it compares saved runs, so `regpipe.fit` leaves it out
    computation: str | None = None  # the `Computation` in its `compute.py`
    section: str | None = None  # the `SectionWriter` in its `section.py`

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def own_tables(self) -> list[TableSpec]:
        return [table for table in self.tables if table.name not in ("glance", "augmented")]

    def quieted(self, settings: Any) -> Iterable[str]:
        return self.setting.quiets(settings) if settings and self.setting and self.setting.quiets else ()

    def adds_to(self, table: str) -> bool:
        return any(each.name == table for each in self.tables)

    def computation_class(self) -> Any:
        return resolve_name(f"{self.package}.compute:{self.computation}")

    def section_class(self) -> Any:
        return resolve_name(f"{self.package}.section:{self.section}")

"""The steps at which an analysis can act. It overrides those that it needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import polars as pl

from regpipe.config.findings import FindingsConfig
from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Floats
from regpipe.model.design import Design
from regpipe.model.fitting import FittedBlock
from regpipe.schema.account import ColumnReading
from regpipe.schema.analysis import Analysis
from regpipe.tables.part import Part

if TYPE_CHECKING:
    from regpipe.analyses.findings import Found
    from regpipe.analyses.fleet import Fleet

Settings = TypeVar("Settings")
Frames = Mapping[str, pl.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class Output:
    """What an analysis adds to a run."""

    tables: Frames = field(default_factory=dict)  # `.group`, where a table has it, becomes the group's keys
    findings: Sequence["Found"] = ()
    notices: Sequence[str] = ()
    keyed_by: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for a table with only some keys
    keys: pl.DataFrame | None = None  # the fleet's, and after them groups that only this output speaks of
    manifest: Mapping[str, Any] = field(default_factory=dict)  # keys of run.json
    failures: Sequence[str] = ()  # end the command with exit 5, once all is delivered
    common: Sequence["Found"] = ()  # what many groups share: see `findings.shared`
    earlier: pl.DataFrame | None = None  # the previous run's findings


@dataclass(frozen=True, eq=False, repr=False)
class Computation(Generic[Settings]):
    """It keeps no state between steps, which may run on different machines."""

    analysis: Analysis
    settings: Settings
    model: ModelConfig
    columns: Sequence[ColumnReading]
    wanted: FindingsConfig
    _sample: Callable[[], pl.DataFrame]

    @cached_property
    def design(self) -> Design:
        return Design.of(self.model.parsed, self.columns)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """What `sample_of` keeps of the whole table: the same in every partition."""
        return self._sample()

    @classmethod
    def check(cls, settings: Settings, model: ModelConfig) -> None:
        """Before any data is read: raises `ConfigError` for a slip that takes Polars to find."""

    @classmethod
    def sample_of(cls, rows: pl.DataFrame, model: ModelConfig, design: Design) -> pl.DataFrame:
        """A few of these rows. It is given each batch, and then all that it kept of several."""
        return rows.clear()

    def before_fit(self, rows: pl.DataFrame, threads: int) -> pl.DataFrame:
        """A partition's rows, in the same order. Text in `.held_out` keeps a row out of the fit."""
        return rows

    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        """Numbers for each group or coefficient, from the core's arrays, for `part.results.measure`."""
        return {}

    def in_partition(self, part: Part) -> Frames:
        """Frames that `across` gets stacked over all partitions, with `.group` numbered for the fleet.

        "glance" has `.group` and a row for each group. "augmented" has a row for each of `part.frame`.
        """
        return {}

    def why_nothing_fitted(self, own: Frames) -> list[str]:
        """Where no group has a fit: what it knows of the cause, for the error."""
        return []

    def p_values(self, fleet: "Fleet", own: Frames) -> list[pl.Series]:
        """Its tests of misfit. Those of all analyses form one family, which gives `fleet.cutoff`."""
        return []

    def across(self, fleet: "Fleet", own: Frames) -> Output:
        """With every group's summary, and no rows. By default, the frames that are its tables."""
        names = {table.name for table in self.analysis.own_tables}
        return Output({name: frame for name, frame in own.items() if name in names})

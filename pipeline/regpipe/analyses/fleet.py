"""All groups together, from their summaries. Both the commands and `regpipe.fit` get their tables here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import common, ranked
from regpipe.analyses.significance import cutoff
from regpipe.config.data import DataConfig
from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Ints
from regpipe.model import Fits
from regpipe.model.groups import GROUP, set_numbers
from regpipe.model.levels import check_references
from regpipe.runs.saved import SavedRun
from regpipe.schema.account import Account
from regpipe.tables.adjust import with_p_adjusted
from regpipe.tables.part import Part
from regpipe.tables.summary import Summary, nothing_fitted, with_keys


@dataclass(frozen=True, eq=False, repr=False)
class Surroundings:
    """What an analysis may need besides the fit."""

    data: DataConfig  # further files are read with its conventions
    account: Account
    folder: Path  # where their paths start
    scratch: Path | None = None
    previous: SavedRun | None = None
    now: datetime | None = None  # for SQL
    earlier: Iterable[SavedRun] = ()  # the previous run and those before it, opened as they are asked for


@dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """Each thing is made when first asked for. Until a table is published, `.group` stands for its keys."""

    summary: Summary | Part
    computations: Sequence[Computation[Any]]
    frames: Callable[[Computation[Any]], Frames]
    around: Surroundings
    _tested: dict[str, pl.DataFrame] = field(default_factory=dict)
    _outputs: dict[str, Output] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.summary.has_fits:
            causes = [why for each in self.computations for why in each.why_nothing_fitted(self.frames(each))]
            raise nothing_fitted(self.summary.glance, self.summary.excluded, causes)
        if self.model.reference:
            check_references(self.model, self.fits.design, self.fits.learned.levels)

    @property
    def model(self) -> ModelConfig:
        return self.computations[0].model

    @property
    def keys(self) -> pl.DataFrame:
        return self.summary.keys

    @cached_property
    def ignored(self) -> list[str]:
        """The kinds of finding that the user or an analysis does not want."""
        quiet = (each.analysis.quieted(each.settings) for each in self.computations)
        return list(chain(self.computations[0].wanted.ignore, *quiet))

    @cached_property
    def sets(self) -> Ints:
        """For each group, the number of those that it is compared with: see `model.compare_within`."""
        return set_numbers(self.keys, self.model.compare_within)

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return with_p_adjusted(self.summary.coefficients, self.sets)

    @cached_property
    def glance(self) -> pl.DataFrame:
        added = (self.frames(each).get("glance") for each in self._adding_to("glance"))
        return self.summary.glance.hstack([c for own in added if own is not None for c in own.drop(GROUP)])

    @cached_property
    def fits_table(self) -> pl.DataFrame:
        """A row for each fitted group, with both `.group` and the published keys."""
        assert self.summary.fits is not None
        return self.summary.fits

    @cached_property
    def fits(self) -> Fits:
        return Fits.from_table(self.model, self.around.account.columns, self.fits_table.drop(GROUP))

    @cached_property
    def cutoff(self) -> float:
        """One family for all tests of all groups, so that a night without faults is silent 19 times in 20."""
        testing = (each for each in self.computations if each.analysis.findings)
        return cutoff([p for each in testing for p in each.p_values(self, self.frames(each))])

    def once(self, computation: Computation[Any], make: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        """For what an analysis needs both in `p_values` and in `across`."""
        if (name := computation.analysis.name) not in self._tested:
            self._tested[name] = make()
        return self._tested[name]

    def output(self, computation: Computation[Any]) -> Output:
        if (name := computation.analysis.name) not in self._outputs:
            self._outputs[name] = computation.across(self, self.frames(computation))
        return self._outputs[name]

    @property
    def outputs(self) -> list[Output]:
        return [self.output(each) for each in self.computations]

    @property
    def _with_findings(self) -> list[Output]:
        return [self.output(each) for each in self.computations if each.analysis.findings]

    @property
    def notices(self) -> list[str]:
        return [*self.around.account.notices, *(notice for each in self.outputs for notice in each.notices)]

    def table(self, name: str) -> pl.DataFrame | None:
        """Any but `augmented`, as it is published; None where it does not apply."""
        ignored = self.ignored
        match name:
            case "coefficients" | "glance":
                return self._published(name, getattr(self, name))
            case "anova":
                return self._published(name, self.summary.anova)
            case "fits":
                return self.fits_table.drop(GROUP)
            case "findings":
                outputs = self._with_findings
                keys = max((each.keys for each in outputs if each.keys is not None), key=len, default=None)
                found = [finding for each in outputs for finding in each.findings]
                earlier = next((each.earlier for each in outputs if each.earlier is not None), None)
                return self._published(name, ranked(found, ignored, earlier), keys)
            case "common":
                shared = common([finding for each in self._with_findings for finding in each.common], ignored)
                return self._published(name, shared, only=self.model.compare_within)
        for output in map(self.output, self._adding_to(name)):
            if name in output.tables:
                return self._published(name, output.tables[name], output.keys, output.keyed_by.get(name))
        return None

    def numbered(self, name: str) -> pl.DataFrame | None:
        """An earlier analysis's table, with `.group` for the keys."""
        return next((self.output(each).tables.get(name) for each in self._adding_to(name)), None)

    def _adding_to(self, table: str) -> list[Computation[Any]]:
        return [each for each in self.computations if each.analysis.adds_to(table)]

    def _published(
        self,
        name: str,
        table: pl.DataFrame,
        keys: pl.DataFrame | None = None,
        only: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        spec = TABLES[name]
        undescribed = [each for each in table.columns if each != GROUP and not spec.audience_of(each)]
        assert spec.has_inputs or not undescribed, f"{name} does not say who may see {undescribed}"
        return (
            with_keys(table, self.keys if keys is None else keys, only) if GROUP in table.columns else table
        )

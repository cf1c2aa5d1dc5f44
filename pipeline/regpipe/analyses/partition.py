"""The analyses of one job, and what they do with the rows of some whole groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from regpipe.analyses.computation import Computation, Frames
from regpipe.config import Config
from regpipe.load.source import detached
from regpipe.model.design import Design
from regpipe.model.fitting import fit_groups
from regpipe.model.groups import Groups
from regpipe.model.plan import Plan
from regpipe.schema.account import ColumnReading
from regpipe.tables.part import Part
from regpipe.tables.summary import Summary

Computations = Sequence[Computation[Any]]


def check_settings(config: Config) -> None:
    for analysis, settings in config.analyses:
        if analysis.computation:
            analysis.computation_class().check(settings, config.model)


def computations(config: Config, columns: Sequence[ColumnReading], rows: pl.DataFrame) -> Computations:
    """`rows` is the whole table or one batch. A sample of it is taken only when it is asked for."""
    model, design = config.model, Design.of(config.model.parsed, columns)
    return [
        kind(
            analysis, settings, model, columns, config.findings, partial(kind.sample_of, rows, model, design)
        )
        for analysis, settings in config.analyses
        if analysis.computation and (kind := analysis.computation_class())
    ]


def samples_of(batch: Computations) -> list[pl.DataFrame]:
    return [detached(each.sample) for each in batch]


def with_samples(last: Computations, samples: Sequence[Sequence[pl.DataFrame]]) -> Computations:
    """The last batch's computations for the whole table, from `samples_of` each batch. They can travel."""
    whole = []
    for each, own in zip(last, zip(*samples, strict=True), strict=True):
        sample = each.sample_of(pl.concat(own), each.model, each.design) if own[1:] else own[0]
        whole.append(replace(each, _sample=sample.clone))
    return whole


@dataclass(frozen=True, eq=False, repr=False)
class AnalysedPart:
    """A fitted partition, and what each analysis makes of it when first asked."""

    part: Part
    computations: Computations
    _frames: dict[str, Frames] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        groups: Groups,
        computations: Computations,
        threads: int,
        affordable: Callable[[Plan], int] | None = None,
    ) -> "AnalysedPart":
        """`affordable` says how many threads a memory budget allows. Without one, measures can wait."""
        first = computations[0]
        for each in computations:
            rows = each.before_fit(rows, threads)
        plan = Plan.of(rows, groups, first.model, first.columns)
        measures = [each.in_block for each in computations]
        threads = min(threads, affordable(plan)) if affordable else threads
        return cls(Part(rows, fit_groups(plan, threads, measures, lazily=not affordable)), computations)

    def frames(self, computation: Computation[Any]) -> Frames:
        if (name := computation.analysis.name) not in self._frames:
            self.part.results.put_first(computation.in_block)
            self._frames[name] = computation.in_partition(self.part)
        return self._frames[name]

    @property
    def by_row(self) -> pl.DataFrame:
        """The columns that `augmented` adds."""
        adding = [each for each in self.computations if each.analysis.adds_to("augmented")]
        added = [column for each in adding for column in self.frames(each).get("augmented", ())]
        return self.part.by_row.hstack(added)

    def summary(self) -> Summary:
        frames = {
            each.analysis.name: {name: own for name, own in self.frames(each).items() if name != "augmented"}
            for each in self.computations
        }
        return Summary.of(self.part, frames)

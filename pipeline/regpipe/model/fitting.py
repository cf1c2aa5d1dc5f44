"""Runs the core over a plan's groups in blocks, and gathers its numbers."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regpipe.core.arrays import Flags, Floats, Ints
from regpipe.core.blocks import Block, blocks
from regpipe.core.factor.problem import FactorProblem
from regpipe.core.statistics import BlockFit, BlockStatistics, Options, fit_block
from regpipe.engine.limits import default_memory, reuse_freed_memory
from regpipe.engine.threads import in_threads
from regpipe.model.design import Shape
from regpipe.model.fits import Fits
from regpipe.model.plan import Plan
from regpipe.model.ragged import Ragged
from regpipe.model.usable_rows import Prepared
from regpipe.model.waves import Wave, in_waves

KEPT_PER_CELL = 24  # bytes


class Task(NamedTuple):
    shape: Shape
    tolerance: Floats
    block: Block
    large: Flags | None  # marks the columns that are not written out


@dataclass(frozen=True, eq=False, repr=False)
class FittedBlock:
    plan: Plan
    groups: Ints
    rows: Ints
    picked: Prepared
    fit: BlockFit


Measure = Callable[[FittedBlock], dict[str, Floats]]


class FitArrays:
    """The core's arrays for all groups, filled in block by block. NaN where there is no fit."""

    def __init__(self, plan: Plan, threads: int, measures: Sequence[Measure]) -> None:
        self.plan, self.threads = plan, threads
        self.unmeasured: list[FittedBlock] = []
        self._waiting = list(measures)
        self._measures: dict[str, Floats] = {}
        self.by_group: dict[str, Floats] = {}
        self.by_term: dict[str, Floats] = {}
        self.by_column: dict[str, Floats] = {}
        self.by_pair: dict[str, Floats] = {}
        self.by_row: dict[str, Floats] = {}
        self._groups, self._pairs = (
            Ragged(np.ones_like(plan.columns.lengths)),
            Ragged(plan.columns.lengths**2),
        )
        self._allocating = threading.Lock()

    def store(self, groups: Ints, numbers: BlockStatistics) -> None:
        """All but those by row."""
        for arrays, values, layout, shape in (
            (self.by_group, numbers.by_group, self._groups, ()),
            (self.by_term, numbers.by_term, self._groups, self.plan.term_widths.shape[1:]),
            (self.by_column, numbers.by_column, self.plan.columns, ()),
            (self.by_pair, numbers.by_pair, self._pairs, ()),
        ):
            with self._allocating:
                _allocate(arrays, values, (layout.size, *shape))
            layout.put(groups, [(arrays[name], each) for name, each in values.items()])

    def blank_the_rest(self) -> None:
        """Once all blocks are stored."""
        unfitted, unused = (
            np.flatnonzero(~self.plan.fitted),
            np.flatnonzero(~self.plan.rows.exclusions.usable),
        )
        for arrays, places in ((self.by_group, unfitted), (self.by_term, unfitted), (self.by_row, unused)):
            for each in arrays.values():
                each[places] = np.nan

    def group(self, name: str) -> Floats:
        return self.by_group[name] if name in self.by_group else np.full(len(self.plan.groups), np.nan)

    @np.errstate(all="ignore")
    def take(self, measure: Measure, block: FittedBlock) -> None:
        measures, columns = measure(block), self.plan.columns
        with self._allocating:
            for name in measures.keys() - self._measures.keys():
                if (values := measures[name]).ndim > 1:
                    self._measures[name] = np.empty((columns.size, *values.shape[2:]), values.dtype)
                else:
                    self._measures[name] = np.full(len(self.plan.groups), np.nan)
        for layout in (self._groups, columns):
            own = (name for name, values in measures.items() if (values.ndim > 1) == (layout is columns))
            layout.put(block.groups, [(self._measures[name], measures[name]) for name in own])

    def put_first(self, measure: Measure) -> None:
        """So that asking for its numbers does not take the others."""
        self._waiting.sort(key=lambda each: each != measure)

    def measure(self, name: str) -> Floats:
        """One of the further numbers that the analyses take from each block."""
        while self._waiting and name not in self._measures:
            in_threads(partial(self.take, self._waiting.pop(0)), self.unmeasured, self.threads)
        if not self._waiting:
            self.unmeasured = []
        return self._measures[name] if name in self._measures else np.full(len(self.plan.groups), np.nan)

    def by_coefficient(self, name: str, *shape: int) -> Floats:
        """A measure whose second axis was the columns. Any further axes have this shape."""
        measure = self.measure(name)
        return measure if name in self._measures else np.zeros((self.plan.columns.size, *shape))

    def fits(self, with_ranges: bool = True) -> Fits:
        plan = self.plan
        arrays = self.by_group | self.by_column | self.by_pair
        fits = Fits(plan.model, plan.design, plan.groups.keys, plan.rows.learned, plan.columns, arrays, {})
        return replace(fits, ranges=plan.ranges()) if with_ranges else fits


def fit_groups(
    plan: Plan, threads: int, measures: Sequence[Measure] = (), lazily: bool = False, bare: bool = False
) -> FitArrays:
    """`lazily` keeps the blocks until a measure is asked for, if memory is plentiful.

    A `bare` fit has no diagnostics, and nothing by row.
    """
    model, rows, results = plan.model, plan.rows, FitArrays(plan, threads, measures)
    terms, one_predictor = len(plan.design.formula.terms), plan.design.has_one_predictor
    options = Options(model.standard_errors, model.lags, model.level, terms, one_predictor, model.is_huber)
    writes_them = model.is_huber or model.standard_errors != "classical"
    tasks: list[Task] = []

    def fit_wave(own: Sequence[Task]) -> None:
        wave, by_row = Wave([task.block for task in own], threads), dict[int, dict[str, Floats]]()
        fetched, cells = rows.picked(wave.fetch), None if bare else wave.fetch(plan.cells)

        @np.errstate(all="ignore")
        def fit_one(number: int) -> None:
            task, pick = own[number], partial(wave.of_block, number)
            picked = fetched.picked(pick)
            problem = picked.problem(task.shape.slots, task.tolerance, task.block.present(), task.large)
            if isinstance(problem, FactorProblem) and (ill := problem.needs_its_columns()).any():
                for some, large in ((task.block.groups[ill], None), (task.block.groups[~ill], task.large)):
                    again = blocks(plan.usable, some, len(task.shape.slots))
                    tasks.extend(task._replace(block=each, large=large) for each in again)
                return
            terms = np.array([slot.term for slot in task.shape.slots])
            own_cells = None if cells is None else pick(cells)
            fit, statistics = fit_block(problem, terms, picked.clusters, own_cells, options)
            results.store(task.block.groups, statistics)
            block = FittedBlock(plan, task.block.groups, pick(wave.rows), picked, fit)
            if lazily:
                results.unmeasured.append(block)
            else:
                for measure in measures:
                    results.take(measure, block)
            if not bare:
                by_row[number] = statistics.by_row

        in_threads(fit_one, range(len(own)), threads)
        if by_row:
            _allocate(results.by_row, next(iter(by_row.values())), rows.response.shape)
            wave.put_back(by_row, results.by_row)

    for shape in plan.shapes:
        tolerance, large = rows.tolerances(shape.slots), plan.design.large_factor(shape.slots)
        unwritten = 0 if large is None else int(large.sum()) * (3 if writes_them else 4) // 4
        tasks += [
            Task(shape, tolerance, each, large)
            for each in blocks(plan.usable, shape.groups, len(shape.slots), unwritten, threads)
        ]
    lazily = lazily and KEPT_PER_CELL * sum(task.block.cells for task in tasks) < default_memory() / 8
    reuse_freed_memory()
    while tasks:
        some, tasks = tasks, []
        for own in in_waves([task.block for task in some], threads):
            fit_wave(some[own])
    results.blank_the_rest()
    return results


def _allocate(arrays: dict[str, Floats], names: Collection[str], shape: tuple[int, ...]) -> None:
    if not arrays:  # in one piece, which the kernel can serve in large pages
        arrays.update(zip(names, np.empty((len(names), *shape)), strict=True))

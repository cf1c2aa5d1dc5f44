"""Runs the tasks of one fit, here or on a cluster."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from regpipe.config import Config
from regpipe.engine.cluster import Cluster
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.load.sources.files import expand
from regpipe.partitions.budget import Budget
from regpipe.partitions.split import Split, split
from regpipe.partitions.store import MemoryStore, SharedStore, Store
from regpipe.partitions.tasks import Job
from regpipe.tables.summary import Summary

PROBE = "probe"


@dataclass(frozen=True, eq=False, repr=False)
class Runner:
    config: Config
    workers: Workers
    progress: Progress

    @property
    def _budget(self) -> Budget:
        return Budget.of(self.workers.memory, self.config.model, self.workers.cluster is not None)

    @property
    def _tasks(self) -> Workers:
        # On one machine a task's threads use every core, and one task at a time has the whole budget.
        return replace(self.workers if self.workers.cluster else Workers(), frees_memory=True)

    def load(self, store: SharedStore) -> Split:
        self.progress.show("Reading the data")
        if self.workers.cluster:
            _require_shared(self.workers.cluster, self.config, store)
        return split(self.config, self._budget, store, self._tasks)

    def fit(self, data: Split) -> Summary:
        summaries = []
        self.progress.show("Fitting")
        for summary in self._tasks.map(self._job(data).fit, data.partitions):
            summaries.append(summary)
            self.progress.show("Fitting", len(summaries), len(data.partitions))
        return Summary.merged(summaries)

    def augment(self, data: Split, table: Path) -> pl.DataFrame | list[Path]:
        """`augmented` itself, if it is in memory; else the files that it is written to, in input order."""
        names, files = [f"augmented/{name}" for name in data.batches], [table]
        made = self._tasks.map(self._job(data).augment, data.batches)
        if isinstance(data.store, MemoryStore):
            list(made)
            whole = data.store.scan(names).collect()
            data.store.frames.clear()
            return whole
        if names[1:]:
            table.mkdir()
            files = [table / f"part-{number:06}.parquet" for number in range(len(names))]
        for number, _ in enumerate(made):
            self.progress.show("Writing the rows", number + 1, len(names))
            data.store.move_out(names[number], files[number])
        return files

    def _job(self, data: Split) -> Job:
        return Job(data, self.config.model, self._budget, 1 if self.workers.cluster else self.workers.count)


def _require_shared(cluster: Cluster, config: Config, store: Store) -> None:
    store.put(PROBE, pl.DataFrame({PROBE: [True]}))
    cluster.require(partial(_can_read, store), f"the scratch space {store}", "compute.scratch")
    paths = {
        "data.path": [path for path, _ in config.data.entries],
        "data.join": [path for join in config.data.join for path, _ in join.entries],
        "exclude": [rule.path for rule in config.exclude if rule.path],
    }
    for key, given in paths.items():
        names = expand([path for path in given if not path.startswith("s3://")], config.folder)
        for file in {config.folder / name for name in names[:1] + names[-1:]}:
            cluster.require(partial(_has_size, file, file.stat().st_size), f"the data in {file}", key)


def _can_read(store: Store) -> bool:
    try:
        return bool(store.scan([PROBE]).collect().item())
    except (OSError, pl.exceptions.PolarsError):
        return False


def _has_size(file: Path, size: int) -> bool:
    """A worker can have an old copy at the same path."""
    try:
        return file.stat().st_size == size
    except OSError:
        return False

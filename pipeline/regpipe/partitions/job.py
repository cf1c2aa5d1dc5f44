"""Runs the tasks of one fit, here or on a cluster."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from regpipe.compute.workers import Workers
from regpipe.config import Config
from regpipe.errors import MachineError
from regpipe.partitions.budget import Budget
from regpipe.partitions.split import Split, split
from regpipe.partitions.store import BucketStore, FolderStore, MemoryStore
from regpipe.partitions.tasks import Job
from regpipe.progress import Progress
from regpipe.tables.summary import Summary, nothing_fitted

PROBE = "probe"


@contextmanager
def open_store(config: Config, own_scratch: Path) -> Iterator[FolderStore | BucketStore]:
    """Empty on entry and gone on exit. Its name is the same every night, so it is also where a kill left off."""
    store: FolderStore | BucketStore = FolderStore(own_scratch / "partitions")
    if place := config.compute.scratch:
        name = f"regpipe-{hashlib.sha256(bytes(own_scratch)).hexdigest()[:16]}"
        if place.startswith("s3://"):
            store = BucketStore(f"{place.rstrip('/')}/{name}")
        else:
            store = FolderStore(config.folder / Path(place).expanduser() / name)
    store.reset()
    try:
        yield store
    finally:
        with suppress(OSError, MachineError):  # the next run tries again
            store.remove()


@dataclass(frozen=True)
class Runner:
    config: Config
    workers: Workers
    progress: Progress

    @property
    def _budget(self) -> Budget:
        return Budget.of(self.workers.memory, len(self.config.model.roles.by_column))

    @property
    def _for_tables(self) -> Workers:
        # On one machine the threads inside a task use every core, and one task at a time has the whole budget.
        return self.workers if self.workers.cluster else Workers()

    def load(self, store: FolderStore | BucketStore) -> Split:
        self.progress.show("Reading the data")
        if cluster := self.workers.cluster:
            store.put(PROBE, pl.DataFrame({PROBE: [True]}))
            cluster.require(partial(_can_read, store), f"the scratch folder {store}", "compute.scratch")
            for path in _local_inputs(self.config):
                cluster.require(path.exists, f"the data at {path}", "data.path")
        task = partial(split, self.config, self._budget, store)
        return next(self._for_tables.map(task, [cluster is None]))

    def fit(self, data: Split) -> Summary:
        summaries = []
        for summary in self._for_tables.map(self._job(data).fit, data.partitions):
            summaries.append(summary)
            self.progress.show("Fitting", len(summaries), len(data.partitions))
        whole = Summary.merged(summaries)
        if whole.fits is None:
            raise nothing_fitted(whole.glance, whole.excluded)
        return whole

    def augment(self, data: Split, table: Path) -> list[Path]:
        """Writes `augmented` as one file, or as a folder of parts in input order, and returns the files."""
        count, files = len(data.batches), [table]
        if count > 1:
            table.mkdir()
            files = [table / f"part-{number:06}.parquet" for number in range(count)]
        for number, _ in enumerate(self._for_tables.map(self._job(data).augment, range(count))):
            self.progress.show("Writing the rows", number + 1, count)
            data.store.move_out(f"augmented/{number}", files[number])
        if isinstance(data.store, MemoryStore):
            data.store.frames.clear()
        return files

    def _job(self, data: Split) -> Job:
        return Job(data, self.config.model, self._budget, 1 if self.workers.cluster else self.workers.count)


def _can_read(store: FolderStore | BucketStore) -> bool:
    try:
        return bool(store.scan([PROBE]).collect().item())
    except (OSError, pl.exceptions.PolarsError):
        return False


def _local_inputs(config: Config) -> Iterator[Path]:
    """Each input, or for a pattern the folder above it."""
    for typed in config.data.path:
        if not typed.startswith("s3://"):
            path = config.folder / Path(typed).expanduser()
            yield next(each for each in (path, *path.parents) if each.exists())

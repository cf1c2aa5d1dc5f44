"""The first task: read the input once, and lay it out so that each partition can find its groups."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.analyses.partition import Computations, computations, samples_of, with_samples
from regpipe.config import Config
from regpipe.config.model import ModelConfig
from regpipe.core.arrays import stable_order
from regpipe.engine.cluster import worker_folder
from regpipe.load.source import size_in_memory
from regpipe.partitions.budget import Budget
from regpipe.partitions.store import FolderStore, MemoryStore, Store
from regpipe.prepare import open_table
from regpipe.schema.account import Account
from regpipe.tables.part import model_frame

HASH, ROWS = ".hash", ".rows"


@dataclass(frozen=True)
class Partition:
    """The groups whose hash falls in a range."""

    number: int
    first_hash: int
    last_hash: int


@dataclass(frozen=True)
class Split:
    store: Store
    account: Account
    batches: list[tuple[int, int]]  # each one's first and last `.row`
    partitions: list[Partition]
    computations: Computations
    marks: list[str]  # the columns that hold the analyses' conditions

    def model_rows(self, partition: Partition) -> pl.LazyFrame:
        """Each group's rows are in input order."""
        rows = self.store.scan([f"model/{number}" for number in range(len(self.batches))])
        if len(self.partitions) > 1:
            rows = rows.filter(pl.col(HASH).is_between(partition.first_hash, partition.last_hash))
        return rows.drop(HASH, strict=False)


def split(config: Config, budget: Budget, store: Store) -> Split:
    model, near = config.model, store.folder if isinstance(store, FolderStore) else worker_folder()
    roles = config.roles
    with tempfile.TemporaryDirectory(dir=near) as scratch:
        table = open_table(
            config.data, roles, config.folder, Path(scratch), budget.batch_bytes, config.shaping
        )
        whole, marks = budget.holds_whole(table.estimated_rows), list(roles.conditions)
        batches: list[tuple[int, int]] = []
        samples, sizes = [], pl.DataFrame(schema={HASH: pl.UInt32, ROWS: pl.Int64})
        for number, batch in enumerate(table.batches()):
            if whole and not batches:
                width = size_in_memory(batch) / batch.height
                store = MemoryStore() if width * table.estimated_rows <= budget.table_bytes else store
            store.put(f"rows/{number}", batch)
            batches.append((batch[".row"][0], batch[".row"][-1]))
            rows = model_frame(batch, table.columns, marks)
            last = computations(config, table.columns, rows)
            samples.append(samples_of(last))
            if not whole:
                rows = _by_hash(rows, model.group_by)
                sizes = _with_sizes_of(rows, sizes)
            store.put(f"model/{number}", rows)
        account = table.account()
    partitions = [Partition(0, 0, 0)] if whole else _partitions(sizes.sort(HASH), budget)
    data = Split(store, account, batches, partitions, with_samples(last, samples), marks)
    if not whole:
        _refuse_too_large(data, sizes, budget, model)
    return data


def _by_hash(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    if not keys:
        return rows.with_columns(pl.lit(0, pl.UInt32).alias(HASH))
    # Polars' hashes differ between versions and machines, which is harmless: this one task makes them all.
    hashes = (rows.select(keys).hash_rows().to_numpy() >> 32).astype(np.uint32)
    return rows.rechunk().with_columns(pl.Series(HASH, hashes))[stable_order(hashes)]


def _with_sizes_of(rows: pl.DataFrame, sizes: pl.DataFrame) -> pl.DataFrame:
    runs = rows[HASH].rle().struct.unnest().select(pl.col("value").alias(HASH), pl.col("len").alias(ROWS))
    return pl.concat([sizes, runs.cast(sizes.schema)]).group_by(HASH).sum()


def _partitions(sizes: pl.DataFrame, budget: Budget) -> list[Partition]:
    """Runs of groups that fit the budget together; a group that does not is a partition of its own."""
    hashes, before = sizes[HASH], np.concatenate([[0], np.cumsum(budget.weights(sizes[ROWS].to_numpy()))])
    target, first = budget.partition_weight(int(before[-1])), 0
    partitions: list[Partition] = []
    while first < sizes.height:
        end = max(first + 1, int(np.searchsorted(before, before[first] + target, side="right")) - 1)
        partitions.append(Partition(len(partitions), hashes[first], hashes[end - 1]))
        first = end
    return partitions


def _refuse_too_large(data: Split, sizes: pl.DataFrame, budget: Budget, model: ModelConfig) -> None:
    """Before any group is fitted, and without reading the largest."""
    largest, rows = sizes.top_k(1, by=[ROWS, HASH]).row(0)
    formula, keys = model.parsed, model.group_by
    if budget.needed(rows, narrowest := len(formula.terms) + formula.intercept) > budget.memory:
        first = data.model_rows(Partition(0, largest, largest)).head(1).collect(engine="streaming")
        raise budget.too_large([first[key].item() for key in keys], rows, narrowest)

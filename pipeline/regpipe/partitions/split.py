"""The first task: read the input once, and lay it out so that each partition can find its groups."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.config import Config
from regpipe.core.arrays import Ints
from regpipe.load import open_table
from regpipe.model.design import Design
from regpipe.partitions.budget import Budget
from regpipe.partitions.store import FolderStore, MemoryStore, Store
from regpipe.records import Account
from regpipe.tables.part import model_frame
from regpipe.tables.pooling import CommonDesign, common_design, sample_for_design

BUCKET = ".bucket"
BUCKETS = 2**16


@dataclass(frozen=True)
class Partition:
    """The groups whose hash falls in a range of buckets."""

    number: int
    first_bucket: int
    last_bucket: int
    rows: int


@dataclass(frozen=True)
class Split:
    store: Store
    account: Account
    batches: list[tuple[int, int]]  # each one's first and last `.row`
    partitions: list[Partition]
    common: CommonDesign | None
    notices: list[str]


def split(config: Config, budget: Budget, store: Store, may_keep_in_memory: bool) -> Split:
    model, near = config.model, store.folder if isinstance(store, FolderStore) else None
    with tempfile.TemporaryDirectory(dir=near) as scratch:
        table = open_table(config.data, model.roles, config.folder, Path(scratch), budget.batch_bytes)
        design = Design.of(model.parsed, table.columns)
        small = (
            may_keep_in_memory and not budget.forced_rows and table.estimated_rows <= budget.partition_rows
        )
        batches, samples, counts = [], [], np.zeros(BUCKETS, np.intp)
        for number, batch in enumerate(table.batches()):
            if (
                number == 0
                and small
                and table.estimated_rows * batch.estimated_size() / batch.height < 3 * budget.batch_bytes
            ):
                store = MemoryStore()
            rows = model_frame(batch, table.columns)
            samples.append(sample_for_design(rows, design))
            rows = _by_bucket(rows, () if small else model.group_by)
            counts += np.bincount(rows[BUCKET].to_numpy(), minlength=BUCKETS)
            store.put(f"rows/{number}", batch)
            store.put(f"model/{number}", rows)
            batches.append((batch[".row"][0], batch[".row"][-1]))
        account = table.account()
    common, notices = common_design(model, account.columns, pl.concat(samples))
    return Split(store, account, batches, _partitions(counts, budget.partition_rows), common, notices)


def _by_bucket(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    if not keys:
        return rows.with_columns(pl.lit(0, pl.UInt16).alias(BUCKET))
    # Polars' hashes differ between versions and types, which is harmless: this one task makes them all.
    bucket = (rows.select(keys).hash_rows() // 2**48).cast(pl.UInt16).alias(BUCKET)
    return rows.with_columns(bucket)[np.argsort(bucket.to_numpy(), kind="stable")]


def _partitions(counts: Ints, target: int) -> list[Partition]:
    """Runs of buckets with at most `target` rows; a bucket with more is a partition of its own."""
    before = np.concatenate([[0], np.cumsum(counts)])
    partitions: list[Partition] = []
    done = 0
    while done < before[-1]:
        first = int(np.searchsorted(before, done, side="right")) - 1
        end = max(first + 1, int(np.searchsorted(before, done + target, side="right")) - 1)
        partitions.append(Partition(len(partitions), first, end - 1, int(before[end]) - done))
        done = int(before[end])
    return partitions

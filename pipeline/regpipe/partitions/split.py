"""The first stage: read the input once, and lay it out so that each partition can find its groups."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from regpipe.analyses.partition import Computations, computations, samples_of, with_samples
from regpipe.config import Config
from regpipe.config.model import ModelConfig
from regpipe.core.arrays import stable_order
from regpipe.engine.workers import Workers
from regpipe.errors import MachineError
from regpipe.load.source import IndivisibleError, size_in_memory
from regpipe.load.sources.shares import divided
from regpipe.partitions.budget import Budget
from regpipe.partitions.shares import own_scratch, read_in_shares
from regpipe.partitions.store import MemoryStore, SharedStore, Store
from regpipe.prepare import PreparedTable, open_table
from regpipe.schema.account import Account
from regpipe.tables.part import model_frame

HASH, ROWS = ".hash", ".rows"
NO_SIZES = pl.DataFrame(schema={HASH: pl.UInt32, ROWS: pl.Int64})


@dataclass(frozen=True)
class Partition:
    """The groups whose hash falls in a range."""

    number: int
    first_hash: int
    last_hash: int


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    store: Store
    account: Account
    batches: dict[str, tuple[int, int]]  # by name, in input order: each one's first and last `.row`
    partitions: list[Partition]
    computations: Computations
    marks: list[str]  # the columns that hold the analyses' conditions

    def model_rows(self, partition: Partition) -> pl.LazyFrame:
        """Each group's rows are in input order."""
        rows = self.store.scan([f"model/{name}" for name in self.batches])
        if len(self.partitions) > 1:
            rows = rows.filter(pl.col(HASH).is_between(partition.first_hash, partition.last_hash))
        return rows.drop(HASH, strict=False)


@dataclass(eq=False, repr=False)
class Stored:
    """The batches of one share."""

    store: Store
    batches: dict[str, tuple[int, int]] = field(default_factory=dict)
    sizes: pl.DataFrame = field(default_factory=NO_SIZES.clone)  # by hash; none if all is one partition
    computations: Computations = ()


def split(config: Config, budget: Budget, store: SharedStore, workers: Workers) -> Split:
    in_one = partial(_in_one, config, budget, store)
    stored, account = _in_shares(config, budget, store, workers) or workers.run(in_one)
    stored = [each for each in stored if each.batches]
    sizes = pl.concat(each.sizes for each in stored).group_by(HASH).sum().sort(HASH)
    data = Split(
        stored[0].store,
        account,
        {name: rows for each in stored for name, rows in each.batches.items()},
        _partitions(sizes, budget) or [Partition(0, 0, 0)],
        with_samples(stored[-1].computations, [samples_of(each.computations) for each in stored]),
        list(config.roles.conditions),
    )
    if sizes.height:
        _refuse_too_large(data, sizes, budget, config.model)
    return data


def _in_shares(
    config: Config, budget: Budget, store: SharedStore, workers: Workers
) -> tuple[list[Stored], Account] | None:
    """None where one task must read it all."""
    most, least_bytes = budget.shares(workers.count)
    shares = workers.run(partial(divided, config.data, config.folder, most, least_bytes)) if most > 1 else []
    if len(shares) < 2:
        return None
    pieces, use = store.make("pieces"), partial(_store, config, budget, store)
    try:
        return read_in_shares(config, shares, workers, pieces, budget.batch_bytes, use)
    except IndivisibleError:
        return None
    finally:
        with suppress(OSError, MachineError):  # it goes with the store in any case
            pieces.remove()


def _in_one(config: Config, budget: Budget, store: SharedStore) -> tuple[list[Stored], Account]:
    """Both passes in one task, so the pieces can wait in memory, or on its own disk."""
    with own_scratch(store) as scratch:
        table = open_table(
            config.data, config.roles, config.folder, scratch, budget.batch_bytes, config.shaping
        )
        return [_store(config, budget, store, table)], table.account()


def _store(
    config: Config, budget: Budget, store: Store, table: PreparedTable, share: int | None = None
) -> Stored:
    whole, marks = budget.holds_whole(table.estimated_rows), list(config.roles.conditions)
    stored, samples = Stored(store), []
    for number, batch in enumerate(table.batches(share)):
        if whole and not number:
            width = size_in_memory(batch) / batch.height
            stored.store = MemoryStore() if width * table.estimated_rows <= budget.table_bytes else store
        name = str(number) if share is None else f"{share}-{number}"
        stored.store.put(f"rows/{name}", batch)
        stored.batches[name] = (batch[".row"][0], batch[".row"][-1])
        rows = model_frame(batch, table.columns, marks)
        last = computations(config, table.columns, rows)
        samples.append(samples_of(last))
        if not whole:
            rows = _by_hash(rows, config.model.group_by)
            stored.sizes = _with_sizes_of(rows, stored.sizes)
        stored.store.put(f"model/{name}", rows)
    stored.computations = with_samples(last, samples) if samples else ()
    return stored


def _by_hash(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    if not keys:
        return rows.with_columns(pl.lit(0, pl.UInt32).alias(HASH))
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

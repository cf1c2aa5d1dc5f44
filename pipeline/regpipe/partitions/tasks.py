"""The tasks that follow the split: fit a partition, and augment a batch."""

from dataclasses import dataclass

import polars as pl

from regpipe.analyses.partition import AnalysedPart
from regpipe.config.model import ModelConfig
from regpipe.model.groups import GROUP, Groups
from regpipe.model.plan import Plan
from regpipe.partitions.budget import Budget
from regpipe.partitions.split import Partition, Split
from regpipe.tables.part import augmented
from regpipe.tables.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    split: Split
    model: ModelConfig
    budget: Budget
    threads: int

    def fit(self, partition: Partition) -> Summary:
        split, model = self.split, self.model
        frame = split.model_rows(partition).collect().rechunk()  # picking rows from many pieces is slow
        groups = Groups.of(frame, model.group_by, model.order_by, self.threads)
        analysed = AnalysedPart.of(frame, groups, split.computations, self.threads, self._affordable)
        by_row = analysed.by_row
        split.store.put(
            f"fitted/{partition.number}", by_row if by_row[".row"].is_sorted() else by_row.sort(".row")
        )
        return analysed.summary()

    def augment(self, batch: str) -> None:
        split = self.split
        by_row = split.store.scan([f"fitted/{partition.number}" for partition in split.partitions])
        if len(split.batches) > 1:
            by_row = by_row.filter(pl.col(".row").is_between(*split.batches[batch]))
        if len(split.partitions) > 1:
            by_row = by_row.sort(".row")
        table = augmented(split.store.scan([f"rows/{batch}"]).collect(), by_row.collect(), split.marks)
        split.store.put(f"augmented/{batch}", table, lasting=True)

    def _affordable(self, plan: Plan) -> int:
        """Only now, with the factors' levels, is the size of the largest fit known."""
        group = int((plan.usable.counts * plan.columns.lengths).argmax())
        rows, width = int(plan.usable.counts[group]), int(plan.columns.lengths[group])
        if self.budget.needed(rows, width) > self.budget.memory:
            key = [value for name, value in plan.groups.keys.row(group, named=True).items() if name != GROUP]
            raise self.budget.too_large(key, rows, width)
        return self.budget.blocks_at_once(rows, width)

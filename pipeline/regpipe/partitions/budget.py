"""How a memory budget becomes the size of a batch and of a partition."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Ints
from regpipe.errors import MachineError

FORCED_ROWS = "REGPIPE_PARTITION_ROWS"  # partitions of about this many rows, whatever the budget

# Bytes of resident memory: a little above the peaks measured on Linux, with models of 2 to 9 coefficients.
LIBRARIES = 200_000_000
PER_GROUP = 1_500
PER_ROW = 120
PER_CELL = 25  # of the model's columns, and of what its terms compute from them
PER_ROW_OF_BLOCK = (
    110  # a large group is one block, and the search for a shift keeps twenty arrays of its size
)
PER_CELL_OF_BLOCK = 95

# A cluster needs many tasks to keep busy. Their number does not follow the workers'.
CLUSTER_PARTITIONS = 256
FEWEST_ROWS_A_TASK = 1_000_000
# Shares are one to a thread, since each ends a batch early, and every partition reads from every batch.
FEWEST_BYTES_A_SHARE, FORCED_SHARES = 8_000_000, 3


@dataclass(frozen=True)
class Budget:
    memory: int
    cells: int  # in a row
    on_cluster: bool = False
    forced_rows: int | None = None

    @classmethod
    def of(cls, memory: int, model: ModelConfig, on_cluster: bool) -> "Budget":
        forced = os.environ.get(FORCED_ROWS, "")
        rows = max(1, int(forced)) if forced.isdecimal() else None
        powers = sum(variable.degree for variable in model.parsed.variables if variable.kind == "poly")
        return cls(
            memory, len(model.roles.by_column) + len(model.parsed.terms) + 2 * powers, on_cluster, rows
        )

    @property
    def batch_bytes(self) -> int:
        return 64 * self.forced_rows if self.forced_rows else self._room // 24

    @property
    def table_bytes(self) -> int:
        """The largest input that stays in memory while it is fitted."""
        return self._room // 8

    def shares(self, threads: int) -> tuple[int, int]:
        """The most that the input is read in, and the least bytes of file in each."""
        return (FORCED_SHARES, 1) if self.forced_rows else (threads, FEWEST_BYTES_A_SHARE)

    def holds_whole(self, rows: int) -> bool:
        return not (self.forced_rows or self.on_cluster) and rows * self._per_row <= self._room // 2

    def weights(self, rows: Ints) -> Ints:
        """What groups of these sizes count towards a partition."""
        return rows if self.forced_rows else rows * self._per_row + PER_GROUP

    def partition_weight(self, total: int) -> int:
        if self.forced_rows:
            return self.forced_rows
        # The rest is for the groups' summaries, and for memory that is freed but not yet returned.
        share, spread = self._room // 4, max(total // CLUSTER_PARTITIONS, FEWEST_ROWS_A_TASK * self._per_row)
        return min(share, spread) if self.on_cluster else share

    def blocks_at_once(self, rows: int, coefficients: int) -> int:
        """How many groups of this size can be fitted side by side."""
        return max(1, self._room // 2 // max(1, _block_bytes(rows, coefficients)))

    def needed(self, rows: int, coefficients: int) -> int:
        """For one group on its own."""
        return LIBRARIES + rows * self._per_row + _block_bytes(rows, coefficients)

    def too_large(self, key: Sequence[object], rows: int, coefficients: int) -> MachineError:
        name = ", ".join("" if each is None else str(each) for each in key)
        group = f'The group "{name}"' if key else "Without group_by the table is one group. It"
        gigabytes = math.ceil(self.needed(rows, coefficients) / 1e8) / 10
        where = (
            "with workers that have that much for each thread" if self.on_cluster else "if the machine has it"
        )
        return MachineError(
            f"{group} has {rows:,} rows, and one group must fit in memory: it needs about {gigabytes:g} GB, "
            f"and the budget is {self.memory / 1e9:.3g} GB.\n"
            f'Set compute.memory = "{gigabytes:g}GB" {where}, or divide the group with group_by or where.'
        )

    @property
    def _room(self) -> int:
        return self.memory - LIBRARIES

    @property
    def _per_row(self) -> int:
        return PER_ROW + PER_CELL * self.cells


def _block_bytes(rows: int, coefficients: int) -> int:
    return rows * (PER_ROW_OF_BLOCK + PER_CELL_OF_BLOCK * coefficients)

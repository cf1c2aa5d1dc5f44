"""How a memory budget becomes the size of a batch and of a partition."""

import math
import os
from dataclasses import dataclass

from regpipe.errors import MachineError

FORCED_ROWS = "REGPIPE_PARTITION_ROWS"  # partitions of about this many rows, whatever the budget

# In bytes, from the peaks that benchmarks/memory.py measures.
LIBRARIES = 250_000_000
PER_ROW = 220
PER_CELL = 40  # of the model's columns
PER_ROW_OF_BLOCK = 200  # the largest group is one block, and the core keeps a few dozen arrays of its size
PER_CELL_OF_BLOCK = 40


@dataclass(frozen=True)
class Budget:
    memory: int
    columns: int  # that the model uses
    forced_rows: int | None = None

    @classmethod
    def of(cls, memory: int, columns: int) -> "Budget":
        forced = os.environ.get(FORCED_ROWS, "")
        return cls(memory, columns, max(1, int(forced)) if forced.isdecimal() else None)

    @property
    def batch_bytes(self) -> int:
        return 64 * self.forced_rows if self.forced_rows else (self.memory - LIBRARIES) // 24

    @property
    def partition_rows(self) -> int:
        """Half of the budget: the rest is for the groups' summaries, and memory that is freed but not returned."""
        return self.forced_rows or (self.memory - LIBRARIES) // 2 // self._per_row

    @property
    def _per_row(self) -> int:
        return PER_ROW + PER_CELL * self.columns

    def needed(self, rows: int, coefficients: int) -> int:
        return LIBRARIES + rows * (self._per_row + PER_ROW_OF_BLOCK + PER_CELL_OF_BLOCK * coefficients)

    def too_large(self, group: str, rows: int, coefficients: int) -> MachineError:
        gigabytes = math.ceil(self.needed(rows, coefficients) / 1e8) / 10
        return MachineError(
            f"{group} has {rows:,} rows, and one group must fit in memory: it needs about {gigabytes:g} GB, and the "
            f'budget is {self.memory / 1e9:.3g} GB. Set compute.memory = "{gigabytes:g}GB" or more, on a machine '
            "that has it, or divide the group with group_by or where."
        )

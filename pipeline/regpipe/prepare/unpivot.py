"""`unpivot`: each of some columns becomes a row of its own, with its name and its value."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from regpipe.load.cells.dtypes import common_dtype, conformed
from regpipe.load.views import FLAGS, KINDS, TEXT, VALUE, model, view
from regpipe.prepare.rows import Step, rows, without


class Unpivot(Step):
    def __init__(
        self, columns: Sequence[str], names: pl.DataFrame, values: str, spellings: Sequence[str]
    ) -> None:
        """`names` has a typed row for each column. `spellings` are those of `values` in SQL."""
        self.columns, self._names, self._values, self._spellings = columns, names, values, spellings

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        self.tally.add(rows=frame.height)
        row, column = np.divmod(
            np.arange(frame.height * len(self.columns), dtype=np.uint32), len(self.columns)
        )
        order = pl.Series(column * frame.height + row)
        # What each new column is made of.
        parts = {self._values: list(self.columns)}
        parts |= {
            view(kind, model(self._values)): [view(kind, model(each)) for each in self.columns]
            for kind in FLAGS
        }
        parts |= {
            view(kind, name): [view(kind, each) for each in self.columns]
            for kind in KINDS
            for name in self._spellings
        }
        added = []
        for name, olds in parts.items():
            found = {old: frame[old] for old in olds if old in frame.columns}
            if found and (len(found) == len(olds) or not name.startswith(f"{TEXT}:")):
                dtype = common_dtype(each.dtype for each in found.values())
                nulls = pl.repeat(None, frame.height, dtype=dtype, eager=True)
                stacked = pl.concat([conformed(found[old], dtype) if old in found else nulls for old in olds])
                added.append(stacked.gather(order).alias(name))
        # SQL may still name one of the old columns, so their values stay.
        gone = [old for olds in parts.values() for old in olds if not old.startswith(VALUE)]
        return without(frame, gone)[row].hstack([*self._names[column].get_columns(), *added])

    def summary(self) -> list[str]:
        listed = ", ".join(self.columns[:8]) + (", …" if len(self.columns) > 8 else "")
        count = self.tally.counts["rows"]
        return [f"data.unpivot: {rows(count)} become {count * len(self.columns):,} ({listed})"]

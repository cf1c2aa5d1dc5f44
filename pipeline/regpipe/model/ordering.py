"""The rows' order in time."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments
from regpipe.errors import DataError

DIGITS = r"[0-9]+"


def time_order(column: pl.Series) -> Ints:
    """Row numbers. Ties keep their order, and rows without a time come last."""
    by = _numbers_in(column) if column.dtype == pl.String else column.to_frame("by")
    order = by.select(pl.arg_sort_by(by.columns, nulls_last=True, maintain_order=True))
    return order.to_series().to_numpy().astype(np.intp)


def is_in_time_order(column: pl.Series, segments: Segments) -> bool:
    """Whether each group's rows plainly are so already, as they mostly are."""
    if column.has_nulls() or not (column.dtype.is_temporal() or column.dtype in (pl.Int64, pl.Float64)):
        return False
    times = column.to_physical().to_numpy().take(segments.rows)
    forward = times[1:] >= times[:-1]
    forward[segments.starts[1:] - 1] = True
    return bool(forward.all())


def _numbers_in(labels: pl.Series) -> pl.DataFrame:
    """Labels of one pattern, such as W9 or 2024-Q1, sort by their numbers. Other text has no sure order."""
    distinct = labels.drop_nulls().unique().sort()
    if len(distinct) < 2:
        return labels.to_frame("by")
    runs = distinct.str.extract_all(DIGITS)
    year_first = (runs.list.first().str.len_bytes() == 4).all()
    if distinct.str.replace_all(DIGITS, "0").n_unique() > 1 or (len(runs[0]) > 1 and not year_first):
        examples = ", ".join(f'"{each[:40]}"' for each in distinct.head(3))
        raise DataError(
            f"model.order_by: {labels.name} holds text such as {examples}, whose order in time is not plain. "
            "Use a column of numbers or dates, or labels such as W9 or 2024-Q1."
        )
    numbers = labels.str.extract_all(DIGITS).list
    return pl.DataFrame({str(k): numbers.get(k).cast(pl.Int128, strict=False) for k in range(len(runs[0]))})

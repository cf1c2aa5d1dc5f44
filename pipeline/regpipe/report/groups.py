"""How groups are named, and cut out of a run's tables."""

from collections.abc import Sequence

import polars as pl

from regpipe.runs.saved import SavedRun

EMPTY_KEY = "(empty)"
WHOLE_TABLE = "All rows"
KEY_SEPARATOR = " / "
# Keys keep their users' names, so the report's own columns start with a dot.
GROUP, NAME = ".group", ".name"


def key_texts(keys: Sequence[str]) -> list[pl.Expr]:
    return [pl.col(key).cast(pl.String).fill_null(EMPTY_KEY) for key in keys]


def group_name(keys: Sequence[str]) -> pl.Expr:
    name = pl.concat_str(key_texts(keys), separator=KEY_SEPARATOR) if keys else pl.lit(WHOLE_TABLE)
    return name.alias(NAME)


def attach(
    table: pl.LazyFrame, groups: pl.DataFrame, keys: Sequence[str], named: Sequence[str] | None = None
) -> pl.LazyFrame:
    """The rows of `table` that belong to `groups`, in their order, each with its group's number.

    `named` gives the table's names for the keys, where they are not the same.
    """
    if not keys:
        return table.filter(groups.height > 0).with_columns(pl.lit(0, pl.UInt32).alias(GROUP))
    named = named or keys
    numbers = groups.lazy().select(GROUP, *(pl.col(k).alias(n) for k, n in zip(keys, named, strict=True)))
    return table.join(numbers, on=named, nulls_equal=True, maintain_order="left")


def numbered(run: SavedRun) -> pl.DataFrame:
    """`glance`, with each group's number and name."""
    return run.scan("glance").with_row_index(GROUP).with_columns(group_name(run.keys)).collect()

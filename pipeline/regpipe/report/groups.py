"""How groups are named, and cut out of a run's tables."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from regpipe.analyses import TABLES
from regpipe.model.keys import label_of
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import beside_keys

EMPTY_KEY = "(empty)"
WHOLE_TABLE = "All rows"
KEY_SEPARATOR = " / "
# Keys keep their users' names, so the report's own columns start with a dot.
GROUP, NAME, RANK, KINDS, PAGED, ANCHOR = ".group", ".name", ".rank", ".kinds", ".paged", ".anchor"
SPOKEN = ".spoken"  # see `spoken_name`

Record = dict[str, Any]


def anchor(keys: Sequence[str | None]) -> str:
    """The id of a group's page. It comes from the keys alone, so a link to it holds from run to run."""
    words = re.findall(
        r"[^\W_]+", re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", " ".join(filter(None, keys))))
    )
    digest = hashlib.sha256(ascii(tuple(keys)).encode()).hexdigest()
    return f"{'-'.join(words).lower()[:40] or 'group'}-{digest[:8]}"


def key_texts(keys: Sequence[str]) -> list[pl.Expr]:
    return [label_of(key).fill_null(EMPTY_KEY) for key in keys]


def group_name(keys: Sequence[str]) -> pl.Expr:
    name = pl.concat_str(key_texts(keys), separator=KEY_SEPARATOR) if keys else pl.lit(WHOLE_TABLE)
    return name.alias(NAME)


def spoken_name(keys: Sequence[str], label: str) -> pl.Expr:
    """For use in a sentence, where a bare "10" would not read as a name: "Run 10"."""
    name = group_name(keys)
    return pl.when(name.str.contains(r"\p{L}")).then(name).otherwise(pl.lit(f"{label} ") + name).alias(NAME)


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


def by_group(run: SavedRun, table: str, groups: pl.DataFrame) -> pl.LazyFrame:
    """A table's rows for `groups`, with `.group` for the keys and each column under its described name."""
    described = {beside_keys(name, run.keys): name for name in TABLES[table].columns}
    return attach(run.scan(table), groups, run.keys).drop(run.keys).rename(described, strict=False)


def numbered(run: SavedRun) -> pl.DataFrame:
    """`glance`, with each group's number and name."""
    return run.scan("glance").with_row_index(GROUP).with_columns(group_name(run.keys)).collect()


def records(frame: pl.DataFrame) -> defaultdict[int, list[Record]]:
    """A small table's rows, by the number of their group."""
    found = defaultdict(list)
    for row in frame.iter_rows(named=True):
        found[row.pop(GROUP)].append(row)
    return found


def records_of(run: SavedRun, table: str, groups: pl.DataFrame) -> defaultdict[int, list[Record]]:
    if not run.has(table):
        return defaultdict(list)
    return records(by_group(run, table, groups).collect(engine="streaming"))


def ranked(run: SavedRun, most_pages: int | None, key_label: str = "") -> pl.DataFrame:
    """All groups, most in need of attention first, with their kinds of finding, and their pages' ids."""
    groups = numbered(run).with_columns(spoken_name(run.keys, key_label).alias(SPOKEN))
    findings = attach(run.scan("findings"), groups, run.keys).group_by(GROUP)
    kinds = findings.agg(pl.col(RANK).first(), pl.col("finding").unique(maintain_order=True).alias(KINDS))
    groups = groups.join(kinds.collect(), on=GROUP, how="left").sort(RANK, GROUP, nulls_last=True)
    limit = groups.height if most_pages is None else most_pages
    keys = groups.head(limit).select(GROUP, *map(label_of, run.keys))
    anchors = pl.Series(ANCHOR, [anchor(row[1:]) for row in keys.iter_rows()], pl.String)
    anchors = anchors.extend_constant(None, groups.height - keys.height)
    return groups.with_columns(anchors, anchors.is_not_null().alias(PAGED))

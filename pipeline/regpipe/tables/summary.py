"""All that is known of each group, without its rows. Summaries of partitions merge into that of the whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.core import pooling
from regpipe.errors import DataError
from regpipe.model.groups import GROUP, in_key_order
from regpipe.schema.names import result_keys
from regpipe.tables.part import Part

REASONS_NAMED = 3


@dataclass(frozen=True)
class Summary:
    keys: pl.DataFrame  # `.group` and the key columns, under the config's names
    coefficients: pl.DataFrame
    glance: pl.DataFrame
    anova: pl.DataFrame
    evidence: pl.DataFrame
    fits: pl.DataFrame | None
    pool: pooling.Pool | None
    excluded: Counter[str]

    @classmethod
    def of(cls, part: Part, pool: pooling.Pool | None) -> "Summary":
        excluded = Counter(part.plan.rows.exclusions.counts())
        tables = (part.coefficients, part.glance, part.anova, part.evidence, part.fits)
        return cls(part.plan.groups.keys, *tables, pool, excluded)

    @classmethod
    def merged(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        keys = pl.concat([part.keys.drop(GROUP) for part in parts])
        ordered = in_key_order(keys.with_row_index(GROUP), keys.columns)
        renumbered = np.split(np.argsort(ordered[GROUP].to_numpy()), np.cumsum([len(p.keys) for p in parts]))

        def stacked(tables: Sequence[pl.DataFrame | None]) -> pl.DataFrame:
            return pl.concat(
                table.with_columns(pl.Series(GROUP, numbers[table[GROUP].to_numpy()]))
                for table, numbers in zip(tables, renumbered, strict=False)
                if table is not None
            ).sort(GROUP, maintain_order=True)

        pools = [part.pool for part in parts if part.pool]
        return cls(
            ordered.drop(GROUP).with_row_index(GROUP),
            stacked([part.coefficients for part in parts]),
            stacked([part.glance for part in parts]),
            stacked([part.anova for part in parts]),
            stacked([part.evidence for part in parts]),
            stacked([part.fits for part in parts]) if any(part.fits is not None for part in parts) else None,
            pooling.merged(pools) if pools else None,
            sum((part.excluded for part in parts), Counter()),
        )


def with_keys(table: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """The table as it is published: the group's columns in place of `.group`."""
    names = [name for name in keys.columns if name != GROUP]
    columns = {
        new: keys[old].gather(table[GROUP]) for old, new in zip(names, result_keys(names), strict=True)
    }
    return pl.DataFrame(columns | table.drop(GROUP).to_dict())


def nothing_fitted(glance: pl.DataFrame, excluded: Counter[str]) -> DataError:
    notes = Counter(glance["note"])
    lines = [f"{note} ({_counted(groups, 'group')})" for note, groups in notes.most_common(REASONS_NAMED)]
    lines += [
        f"{reason} ({_counted(rows, 'row')})"
        for reason, rows in excluded.most_common(REASONS_NAMED)
        if reason != "its group was skipped"
    ]
    return DataError("\n  ".join(["No group could be fitted:", *lines]))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

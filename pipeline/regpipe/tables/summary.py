"""All that is known of each group, without its rows. Summaries of partitions merge into that of the whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.errors import DataError
from regpipe.model.groups import GROUP, key_order
from regpipe.schema.names import beside_keys, result_keys
from regpipe.tables.part import Part

REASONS_NAMED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    keys: pl.DataFrame  # `.group` and the key columns, under the config's names
    coefficients: pl.DataFrame
    glance: pl.DataFrame
    anova: pl.DataFrame
    fits: pl.DataFrame | None
    excluded: Counter[str]
    frames: Mapping[str, Mapping[str, pl.DataFrame]]  # each analysis's own, by name

    @classmethod
    def of(cls, part: Part, frames: Mapping[str, Mapping[str, pl.DataFrame]]) -> "Summary":
        return cls(part.keys, part.coefficients, part.glance, part.anova, part.fits, part.excluded, frames)

    @property
    def has_fits(self) -> bool:
        return self.fits is not None

    @classmethod
    def merged(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        keys = pl.concat([part.keys.drop(GROUP) for part in parts])
        order = key_order(keys)
        renumbered = np.split(np.argsort(order), np.cumsum([len(p.keys) for p in parts]))

        def stacked(tables: Sequence[pl.DataFrame | None]) -> pl.DataFrame:
            given = [
                (table, new) for table, new in zip(tables, renumbered, strict=False) if table is not None
            ]
            if GROUP not in given[0][0].columns:
                return pl.concat((table for table, _ in given), how="vertical_relaxed")
            numbered = (
                table.with_columns(pl.Series(GROUP, new[table[GROUP].to_numpy()])) for table, new in given
            )
            return pl.concat(numbered, how="vertical_relaxed").sort(GROUP, maintain_order=True)

        def frames_of(analysis: str) -> dict[str, pl.DataFrame]:
            own = [part.frames[analysis] for part in parts]
            return {name: stacked([each.get(name) for each in own]) for name in set().union(*own)}

        return cls(
            keys[order].with_row_index(GROUP),
            stacked([part.coefficients for part in parts]),
            stacked([part.glance for part in parts]),
            stacked([part.anova for part in parts]),
            stacked([part.fits for part in parts]) if any(part.has_fits for part in parts) else None,
            sum((part.excluded for part in parts), Counter()),
            {analysis: frames_of(analysis) for analysis in parts[0].frames},
        )


def with_keys(table: pl.DataFrame, keys: pl.DataFrame, only: Sequence[str] | None = None) -> pl.DataFrame:
    """The table as it is published: the group's columns, or `only` some, in place of `.group`."""
    names = [name for name in keys.columns if name != GROUP]
    published = dict(zip(names, result_keys(names), strict=True))
    columns = {published[name]: keys[name].gather(table[GROUP]) for name in (names if only is None else only)}
    results = {
        beside_keys(column.name, published.values()): column for column in table if column.name != GROUP
    }
    return pl.DataFrame(columns | results)


def nothing_fitted(glance: pl.DataFrame, excluded: Counter[str], causes: Sequence[str]) -> DataError:
    notes = Counter(glance["note"])
    lines = [f"{note} ({counted(groups, 'group')})" for note, groups in notes.most_common(REASONS_NAMED)]
    lines += [
        f"{reason} ({counted(rows, 'row')})"
        for reason, rows in excluded.most_common(REASONS_NAMED)
        if reason != "its group was skipped"
    ]
    return DataError("\n  ".join(["No group could be fitted:", *causes, *lines]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

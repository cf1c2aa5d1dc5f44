"""The levels that a factor has in each group, numbered from the group's reference."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.config.model import Cell, ModelConfig
from regpipe.core.arrays import Flags, Ints
from regpipe.errors import ConfigError, did_you_mean
from regpipe.formula import Variable
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.model.numbering import with_own_text
from regpipe.model.values import Cells, level_labels


@dataclass(frozen=True, eq=False, repr=False)
class Levels:
    table: pl.DataFrame  # `.group` and `.level`, by group and with the reference first
    counts: Ints  # by group

    @classmethod
    def of(cls, table: pl.DataFrame, groups: int) -> "Levels":
        table = table.select(pl.col(GROUP).cast(pl.Int64), ".level")
        return cls(table, np.bincount(table[GROUP].to_numpy(), minlength=groups))

    @classmethod
    def learn(cls, cells: Cells, groups: int, usable: Flags, reference: Cell | None) -> "Levels":
        place, labels = cells
        present = labels.filter(np.bincount(place[usable], minlength=labels.height) > 0).drop_nulls()
        distinct = present.group_by(GROUP, ".level").agg(pl.col(".value").min())
        is_other = ~pl.col(".level").is_in(spellings(reference, labels[".value"].dtype == pl.String))
        return cls.of(with_own_text(distinct.sort(GROUP, is_other, ".value")), groups)

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    def codes(self, cells: Cells) -> Ints:
        """-1 for a level that the row's group does not have."""
        numbered = self.table.with_columns(
            code=np.arange(self.table.height) - np.repeat(self.starts, self.counts)
        )
        place, labels = cells
        found = labels[GROUP, ".level"].join(
            numbered, on=[GROUP, ".level"], how="left", maintain_order="left"
        )
        return found["code"].fill_null(-1).to_numpy().astype(np.intp).take(place)


def spellings(reference: Cell | None, of_text: bool) -> list[str]:
    """The labels that a reference from the config can mean: 2, 2.0 and "2.0" all name the number 2."""
    if reference is None:
        return []
    typed = level_labels(pl.Series([reference])).str.strip_chars().str.normalize("NFC")
    if of_text:
        return typed.to_list()
    number = level_labels(typed.cast(pl.Float64, strict=False))
    return pl.concat([typed, typed.str.to_uppercase(), number]).drop_nulls().to_list()


def check_references(model: ModelConfig, design: Design, levels: Mapping[Variable, Levels]) -> None:
    """A reference that no group has is a slip, and falling back on another would flip signs unseen."""
    for column, reference in model.reference.items():
        factor = next((each for each in design.factors if each.column == column), None)
        if factor is None:
            raise ConfigError(
                f'model.reference names "{column}", which is not a factor. Write factor({column}).'
            )
        present = levels[factor].table[".level"].unique().sort()
        if not present.is_in(spellings(reference, column in design.text_columns)).any():
            hint = (
                did_you_mean(str(reference), present.head(10_000))
                or f" It has: {', '.join(present.head(10))}."
            )
            raise ConfigError(
                f'model.reference: "{reference}" is not a level of {column} in any group.{hint}'
            )

"""Which of a frame's groups can be fitted, and with which rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Flags, Floats, Ints
from regpipe.core.blocks import Segments
from regpipe.model.design import MAX_COEFFICIENTS, Design, Shape
from regpipe.model.groups import Groups
from regpipe.model.ragged import Ragged
from regpipe.model.usable_rows import Prepared, prepare
from regpipe.schema.account import ColumnReading


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Arrays are by group."""

    model: ModelConfig
    design: Design
    groups: Groups
    rows: Prepared

    @classmethod
    def of(
        cls, frame: pl.DataFrame, groups: Groups, model: ModelConfig, columns: Sequence[ColumnReading]
    ) -> "Plan":
        design = Design.of(model.parsed, columns)
        plan = cls(model, design, groups, prepare(frame, groups, model, design))
        if not plan.fitted.all():
            plan.rows.exclusions.add(~plan.fitted[groups.of_row], "its group was skipped")
        return plan

    @cached_property
    def usable(self) -> Segments:
        return self.groups.segments.keeping(self.rows.exclusions.usable)

    @cached_property
    def level_counts(self) -> Ints:
        return self.rows.learned.level_counts(len(self.groups))

    @cached_property
    def term_widths(self) -> Floats:
        return self.design.widths(self.level_counts)

    @cached_property
    def width(self) -> Floats:
        return self.term_widths @ np.ones(self.term_widths.shape[1]) + self.design.formula.intercept

    @cached_property
    def has_negative_weight(self) -> Flags:
        if self.rows.weights is None:
            return np.zeros(len(self.groups), bool)
        return self.usable.keeping(self.rows.weights < 0).counts > 0

    @cached_property
    def fitted(self) -> Flags:
        enough = self.usable.counts >= self.model.min_rows
        return enough & ~self.has_negative_weight & (self.width > 0) & (self.width <= MAX_COEFFICIENTS)

    @cached_property
    def shapes(self) -> list[Shape]:
        return self.design.shapes(self.level_counts, np.flatnonzero(self.fitted))

    @cached_property
    def cells(self) -> np.ndarray:
        """A number that rows with the same predictors share: the one predictor itself, or else a hash."""
        frame, names = self.rows.values.frame, self.model.parsed.predictor_columns
        if not names:
            return np.zeros(frame.height, np.intp)
        if len(names) == 1 and frame.schema[names[0]].is_float():
            return self.rows.values.column(names[0]).high
        return pl.DataFrame([frame[name] for name in names]).hash_rows().to_numpy().view(np.intp)

    @cached_property
    def columns(self) -> Ragged:
        return Ragged(np.where(self.fitted, self.width, 0).astype(np.intp))

    def ranges(self) -> dict[str, Floats]:
        """Of each numeric predictor column: (groups, 2)."""
        usable, ranges = self.usable, {}
        filled = usable.counts > 0
        for name in dict.fromkeys(
            name for variable in self.design.numeric for name in variable.argument.columns
        ):
            x = self.rows.values.column(name).high.take(usable.rows)
            ranges[name] = np.full((len(filled), 2), np.nan)
            for side, extreme in enumerate((np.minimum, np.maximum)):
                ranges[name][filled, side] = extreme.reduceat(x, usable.starts[filled])
            if (
                self.rows.values.frame.schema[name] == pl.Float32
            ):  # 0.1 as typed is no step beyond its Float32
                typed = pl.Series(ranges[name].ravel(), dtype=pl.Float32).cast(pl.String).cast(pl.Float64)
                both = np.hstack([ranges[name], typed.to_numpy().reshape(-1, 2)])
                ranges[name] = np.column_stack([both.min(axis=1), both.max(axis=1)])
        return ranges

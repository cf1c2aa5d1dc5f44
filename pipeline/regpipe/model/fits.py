"""The groups' fitted models: what a run keeps in order to predict without fitting again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Floats, Ints, stable_order
from regpipe.core.blocks import Block, Segments, blocks
from regpipe.core.covariance import Covariance
from regpipe.core.distributions import t_critical
from regpipe.core.predict import Predictor
from regpipe.engine.threads import in_threads
from regpipe.formula import Variable
from regpipe.model.design import Design, Ingredients, Shape
from regpipe.model.groups import GROUP
from regpipe.model.levels import Levels
from regpipe.model.naming import coefficient_names
from regpipe.model.ragged import Ragged
from regpipe.model.usable_rows import Learned, Prepared, offset
from regpipe.model.values import Values
from regpipe.schema.account import ColumnReading
from regpipe.schema.names import result_keys

BY_GROUP = ("residual_length", "df_residual", "df_tests")
BY_COLUMN = ("centre", "centred", "slack")
BY_PAIR = ("basis", "meat")


@dataclass(frozen=True)
class Fits:
    """Frames given to the methods have the key and predictor columns under the config's names."""

    model: ModelConfig
    design: Design
    keys: pl.DataFrame  # `.group` and the key columns
    learned: Learned
    columns: Ragged  # each group's coefficients; none for a group that was not fitted
    arrays: Mapping[str, Floats]  # those named above, flat
    ranges: Mapping[str, Floats]  # of each numeric predictor column: (groups, 2)

    def to_table(self) -> pl.DataFrame:
        """A row for each fitted group. docs/run-folder.md describes the columns."""
        fitted = self.columns.lengths > 0
        table = {f".{name}": pl.Series(self.arrays[name][fitted]) for name in BY_GROUP}
        for names, layout in ((BY_COLUMN, self.columns), (BY_PAIR, self._pairs)):
            table |= {f".{n}": layout.as_lists(pl.Series(self.arrays[n])) for n in names if n in self.arrays}
        for prefix, matrices in ((".range:", self.ranges), (".constants:", self.learned.constants)):
            table |= {prefix + name: pl.Series(each[fitted]) for name, each in matrices.items()}
        for factor, levels in self.learned.levels.items():
            labels = levels.table[".level"].filter(np.repeat(fitted, levels.counts))
            table[f".levels:{factor.label}"] = Ragged(levels.counts * fitted).as_lists(labels)
        renamed = dict(zip(self.model.group_by, result_keys(self.model.group_by), strict=True))
        keys = self.keys.filter(fitted)
        return pl.DataFrame({new: keys[old] for old, new in renamed.items()} | table)

    @classmethod
    def from_table(cls, model: ModelConfig, columns: Sequence[ColumnReading], table: pl.DataFrame) -> "Fits":
        design, table = Design.of(model.parsed, columns), table.with_row_index(GROUP)

        def matrices(prefix: str) -> dict[str, Floats]:
            return {
                c.removeprefix(prefix): table[c].to_numpy() for c in table.columns if c.startswith(prefix)
            }

        def levels(factor: Variable) -> Levels:
            listed = pl.DataFrame({GROUP: table[GROUP], ".level": table[f".levels:{factor.label}"]})
            return Levels.of(listed.explode(".level"), table.height)

        arrays = {name: table[f".{name}"].to_numpy() for name in BY_GROUP}
        arrays |= {
            n: table[f".{n}"].explode().to_numpy() for n in BY_COLUMN + BY_PAIR if f".{n}" in table.columns
        }
        keys = {old: table[new] for old, new in zip(model.group_by, result_keys(model.group_by), strict=True)}
        return cls(
            model,
            design,
            pl.DataFrame({GROUP: table[GROUP], **keys}),
            Learned({factor: levels(factor) for factor in design.factors}, matrices(".constants:")),
            Ragged(table[".centre"].list.len().to_numpy().astype(np.intp)),
            arrays,
            matrices(".range:"),
        )

    def is_factor(self, variable: Variable) -> bool:
        return variable in self.design.factors

    def terms(self) -> pl.DataFrame:
        """A row for each coefficient: the keys, `.term_index` and the `.levels` in it."""
        return self._with_keys(self._names.drop("term", "reference"))

    def levels(self) -> pl.DataFrame:
        """The keys, `.variable` and `.level`, with each group's reference first."""
        tables = [
            levels.table.with_columns(pl.lit(factor.label).alias(".variable"))
            for factor, levels in self.learned.levels.items()
        ]
        none = pl.DataFrame(schema={GROUP: pl.Int64, ".level": pl.String, ".variable": pl.String})
        return self._with_keys(pl.concat([none, *tables]))

    def evaluate(self, frame: pl.DataFrame) -> pl.DataFrame:
        """`.response`, `.weight` and `.offset`: those that the model has and the frame's columns give."""
        values, formula = self._values(frame, np.maximum(self.group_of(frame), 0)), self.design.formula
        found = {
            name: sum(values.plain(node) for node in nodes if node)
            for name, nodes in (
                (".response", [formula.response]),
                (".weight", [self.model.parsed_weights]),
                (".offset", formula.offsets),
            )
            if any(nodes) and all(set(node.columns) <= set(frame.columns) for node in nodes if node)
        }
        return pl.DataFrame({name: nulled(np.asarray(each)) for name, each in found.items()})

    @np.errstate(all="ignore")
    def predict(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Row for row, on the scale of the formula's left side; null where the group cannot say."""
        group = self.group_of(frame)
        known = np.maximum(group, 0)
        values = self._values(frame, known)
        fitted, se_fit = self._at(
            self.learned.ingredients(self.design, values), offset(self.design, values), group
        )
        scatter = self.arrays["residual_length"][known] / np.sqrt(self.arrays["df_residual"][known])
        if weighting := self.model.parsed_weights:
            weight = values.plain(weighting) if set(weighting.columns) <= set(frame.columns) else np.nan
            scatter = np.where(np.isfinite(weight) & (weight > 0), scatter / np.sqrt(weight), np.nan)
        critical = t_critical(self.model.level, self.arrays["df_tests"])[known]
        margin, wider = critical * se_fit, critical * np.hypot(se_fit, scatter)
        extrapolated = pl.Series(np.zeros(frame.height, bool))
        for name, limits in self.ranges.items():
            x = pl.Series(values.column(name).high).fill_nan(None)
            extrapolated |= (x < pl.Series(limits[known, 0])) | (x > pl.Series(limits[known, 1]))
        numbers = {
            ".fitted": fitted,
            ".se_fit": se_fit,
            ".conf_low": fitted - margin,
            ".conf_high": fitted + margin,
            ".pred_low": fitted - wider,
            ".pred_high": fitted + wider,
        }
        return pl.DataFrame(
            {name: nulled(each) for name, each in numbers.items()} | {".extrapolated": extrapolated}
        )

    def at_rows(self, prepared: Prepared, rows: Ints, threads: int) -> Floats:
        """The fit at some of the rows that it was given, such as those that it could not use."""
        group = np.full(len(prepared.response), -1)
        group[rows] = prepared.values.group_of_row()[rows]
        return self._at(prepared.ingredients, prepared.offset, group, threads, with_errors=False)[0][rows]

    @np.errstate(all="ignore")
    def _at(
        self,
        ingredients: Ingredients,
        offsets: Floats | None,
        group: Ints,
        threads: int = 1,
        with_errors: bool = True,
    ) -> tuple[Floats, Floats]:
        """The fit and its standard error in each row; rows of group -1 are passed over."""
        fitted, se_fit = np.full(len(group), np.nan), np.full(len(group), np.nan)

        @np.errstate(all="ignore")
        def predict(task: tuple[Shape, Block]) -> None:
            (shape, block), groups = task, task[1].groups
            errors, rows = self._covariance(groups) if with_errors else None, block.rows()
            fitted[rows], error = self.line(groups).predict(ingredients.at(shape.slots, rows), errors)
            if with_errors:
                se_fit[rows] = error

        in_threads(predict, list(self._blocks(ingredients, group)), threads)
        if offsets is not None:
            fitted += offsets
        return fitted, np.where(np.isfinite(fitted), se_fit, np.nan)

    @np.errstate(all="ignore")
    def added_variable(self, frame: pl.DataFrame) -> pl.DataFrame:
        """For used rows of `augmented`: each coefficient's column and the response, free of the others."""
        group, residual, numbers = self.group_of(frame), frame[".resid"].to_numpy(), frame[".row"].to_numpy()
        ingredients = self.learned.ingredients(self.design, self._values(frame, np.maximum(group, 0)))
        parts = [pl.DataFrame(schema={".row": pl.Int64, "place": pl.Int64, "x": pl.Float64, "y": pl.Float64})]
        for shape, block in self._blocks(ingredients, group):
            groups, rows, present = block.groups, block.rows(), block.present()
            line = self.line(groups)
            x = line.partial_columns(ingredients.at(shape.slots, rows))
            cells = {
                ".row": numbers[rows][:, None].astype(np.int64),
                "place": self.columns.places(groups)[..., None],
                "x": x,
                "y": x * line.centred[..., None] + residual[rows][:, None],
            }
            wanted = present[:, None] & np.isfinite(x)
            wanted[:, : int(self.design.formula.intercept)] = False
            parts.append(pl.DataFrame({k: np.broadcast_to(v, x.shape)[wanted] for k, v in cells.items()}))
        long = pl.concat(parts).sort("place", ".row")
        return long.select(".row", self._names["term"].gather(long["place"]), "x", "y")

    def group_of(self, frame: pl.DataFrame) -> Ints:
        """-1 for a row of no fitted group."""
        if not self.model.group_by:
            return np.zeros(frame.height, np.intp)
        keys = list(self.model.group_by)
        found = frame.select(keys).join(
            self.keys, on=keys, how="left", nulls_equal=True, maintain_order="left"
        )
        return found[GROUP].cast(pl.Int64).fill_null(-1).to_numpy().astype(np.intp)

    @cached_property
    def _pairs(self) -> Ragged:
        return Ragged(self.columns.lengths**2)

    @cached_property
    def _shapes(self) -> list[Shape]:
        return self.design.shapes(
            self.learned.level_counts(self.keys.height), np.flatnonzero(self.columns.lengths)
        )

    @cached_property
    def _names(self) -> pl.DataFrame:
        return coefficient_names(self.design, self.learned, self._shapes, self.columns).collect()

    def _with_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        keys = self.keys[table[GROUP]]
        return pl.DataFrame({key: keys[key] for key in self.model.group_by} | table.drop(GROUP).to_dict())

    def _values(self, frame: pl.DataFrame, group: Ints) -> Values:
        return Values(frame, lambda: group, self.learned.constants)

    def _blocks(self, ingredients: Ingredients, group: Ints) -> Iterator[tuple[Shape, Block]]:
        known = group >= 0
        for codes in ingredients.codes.values():
            known &= codes >= 0
        rows = np.flatnonzero(known)
        counts = np.bincount(group[rows], minlength=self.keys.height)
        segments = Segments.of(rows[stable_order(group[rows])], counts)
        for shape in self._shapes:
            for block in blocks(segments, shape.groups[counts[shape.groups] > 0], len(shape.slots)):
                yield shape, block

    def _square(self, name: str, groups: Ints) -> Floats:
        side = self.columns.lengths[groups[0]]
        return self.arrays[name][self._pairs.places(groups)].reshape(-1, side, side)

    def line(self, groups: Ints) -> Predictor:
        """Of groups that share a shape."""
        centre, centred, slack = (self.arrays[name][self.columns.places(groups)] for name in BY_COLUMN)
        return Predictor(centre, centred, self._square("basis", groups), slack)

    def _covariance(self, groups: Ints) -> Covariance:
        meat = self._square("meat", groups) if "meat" in self.arrays else None
        return Covariance(meat, *(self.arrays[name][groups] for name in BY_GROUP))


@np.errstate(all="ignore")
def nulled(numbers: Floats) -> pl.Series:
    """Undefined numbers are null in every table, never NaN or infinite."""
    if np.isfinite(numbers.sum()):
        return pl.Series(numbers)
    if (infinite := np.isinf(numbers)).any():
        numbers = np.where(infinite, np.nan, numbers)
    return pl.Series(numbers, nan_to_null=True)

"""Rows as their users know them: by id, else by time, else by a predictor's value; and where they stand."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from regpipe.analyses.wording import number
from regpipe.config.model import ModelConfig
from regpipe.model.keys import as_label
from regpipe.schema.account import Account, ColumnReading

LONGEST_NAME = 60


def time_column(model: ModelConfig, columns: Sequence[ColumnReading]) -> str | None:
    dated = {column.name for column in columns if column.kind in ("date", "datetime")}
    return model.order_by or next((name for name in model.parsed.predictor_columns if name in dated), None)


def _name_column(model: ModelConfig, columns: Sequence[ColumnReading]) -> str | None:
    numbers = {column.name for column in columns if column.kind == "number"}
    predictors = sorted(model.parsed.predictor_columns, key=lambda name: name not in numbers)
    return time_column(model, columns) or next(iter(predictors), None)


def name_columns(model: ModelConfig, columns: Sequence[ColumnReading], rows: pl.DataFrame) -> list[pl.Series]:
    """Each row's number, time and name; empty where there is no such column."""
    name = ".id" if ".id" in rows.columns else _name_column(model, columns)
    return [
        rows[each] if each else pl.Series(dtype=pl.String)
        for each in (".row", time_column(model, columns), name)
    ]


@dataclass(frozen=True, eq=False, repr=False)
class RowNames:
    model: ModelConfig
    columns: Sequence[ColumnReading]
    account: Account

    def one(self, groups: pl.DataFrame, row: str) -> pl.DataFrame:
        """Adds `named`, as in "the row for 2024-03-01 (meters.csv, line 61)", and the particulars."""
        name, column = as_text(groups[f"{row}_name"]), _name_column(self.model, self.columns)
        place = self._places(groups[row])
        if self.account.id_column:
            known = f"for {self.account.id_column} " + name
        elif column and column == time_column(self.model, self.columns):
            known = "for " + self.moment(groups[f"{row}_name"])
        else:
            name = f"{column} = " + name
            known = "with " + name
            # Its page knows it only by its number, which is not its line.
            numbered = "row " + groups[row].cast(pl.String)
            place = place.zip_with(place.str.ends_with(pl.lit(numbered)), numbered + "; " + place)
        return groups.with_columns(
            row=row,
            time=as_text(groups[f"{row}_time"]),
            subject=name,
            named=pl.coalesce(pl.format("row {} ({})", known, place), pl.format("row at {}", place)),
        )

    def span(self, groups: pl.DataFrame, kind: str) -> pl.DataFrame:
        """Adds `start`, `end` and `place`, and the particulars of the first row."""
        first, last = (groups[f"{kind}_{side}"] for side in ("row", "end"))
        start, end = (groups[f"{each.name}_time"] for each in (first, last))
        place = self._places(first)
        return groups.with_columns(
            time=as_text(start),
            until=as_text(end),
            start=pl.coalesce(self.moment(start), place),
            end=pl.coalesce(self.moment(end), self._places(last)),
            place=place,
            timed=start.is_not_null(),
        )

    def moment(self, times: pl.Series) -> pl.Series:
        """A bare number needs its column: "day 187"."""
        text = as_text(times)
        return f"{time_column(self.model, self.columns)} " + text if times.dtype.is_numeric() else text

    def _places(self, rows: pl.Series) -> pl.Series:
        """One for each finding, so they are few."""
        places = ((row, self.account.place(row)) for row in rows)
        return pl.Series(
            ["{}, {} {}".format(*at) if at else f"row {row}" for row, at in places], dtype=pl.String
        )


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return pl.select(number(pl.lit(values), 7 if values.dtype == pl.Float32 else 10)).to_series()
    text = as_label(values)
    if values.dtype == pl.Datetime:
        text = text.str.replace(r"(:00)?\.0+(\+|-|$)", "${2}").str.replace(r" 00:00$", "")
    return text.str.head(LONGEST_NAME)

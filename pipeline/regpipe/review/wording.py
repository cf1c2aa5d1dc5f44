"""The form of a finding, and numbers as its message shows them."""

import numpy as np
import polars as pl

from regpipe.model.groups import GROUP


def finding(name: str, message: pl.Expr, urgency: pl.Expr | float, row: str | None = None) -> list[pl.Expr]:
    """The columns of one kind of finding. Urgency ranks the groups; that of a misfit is from 0 to 1."""
    return [
        pl.col(GROUP).cast(pl.Int64),
        pl.repeat(name, pl.len()).alias("finding"),
        pl.when(pl.col(GROUP).is_not_null()).then(message).alias("message"),
        (pl.col(GROUP) * 0.0 + urgency).fill_null(0).alias("urgency"),
        (pl.col(row) if row else pl.repeat(None, pl.len())).cast(pl.Int64).alias(".row"),
    ]


def number(value: str | pl.Expr, digits: int = 4) -> pl.Expr:
    def printed(values: pl.Series) -> pl.Series:
        text = pl.Series(np.char.mod(f"%.{digits}g", values.to_numpy()).tolist(), dtype=pl.String)
        # %g would turn 25,000 into 2.5e+04.
        whole = values.round().cast(pl.Int64, strict=False).cast(pl.String)
        return whole.zip_with(values.abs().is_between(10.0 ** (digits - 1), 1e12).fill_null(False), text)

    column = (pl.col(value) if isinstance(value, str) else value).cast(pl.Float64)
    return pl.when(column.is_not_null()).then(column.map_batches(printed, pl.String))


def percent(share: str | pl.Expr) -> pl.Expr:
    value = 100 * (pl.col(share) if isinstance(share, str) else share)
    return (
        pl.when(value > 99)
        .then(pl.lit("over 99%"))
        .when(value < 1)
        .then(pl.lit("under 1%"))
        .otherwise(pl.format("{}%", value.round().cast(pl.Int64, strict=False)))
    )


def p_text(p: str) -> pl.Expr:
    return pl.when(pl.col(p) < 1e-4).then(pl.lit("p < 0.0001")).otherwise(pl.format("p = {}", number(p, 2)))

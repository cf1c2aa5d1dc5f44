"""The one place where a finding's figures become words.

A message is a template, in which a field names a column of figures:

    {term}            text, a date or a whole number as it is; any other number to 4 digits
    {ratio:2}         to 2 digits
    {ratio:times}     to 2 digits, or "over 1000"
    {share:percent}   "12%"
    {bend_p:p}        "p = 0.0012"
    {up:above|below}  the first text where the column is true, else the second; they may hold fields
"""

from string import Formatter

import numpy as np
import polars as pl


def worded(template: str, schema: pl.Schema) -> pl.Expr:
    pieces = [pl.lit("")]
    for text, name, form, _ in Formatter().parse(template):
        pieces.append(pl.lit(text))
        if name:
            pieces.append(_field(name, form or "", schema))
    return pl.concat_str(pieces)


def _field(name: str, form: str, schema: pl.Schema) -> pl.Expr:
    value = pl.col(name)
    if schema[name] == pl.Boolean:
        bar = next(
            at for at, c in enumerate(form) if c == "|" and form[:at].count("{") == form[:at].count("}")
        )
        return pl.when(value).then(worded(form[:bar], schema)).otherwise(worded(form[bar + 1 :], schema))
    match form:
        case "times":
            return pl.when(value < 1000).then(number(value, 2)).otherwise(pl.lit("over 1000"))
        case "percent":
            return _percent(100 * value)
        case "p":
            return pl.when(value < 1e-4).then(pl.lit("p < 0.0001")).otherwise("p = " + number(value, 2))
    return number(value, int(form or 4)) if form or schema[name].is_float() else value.cast(pl.String)


def number(value: pl.Expr, digits: int = 4) -> pl.Expr:
    def printed(values: pl.Series) -> pl.Series:
        text = pl.Series(np.char.mod(f"%.{digits}g", values.to_numpy()).tolist(), dtype=pl.String)
        # %g would turn 25,000 into 2.5e+04.
        whole = values.round().cast(pl.Int64, strict=False).cast(pl.String)
        return whole.zip_with(values.abs().is_between(10.0 ** (digits - 1), 1e12).fill_null(False), text)

    return pl.when(value.is_not_null()).then(value.cast(pl.Float64).map_batches(printed, pl.String))


def _percent(value: pl.Expr) -> pl.Expr:
    return (
        pl.when(value > 99)
        .then(pl.lit("over 99%"))
        .when(value < 1)
        .then(pl.lit("under 1%"))
        .otherwise(pl.format("{}%", value.round().cast(pl.Int64, strict=False)))
    )

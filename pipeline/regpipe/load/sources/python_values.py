"""Python values, as databases, JSON and TOML give them -> columns, with no value cut to fit a type."""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl

PLAIN: dict[type, Any] = {
    bool: pl.Boolean,
    str: pl.String,
    date: pl.Date,
    time: pl.Time,
    timedelta: pl.Duration("us"),
}


def frame_of_dicts(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(chain.from_iterable(rows))
    return pl.DataFrame({name: series_of([row.get(name) for row in rows]) for name in names})


def series_of(values: Sequence[Any]) -> pl.Series:
    """Values of one kind keep it. A mixture becomes text, which is then typed like a CSV file's."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(values, dtype=pl.Null)
    if len(types) == 1 and (dtype := PLAIN.get(next(iter(types)))):
        return pl.Series(values, dtype=dtype)
    if types <= {int, float, Decimal}:
        whole = types == {int} or (types == {Decimal} and all(map(_is_whole, filter(None, values))))
        if Decimal in types:
            values = [value if value is None else (int if whole else float)(value) for value in values]
        numbers = pl.Series(values, dtype=pl.Int64 if whole else pl.Float64, strict=False)
        if numbers.null_count() == values.count(None):  # else an ID too long for 64 bits
            return numbers
    if types == {datetime}:
        zoned = {value.tzinfo is not None for value in values if value}
        if zoned == {True}:
            return pl.Series([value and value.astimezone(UTC) for value in values])
        if zoned == {False}:
            return pl.Series(values)
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _is_whole(number: Decimal) -> bool:
    return number.as_tuple().exponent == 0


def _text(value: object) -> str:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float):
        text = repr(value)
        # A true number must not look like 1.234, which a decimal comma beside it would make a thousand.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text.removesuffix(".0")
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)

"""Group keys from different sources, spelled so that they can be matched."""

import polars as pl

from regpipe.model.values import level_labels


def spelled(key: pl.Series, by_value: bool) -> pl.Series:
    """By value, `007` is `7.0`, `0,5` is `0.50`, `true` is `TRUE`, and a date is its midnight."""
    text = level_labels(key)
    if not by_value:
        return text
    # Before three digits, a comma could mark thousands.
    text = text.str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$|^([-+]?0),(\d+)$", "${1}${3}.${2}${4}")
    # By digits and not as floats, which would merge two long serial numbers.
    text = text.str.replace(r"^\+?(-?)0*(\d+)(?:\.0*|(\.\d*[1-9])0*)?$", "${1}${2}${3}")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00(:00)?$", "${1}")
    return text.replace({"true": "TRUE", "True": "TRUE", "false": "FALSE", "False": "FALSE"})


def retyped(key: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The same keys as another type; None if that type cannot hold them all."""
    if key.dtype == dtype:
        return key
    text = spelled(key, by_value=True)
    if dtype == pl.Boolean:
        converted = text == "TRUE"
    elif dtype in (pl.Date, pl.Datetime):
        moments = text.str.replace(r"^(.{10})$", "${1} 00:00:00").str.replace("T", " ")
        converted = moments.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False).cast(dtype)
    else:
        converted = text.cast(dtype, strict=False)
    return converted if spelled(converted, by_value=True).equals(text) else None

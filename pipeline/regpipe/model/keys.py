"""Keys from different sources, spelled so that they can be matched."""

import polars as pl

from regpipe.model.values import level_labels


def plain_value(text: pl.Series) -> pl.Series:
    """`007` and `7.0` as `7`, `TRUE` as `true`, and a midnight as its date.

    By digits and not as floats, which would merge two long serial numbers.
    """
    # Before three digits, a comma could mark thousands.
    text = text.str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$|^([-+]?0),(\d+)$", "${1}${3}.${2}${4}")
    text = text.str.replace(r"^\+?(-?)0*([0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)?$", "${1}${2}${3}")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[ T](\d\d:[\d:]+)(?:\.0+($|\+))?", "${1} ${2}${3}")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00(:00)?$", "${1}")
    return text.replace({"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"})


def as_label(cells: pl.Series) -> pl.Series:
    """Text, also of the types that Polars does not cast to it."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary):
        return pl.Series(
            cells.name, [None if each is None else str(each) for each in cells.to_list()], pl.String
        )
    return cells.cast(pl.String)


def label_of(column: str) -> pl.Expr:
    return pl.col(column).map_batches(as_label, pl.String, is_elementwise=True)


def spelled(key: pl.Series, by_value: bool) -> pl.Series:
    return plain_value(level_labels(key)) if by_value else level_labels(key)


def retyped(key: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The same keys as another type; None if that type cannot hold them all."""
    if key.dtype == dtype:
        return key
    text = spelled(key, by_value=True)
    if dtype == pl.Boolean:
        converted = text == "true"
    elif dtype in (pl.Date, pl.Datetime):
        moments = text.str.replace(r"^(.{10})$", "${1} 00:00:00")
        converted = moments.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False).cast(dtype)
    else:
        converted = text.cast(dtype, strict=False)
    return converted if spelled(converted, by_value=True).equals(text) else None

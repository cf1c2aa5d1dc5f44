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

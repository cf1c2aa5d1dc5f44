"""The ways in which people spell numbers, dates and true/false, each as a function of a column of text.

A spelling gives a `value`, null where the cell is not spelled that way, and a `mark` that must be the same
throughout a column: a number's per cent or currency sign, or whether a time has a zone, or no date.
"""

from typing import Literal

import polars as pl

from regpipe.config.data import Reading
from regpipe.errors import ConfigError
from regpipe.load.cells.dates import dates
from regpipe.load.cells.numbers import LIMIT, elapsed, numbers
from regpipe.load.cells.text import unmarked
from regpipe.load.source import first_line

Family = Literal["number", "date", "boolean", "text"]
ORDERS = ("day", "month", "year")  # whichever comes first in a date
ELAPSED_UNITS = ("h:mm", "mm:ss")


def rivals(family: Family, settings: Reading) -> tuple[str, ...]:
    """The spellings that a column of this family may have, the likeliest first."""
    if family == "number":
        return (settings.decimal,) if settings.decimal else (".", ",")
    if family == "date":
        return (settings.date_format,) if settings.date_format else ORDERS
    return ("true",)


def parse(text: pl.Series, family: Family, spelling: str, settings: Reading) -> pl.DataFrame:
    if family == "number":
        text = text.str.replace(LIMIT, "") if settings.censored else text
        return (elapsed if spelling in ELAPSED_UNITS else numbers)(text, spelling)
    if family == "boolean":
        return unmarked(text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None))
    try:
        return dates(text, spelling, settings.zones)
    except pl.exceptions.PolarsError as error:
        raise ConfigError(f'data.date_format "{spelling}" cannot be used: {first_line(error)}.') from None


def is_compact(date_format: str | None) -> bool:
    """Whether dates in this format, such as 20260131, also read as numbers."""
    return date_format is not None and date_format.replace("%", "").isalpha()

"""The ways in which people spell numbers, dates and true/false, each as a function of a column of text.

A spelling gives a `value`, null where the cell is not spelled that way, and a `mark` that must be the same
throughout a column: a number's per cent or currency sign, or whether a time has a zone.
"""

from collections.abc import Callable, Container
from datetime import datetime
from typing import Literal

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError
from regpipe.load.source import first_line

Family = Literal["number", "date", "boolean", "text"]
ORDERS = ("day", "month", "year")  # whichever comes first in a date
MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null")
PADDING = " \t\n\r\0\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
ZONED = "zone"
MOMENT = pl.Datetime("us")

SIGN = r"%|‰|(?:US|[ACRS]|NZ|HK)?\p{Sc}|EUR|USD|GBP|CHF"
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {name[:n]: number for number, name in enumerate(MONTHS.split(), 1) for n in (3, 4, 9)}
CLOCK = (
    r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?"
)
DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<joint>[-/. ]) ?"
    r"(?:(?<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?)?(?<c>\d{1,4}))?"
    rf"(?:(?:^|t|,? +){CLOCK})?$"
)
ISO: tuple[str, ...] = ("%Y-%m-%d", *(f"%Y-%m-%d{t}%H:%M:%S%.f{zone}" for t in "T " for zone in ("", "%#z")))
ISO += ("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%#z")


def rivals(family: Family, data: DataConfig) -> tuple[str, ...]:
    """The spellings that a column of this family may have, the likeliest first."""
    if family == "number":
        return (data.decimal,) if data.decimal else (".", ",")
    if family == "date":
        return (data.date_format,) if data.date_format else ORDERS
    return ("true",)


def parse(text: pl.Series, family: Family, spelling: str) -> pl.DataFrame:
    if family == "number":
        return numbers(text, spelling)
    if family == "boolean":
        return booleans(text)
    try:
        return dates(text, spelling)
    except pl.exceptions.PolarsError as error:
        raise ConfigError(f'data.date_format "{spelling}" cannot be used: {first_line(error)}.') from None


def without_missing(
    text: pl.Series, data: DataConfig, *, any_case: bool, but: Container[str] = ()
) -> pl.Series:
    codes = [code for code in (*MISSING, *map(str.strip, data.missing)) if code not in but]
    if any_case:
        return text.set(text.str.to_lowercase().is_in([code.lower() for code in codes]), None)
    return text.set(text.is_in(codes), None)


def is_compact(date_format: str | None) -> bool:
    """Whether dates in this format, such as 20260131, also read as numbers."""
    return date_format is not None and date_format.replace("%", "").isalpha()


def clean_key(expr: pl.Expr) -> pl.Expr:
    """Text trimmed and in Unicode NFC, with the empty text as null."""
    return expr.str.strip_chars(PADDING).str.normalize("NFC").replace("", None)


def cleaned(cells: pl.Series) -> pl.Series:
    """`clean_key`, sparing ASCII the cost of normalizing."""
    if (cells.str.len_bytes() == cells.str.len_chars()).all():
        return cells.str.strip_chars(PADDING).replace("", None)
    return pl.select(clean_key(pl.lit(cells))).to_series()


def as_text(cells: pl.Series) -> pl.Series:
    """Values as someone would type them: 7, not 7.0."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("iso").str.replace(r"\.0+($|\+)", "$1")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype.is_nested():
        wrapped = cells.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(pl.struct("v")))
        text = wrapped.to_series().struct.json_encode().str.extract(r'(?s)^\{"v":(.*)\}$')
        return text.alias(cells.name)
    return cells.cast(pl.String)


def _quick_then_slow(
    text: pl.Series, quick: pl.DataFrame, slow: Callable[[pl.Series], pl.DataFrame]
) -> pl.DataFrame:
    """Regular expressions are spent only on the cells that the quick reading left."""
    left = (quick["value"].is_null() & text.is_not_null()).arg_true()
    if left.is_empty():
        return quick
    rest = slow(text.gather(left))
    return pl.DataFrame([column.rechunk().scatter(left, rest[column.name]) for column in quick])


def _unmarked(values: pl.Series, mark: str = "") -> pl.DataFrame:
    return values.to_frame("value").with_columns(mark=pl.lit(mark))


def bare_numbers(text: pl.Series, point: str) -> pl.Series:
    if point == ",":
        text = text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def numbers(text: pl.Series, point: str) -> pl.DataFrame:
    quick = _unmarked(bare_numbers(text, point))
    return _quick_then_slow(text, quick, lambda rest: _dressed_numbers(rest, point))


def _dressed_numbers(text: pl.Series, point: str) -> pl.DataFrame:
    """Thousands separators, signs, and the minus of typesetters and accountants."""
    group = "[, '’]" if point == "." else "[. '’]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if point == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    cell, bare = pl.col("cell"), pl.col("bare")
    return (
        text.to_frame("cell")
        # NFKC folds full-width digits and odd spaces, but would also make 102 of 10².
        .with_columns(
            pl.when(~cell.str.contains(r"\p{No}"))
            .then(cell.str.normalize("NFKC").str.replace_all("[−–‐]", "-"))
            .alias("cell")
        )
        .with_columns(
            mark=cell.str.extract(f"({SIGN})").fill_null(""),
            bare=cell.str.replace(rf"^([-+(]?) ?(?:{SIGN}) ?|(?: ?(?:{SIGN}))(\)?)$", "${1}${2}").str.replace(
                r"^\( ?(.*?) ?\)$|^(.*)-$", "-${1}${2}"
            ),
        )
        .select(
            value=pl.when(bare.str.contains(rf"^[-+]?(?:{whole})(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"))
            .then(bare.str.replace_all(group, "").str.replace(",", ".", literal=True))
            .cast(pl.Float64, strict=False),
            mark="mark",
        )
    )


def booleans(text: pl.Series) -> pl.DataFrame:
    words = text.str.to_lowercase()
    return _unmarked(words.replace_strict({"true": True, "false": False}, default=None))


def dates(text: pl.Series, order: str) -> pl.DataFrame:
    """`order` is "day", "month" or "year", whichever comes first where a cell leaves it open, or a format."""
    if "%" in order:
        quick = _formatted(text, order)
        return _quick_then_slow(text, quick, _iso_only)
    if (iso := iso_dates(text)) is None:
        return _any_dates(text, order)
    return _quick_then_slow(text, iso, lambda rest: _any_dates(rest, order))


def iso_dates(text: pl.Series) -> pl.DataFrame | None:
    """In the form of the first cell, if that is one of ISO's."""
    first = text.drop_nulls().head(1)
    return next((_formatted(text, form) for form in ISO if _formatted(first, form)["value"].count()), None)


def _iso_only(text: pl.Series) -> pl.DataFrame:
    """Beside a format, only what cannot be misread: another column or file may well be in ISO."""
    return _any_dates(text.str.extract(r"^(\d{4}-\d\d-\d\d.*)"), "year")


def _formatted(text: pl.Series, form: str) -> pl.DataFrame:
    values = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    mark = ZONED if getattr(values.dtype, "time_zone", None) else ""
    values = values.dt.replace_time_zone(None) if mark else values
    # %Y reads 26 as the year 26, and %s would take any small count for a time in 1970.
    earliest = datetime(1980 if "%s" in form else 1000, 1, 1)
    return _unmarked(values.set(values < earliest, None), mark)


def _any_dates(text: pl.Series, order: str) -> pl.DataFrame:
    a, b, c, zone = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("zone")
    is_name = {part: pl.col(part).str.contains("^[a-z]").fill_null(False) for part in "ab"}
    year_open = (c.str.len_bytes() == 2) & (pl.col("joint") != ".") & ~is_name["a"] & ~is_name["b"]
    written = (
        pl.when(a.is_null() & pl.col("hour").is_not_null())
        .then(pl.lit("1970 1 1"))  # a time of day alone
        .when(b.is_null() & (a.str.len_bytes() == 4) & ~is_name["a"] & (pl.col("joint") == "-"))
        .then(pl.format("{} {} 1", a, c))
        .when(b.is_null() & is_name["a"] & (c.str.len_bytes() == 4))
        .then(pl.format("{} {} 1", c, a))
        .when(is_name["a"])
        .then(pl.format("{} {} {}", c, a, b))
        .when((a.str.len_bytes() == 4) | (year_open & (order == "year")))
        .then(pl.format("{} {} {}", a, b, c))
        .when(is_name["b"] | (order == "day"))
        .then(pl.format("{} {} {}", c, b, a))
        .when(pl.lit(order == "month"))
        .then(pl.format("{} {} {}", c, a, b))
    )
    year, month, day = (pl.col("written").list.get(place) for place in range(3))
    century = pl.when(year.str.len_bytes() != 2).then(pl.lit("")).when(year < "69").then(20).otherwise(19)
    month = month.replace({name: str(number) for name, number in MONTH_NUMBERS.items()})
    midnight = pl.format("{}{}-{}-{}", century, year, month, day).str.to_date("%Y-%m-%d", strict=False)
    hour, minute = (pl.col(part).cast(pl.Int64, strict=False) for part in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    east = zone.str.extract(r"([+-].*)").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False)
    east = (east.sign() * (east.abs() // 100 * 60 + east.abs() % 100)).fill_null(0)
    clock = (
        pl.when(pl.col("hour").is_null())
        .then(0)
        .when((hour * 60 + minute <= 24 * 60) & (minute < 60) & (second < 61))
        .then((hour * 60 + minute - east) * 60_000_000 + (second * 1e6).round().cast(pl.Int64))
    )
    return (
        text.str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.replace(r"([ap])\. ?m\.", "${1}m")
        .str.extract_groups(DATE)
        .struct.unnest()
        .lazy()
        .with_columns(written=written.str.split(" "))
        .with_columns(midnight=midnight)
        .select(
            value=pl.when(pl.col("midnight").dt.year() >= 1000).then(
                pl.col("midnight").cast(MOMENT) + pl.duration(microseconds=clock)
            ),
            mark=pl.when(zone.is_null()).then(pl.lit("")).otherwise(pl.lit(ZONED)),
        )
        .collect()
    )

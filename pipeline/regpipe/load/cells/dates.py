"""Dates and times of day, as people write them."""

import re
from collections.abc import Mapping
from datetime import datetime

import polars as pl

from regpipe.load.cells.text import quick_then_slow, unmarked

ZONED, CLOCK_ONLY = "zone", "clock"  # marks
MOMENT = pl.Datetime("us")
# Not CST, IST or AST, each of which names zones that lie hours apart.
HOURS_EAST = (
    "HST -10 AKST -9 AKDT -8 PST -8 PDT -7 MST -7 MDT -6 CDT -5 EST -5 EDT -4 WET 0 WEST 1 BST 1 CET 1 MEZ 1 "
    "CEST 2 MESZ 2 EET 2 SAST 2 EEST 3 MSK 3 SGT 8 HKT 8 AWST 8 JST 9 KST 9 AEST 10 AEDT 11 NZST 12 NZDT 13"
)
ZONES = {name: f"{int(hours):+03}:00" for name, hours in re.findall(r"(\w+) (\S+)", HOURS_EAST)}
UTC_NAMES = dict.fromkeys(("UTC", "GMT", "Z"), "+00:00")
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


def dates(text: pl.Series, order: str, zones: Mapping[str, str]) -> pl.DataFrame:
    """`order` is "day", "month" or "year", whichever comes first where a cell leaves it open, or a format."""
    zones = ZONES | dict(zones)
    if "%" in order:
        named = _with_offsets(text, zones | UTC_NAMES) if "%Z" in order else text
        quick = _formatted(named, order.replace("%Z", "%#z"))
        return quick_then_slow(text, quick, lambda rest: _iso_only(_with_offsets(rest, zones)))
    if not text.str.contains(r"\d[-/.: ]|[-/. ]\d|\dT\d").any():  # labels such as W141
        return unmarked(pl.repeat(None, len(text), dtype=MOMENT, eager=True))
    if (iso := iso_dates(text)) is None:
        return _any_dates(_with_offsets(text, zones), order)
    return quick_then_slow(text, iso, lambda rest: _any_dates(_with_offsets(rest, zones), order))


def _with_offsets(text: pl.Series, zones: Mapping[str, str]) -> pl.Series:
    pattern = rf"\b({'|'.join(map(re.escape, zones))})\b"
    if not text.str.contains(pattern).any():
        return text
    offset = text.str.extract(pattern).replace_strict(dict(zones), default="")
    return pl.select(pl.lit(text).str.replace(pattern, pl.lit(offset))).to_series()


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
    return unmarked(values.set(values < earliest, None), mark)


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
            mark=pl.coalesce(
                pl.when(zone.is_not_null()).then(pl.lit(ZONED)),
                pl.when(a.is_null()).then(pl.lit(CLOCK_ONLY)),
                pl.lit(""),
            ),
        )
        .collect()
    )

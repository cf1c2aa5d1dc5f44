"""The range of an axis, and round values along it."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import dates, ticker

from regpipe.report.numbers import MINUS
from regpipe.report.plots.plot import Floats

if TYPE_CHECKING:
    from regpipe.model.own_units import OwnUnits

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CALENDAR_DAYS = (-719_000, 2_932_000)  # the years 1 to 9999
PADDING = 0.05


@dataclass(frozen=True)
class Ticks:
    values: list[float]
    labels: list[str]
    context: str = ""  # what the labels leave out: the day, where they are times

    def titled(self, title: str) -> str:
        return f"{title} ({self.context})" if self.context else title


def padded_range(values: Floats, dated: bool = False, padding: float = 0) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if high - low <= 1e-13 * abs(high):  # constant, but for rounding
        margin = 2 if dated else abs(high) / 10 or 1
    else:
        margin = (high - low) * max(PADDING, padding)
    return low - margin, high + margin


def ticks(low: float, high: float, most: int, dated: bool = False) -> Ticks:
    if dated and CALENDAR_DAYS[0] < low and high < CALENDAR_DAYS[1] and (high - low) * 86_400 > 5:
        return _date_ticks(low, high, most)
    # The locator takes a very small or very narrow range for an empty one, so it gets one of size 1 to 10.
    unit = 10.0 ** math.floor(math.log10(high - low))
    origin = math.floor(low / unit / 10) * 10
    locator = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3)
    found = np.asarray(locator.tick_values(low / unit - origin, high / unit - origin))
    step = float(found[1] - found[0]) * unit
    values = [value for value in ((found + origin) * unit).tolist() if low <= value <= high]
    last_digit = math.floor(math.log10(step) + 1e-6)
    first_digit = math.floor(math.log10(max(step, *map(abs, values))) + 1e-14)
    return Ticks(values, [_label(value, step, first_digit, last_digit) for value in values])


def log_ticks(low: float, high: float, most: int) -> Ticks:
    """`low` and `high` are powers of ten."""
    if high - low < 1:
        return ticks(10**low, 10**high, most)
    stride = math.ceil((high - low) / most)
    digits = (1, 2, 5) if 3 * (high - low) <= most + 1 else (1, 3) if high - low < 2 else (1,)
    found = [
        (digit * 10.0**power, power)
        for power in range(math.floor(low), math.ceil(high) + 1)
        for digit in digits
        if power % stride == 0 and low <= power + math.log10(digit) <= high
    ]
    return Ticks(
        [value for value, _ in found], [_label(value, value, power, power) for value, power in found]
    )


def own_ticks(low: float, high: float, most: int, units: "OwnUnits") -> Ticks:
    """Round values of the response, at their places along an axis of its logarithm or root."""
    least, greatest = sorted(units.back([low, high]).clip(max=1e300).tolist())
    if not least < greatest:
        return Ticks([], [])
    start = max(least, 1e-300 if units.rate else 1)
    if units.function == "sqrt" or greatest < 10 * start:
        found = ticks(least, greatest, most)
    else:
        found = log_ticks(math.log10(start), math.log10(greatest), most)
    places = units.forth(found.values)
    kept = np.flatnonzero((low <= places) & (places <= high))
    kept = kept[np.argsort(places[kept])]
    return Ticks(places[kept].tolist(), [found.labels[at] for at in kept])


def _label(value: float, step: float, first_digit: int, last_digit: int) -> str:
    if abs(value) < step / 2:
        return "0"
    if first_digit < -4 or (first_digit > 8 and last_digit > 5):
        text = f"{value / 10.0**first_digit:.{max(0, first_digit - last_digit)}f}e{first_digit}"
    else:  # Years read badly with a comma.
        text = f"{value:{',' if first_digit > 3 else ''}.{max(0, -last_digit)}f}"
    return text.replace("-", MINUS)


def _date_ticks(low: float, high: float, most: int) -> Ticks:
    locator = dates.AutoDateLocator(UTC, minticks=2, maxticks=max(most + 1, 6))  # type: ignore[no-untyped-call]
    found = locator.tick_values(EPOCH + timedelta(low), EPOCH + timedelta(high))  # type: ignore[no-untyped-call]
    values = [value for value in found.tolist() if low <= value <= high]
    if not values:
        return Ticks([], [])
    formatter = dates.ConciseDateFormatter(  # type: ignore[no-untyped-call]
        locator,
        UTC,
        formats=["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
        zero_formats=["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
        usetex=False,
    )
    labels = formatter.format_ticks(values)  # type: ignore[no-untyped-call]
    first, last = (EPOCH + timedelta(value) for value in (values[0], values[-1]))
    if high - low < 4 and any(":" in label for label in labels):
        return Ticks(values, labels, f"from {first:%Y-%m-%d}, UTC")
    years = dict.fromkeys(str(moment.year) for moment in (first, last))
    return Ticks(values, labels, "" if str(first.year) in labels else " to ".join(years))

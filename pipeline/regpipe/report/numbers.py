"""Numbers as a reader sees them: at least four significant digits at any scale, and never "nan"."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta

UNDEFINED = "–"
MINUS = "\N{MINUS SIGN}"
STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
SMALLEST_P = 2.2e-16  # as R prints
POOR_FIT = 0.3  # the R² under which a model is said to explain little
FIXED_POINT = re.compile(rf"{MINUS}?[\d,]+(?:\.(\d+))?")
FIGURE_SPACE, POINT_SPACE = "\N{FIGURE SPACE}", "\N{NARROW NO-BREAK SPACE}" * 2

Format = Callable[[float | None, float | None], str]  # of a value, and how closely it is known


def number(value: float | None, digits: int = 4) -> str:
    """Whole digits are never rounded away."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    text = f"{value:,.{max(0, digits - 1 - exponent)}f}" if -5 < exponent < 12 else scientific
    return text.replace("-", MINUS)


def digits_for(value: float | None, precision: float | None, least: int = 4) -> int:
    """Enough digits to resolve `precision`: 1,000,000.12 ± 0.03 must not read as 1,000,000."""
    if not value or not precision or not math.isfinite(value / precision):
        return least
    return min(
        15, max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(precision))) + 2)
    )


def within(value: float | None, precision: float | None) -> str:
    return number(value, digits_for(value, precision))


def spoken(value: float, low: float | None, high: float | None) -> str:
    """For a sentence: to the second digit of the interval's width, as in "2.03 (1.95 to 2.10)"."""
    if low is None or high is None or not value or not 0 < abs(high - low) < math.inf:
        return cell(float(value), 4)
    digits = digits_for(value, high - low, 1)
    if digits > 12:  # exact, but for rounding
        return cell(float(value), 12)
    return number(float(f"{value:.{digits}g}"), digits)


def spoken_interval(low: float, high: float, unit: str = "") -> str:
    return f"{spoken(low, low, high)} to {spoken(high, low, high)}{unit}"


def statistic(value: float | None) -> str:
    """A t or an F, for a sentence."""
    return number(value, 3) if value is None or abs(value) >= 1 else f"{value:.2f}".replace("-", MINUS)


def p_value(p: float | None) -> str:
    if p is not None and p < SMALLEST_P:
        return f"<\N{NO-BREAK SPACE}{number(SMALLEST_P, 2)}"
    return number(p)


def p_clause(p: float) -> str:
    """For a sentence."""
    return ("p < 0.0001" if p < 1e-4 else f"p = {number(p, 2)}").replace(" ", "\N{NO-BREAK SPACE}")


def stars(p: float | None) -> str:
    return next((mark for limit, mark in STARS if p is not None and p < limit), "")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def percent(share: float) -> str:
    """A confidence level, as typed."""
    return f"{share * 100:.10g}%"


def cell(value: object, digits: int = 15) -> str:
    """A value from the data, with no padding zeros."""
    match value:
        case None:
            return UNDEFINED
        case bool():
            return str(value).upper()
        case int():
            return str(value).replace("-", MINUS)
        case float():
            mantissa, e, exponent = number(value, digits).partition("e")
            text = (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + e + exponent
            return text.replace(",", "") if abs(value) < 10_000 else text  # years read badly with a comma
        case datetime():
            return value.isoformat(" ", "microseconds" if value.microsecond else "seconds")
        case date():
            return value.isoformat()
    return str(value)


def cells(values: list[object]) -> list[str]:
    """A column from the data: six digits, or as many as tell its values apart."""
    floats = [each for each in values if isinstance(each, float)]
    span = max(floats, default=0) - min(floats, default=0)
    digits = digits_for(max(map(abs, floats), default=0), span / 100, 6 if span else 10)
    return [cell(each, digits) for each in values]


def aligned(texts: list[str]) -> list[str]:
    """Pads numbers that are set right, so that their decimal points line up."""
    decimals = [len(found[1] or "") if (found := FIXED_POINT.fullmatch(text)) else None for text in texts]
    most = max((each for each in decimals if each), default=0)
    if not most or max(map(len, texts)) + most - min(each for each in decimals if each is not None) > 15:
        return texts
    return [
        text if own is None else text + ("" if own else POINT_SPACE) + FIGURE_SPACE * (most - own)
        for text, own in zip(texts, decimals, strict=True)
    ]


def moment(days: float | None, precision: float | None = None) -> str:
    """Days since 1970 as a date or, where they are known more closely than that, a time to the second."""
    if days is None or not math.isfinite(days):
        return UNDEFINED
    days = round(days) if precision and precision >= 1 else days
    try:
        when = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))
    except OverflowError:
        return number(days)
    return cell(when if days % 1 else when.date())


def plain(text: str) -> tuple[str, str]:
    """A figure as a spreadsheet reads it when it is pasted, and the padding that `aligned` gave it."""
    figure = text.rstrip(FIGURE_SPACE + POINT_SPACE)
    return figure.replace(MINUS, "-"), text[len(figure) :]

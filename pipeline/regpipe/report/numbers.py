"""Numbers as a reader sees them: at least four significant digits at any scale, and never "nan"."""

import math
from datetime import date, datetime

UNDEFINED = "–"
MINUS = "\N{MINUS SIGN}"
STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
SMALLEST_P = 2.2e-16  # as R prints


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


def interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return UNDEFINED
    return f"{within(low, (high - low) / 2)} to {within(high, (high - low) / 2)}"


def p_value(p: float | None) -> str:
    if p is not None and p < SMALLEST_P:
        return f"<\N{NO-BREAK SPACE}{number(SMALLEST_P, 2)}"
    return number(p)


def p_clause(p: float) -> str:
    return f"p\N{NO-BREAK SPACE}{'' if p < SMALLEST_P else '= '}{p_value(p)}"


def stars(p: float | None) -> str:
    return next((mark for limit, mark in STARS if p is not None and p < limit), "")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def percent(share: float) -> str:
    """A confidence level, as typed."""
    return f"{share * 100:.10g}%"


def cell(value: object) -> str:
    """A value from the data, with no padding zeros."""
    match value:
        case None:
            return UNDEFINED
        case bool():
            return str(value).upper()
        case float() if not math.isfinite(value):
            return UNDEFINED
        case float() | int():
            return f"{value:.15g}".replace("-", MINUS)
        case datetime():
            return value.isoformat(" ", "microseconds" if value.microsecond else "seconds")
        case date():
            return value.isoformat()
    return str(value)

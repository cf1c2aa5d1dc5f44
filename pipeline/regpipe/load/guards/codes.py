"""Codes for "no value" and "overload": -999, 99.99, 9.9E37. They are numbers, and ruin a fit in silence."""

import re
from collections import Counter
from math import inf
from typing import cast

import polars as pl

from regpipe.load.source import UnsettledError

# Nines, loggers' own codes, and the ends of integer types, wherever the decimal point stands.
CODE = r"(-9|-?9{2,})(\.9+)?|-(1|8{3,}|7{3,}|999\.25)|-?[67]999"
DIGITS = r"9{5,}|3276[78]|65535|214748364[78]"
HUGE = 1e20  # a meter's overload, or the end of a float's range
MOST_CODES = 5  # at each end
WITHIN = (-999, -9999)  # codes that are also looked for among the readings


def _written(value: float) -> str:
    """As it was typed, also where a Float32 held it."""
    return repr(value).removesuffix(".0") if value.is_integer() else f"{value:.7g}"


def _is_code(value: float) -> bool:
    text = _written(value)
    return (
        HUGE <= abs(value) <= 1e39
        or abs(value) == inf
        or bool(re.fullmatch(CODE, text) or re.fullmatch(DIGITS, re.sub(r"\D", "", text).strip("0")))
    )


class CodeWatch:
    """A code stops the run if it stands apart from all the column's other values."""

    def __init__(self, name: str, place: str) -> None:
        self._name, self._place = name, place
        self._codes: Counter[float] = Counter()
        self._low, self._high = inf, -inf
        self._rows = 0

    def see(self, values: pl.Series) -> None:
        self._rows += values.count()
        for _ in range(MOST_CODES):
            if not values.count():
                return
            low, high = (float(cast(float, end)) for end in (values.min(), values.max()))
            if not (codes := set(filter(_is_code, (low, high)))):
                break
            values = values.cast(pl.Float64)
            self._codes.update({code: int((values == code).sum()) for code in codes - {inf, -inf}})
            values = values.filter(~values.is_in(list(codes)))
        self._codes.update({float(code): int((values == code).sum()) for code in WITHIN if low <= code})
        self._low, self._high = min(self._low, low), max(self._high, high)

    def check(self, sql: str) -> None:
        """A code that the config's `sql` names is left to it."""
        named = {float(each) for each in re.findall(r"\d+\.?\d*(?:[eE][-+]?\d+)?", sql)}
        for code, count in self._codes.items() if self._low <= self._high else ():
            if self._stands_apart(code, count) and abs(float(_written(code))) not in named:
                raise UnsettledError(
                    f"In {self._place}, {self._name} is {_written(code)} in {count:,} of its rows, and "
                    f"otherwise lies between {self._low:g} and {self._high:g}.\nWith the path, set missing "
                    f'= [{_written(code)}] if that is a code for no value, or codes = "keep" if it is a '
                    "reading."
                )

    def _stands_apart(self, code: float, count: int) -> bool:
        low, high = self._low, self._high
        gap, span = max(low - code, code - high), high - low
        if abs(code) >= HUGE:
            return abs(code) > 1e6 * max(-low, high)
        if gap <= 0:
            return code in WITHIN and span > 1_000 and count >= max(5, self._rows / 20)
        if -99 < code < 0:
            return count > 1 + (code == -1) and low >= 0 and gap > span
        if code < 0:
            return low >= 0 or (gap > span and code < 2 * low) or (count > 2 and gap > span / 10)
        are_prices = all(_written(end).endswith("9") for end in (low, high)) and high > 9
        is_far = code > 2.5 * high and (code >= 999 or gap > 5 * span)
        return not are_prices and ((count > 1 and is_far) or (count > 4 and code >= 999 and gap > span / 2))

"""Codes for "no value" and "overload": -999, 99.99, 9.9E37. They are numbers, and ruin a fit in silence."""

import re
from collections import Counter
from math import inf
from typing import cast

import polars as pl

from regpipe.load.source import UnsettledError

# Nines, loggers' own codes, and the ends of integer types.
CODE = r"(-9|-?9{2,})(\.9+)?|-(8{3,}|7{3,}|999\.25)|-?([67]999|3276[78]|65535|214748364[78])"
HUGE = (1e30, 1e39)  # a meter's overload, or the end of a float's range


def _written(value: float) -> str:
    """As it was typed, also where a Float32 held it."""
    return repr(value).removesuffix(".0") if value.is_integer() else f"{value:.7g}"


def _is_code(value: float) -> bool:
    return HUGE[0] * 0.99 <= abs(value) <= HUGE[1] or bool(re.fullmatch(CODE, _written(value)))


class CodeWatch:
    """A code stops the run if it stands apart from all the column's other values."""

    def __init__(self, name: str, place: str) -> None:
        self._name, self._place = name, place
        self._codes: Counter[float] = Counter()
        self._low, self._high = inf, -inf

    def see(self, values: pl.Series) -> None:
        while values.count():
            ends = [float(cast(float, end)) for end in (values.min(), values.max())]
            codes = {end for end in ends if _is_code(end) or abs(end) == inf}
            if not codes:
                self._low, self._high = min(self._low, ends[0]), max(self._high, ends[1])
                return
            values = values.cast(pl.Float64)
            self._codes.update({code: int((values == code).sum()) for code in codes - {inf, -inf}})
            values = values.filter(~values.is_in(list(codes)))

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
        if abs(code) > 1e20:
            return abs(code) > 1e6 * max(-low, high)
        if code <= -99:
            return low >= 0 or (code < 2 * low and (count > 2 or low - code > high - low))
        if code < 0:
            return count > 1 and low >= 0 and low - code > high - low
        are_prices = all(_written(end).endswith("9") for end in (low, high)) and high > 9
        is_far = code > 2.5 * high and (code >= 999 or code - high > 5 * (high - low))
        return count > 1 and is_far and not are_prices

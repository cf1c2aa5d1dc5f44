"""Codes for "no value" and "overload": -999, 99.99, 9.9E37. They are numbers, and ruin a fit in silence."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from regpipe.load.source import UnsettledError
from regpipe.model.usable_rows import LARGEST

# Nines, and the codes of loggers and surveys.
CODE = r"(-9|-?9{2,})(\.9+)?|-?(9+[78]|8{3,}|7{3,}|[67]999)|-(1|999\.25)"
# The ends of integer types, wherever the decimal point stands.
DIGITS = r"-?(9{5,}|32767|65535|2147483647|4294967295)|-(32768|2147483648)"
HUGE = 1e20  # a meter's overload, or the end of a float's range
# Codes that are also looked for among the readings.
WITHIN = frozenset((-99.9, -99.99, -999, -999.9, -9999, 999.9, 9999, 9999.9, 99999))
ENDS = 10  # distinct values that are remembered at each end
MOST_CODES = 4  # at each end
VARIED = 10  # distinct values: fewer may be the levels of a design, which recur and lie far apart


def _written(value: float) -> str:
    """As it was typed, also where a Float32 held it."""
    return repr(value).removesuffix(".0") if value.is_integer() else f"{value:.7g}"


def _is_code(value: float) -> bool:
    text = _written(value)
    digits = "-" * (value < 0) + re.sub(r"\D", "", text).strip("0")
    return HUGE <= abs(value) <= 1e39 or bool(re.fullmatch(CODE, text) or re.fullmatch(DIGITS, digits))


class CodeWatch:
    """A code stops the run if it stands apart from all the column's other values."""

    def __init__(self, name: str, place: str, scales: Iterable[float | None] = ()) -> None:
        """`scales` are the factors that some of the values were multiplied by."""
        self._name, self._place, self._scales = name, place, {1.0, *filter(None, scales)}
        self._ends: Counter[float] = Counter()
        self._within: Counter[float] = Counter()
        self._rows = 0

    def see(self, cells: pl.Series) -> None:
        values = cells.drop_nulls().to_numpy()
        self._rows += len(values)
        # The ends of a sample lie inside the column's, so only the values beyond them need counting.
        sample = np.unique(values[:: 1 + len(values) // 1_000])
        for code in sorted(WITHIN.intersection(sample.tolist())):
            self._within[float(code)] += int(np.count_nonzero(values == code))
        if len(sample) > 2 * ENDS:
            values = values[(values <= sample[ENDS]) | (values >= sample[-ENDS])]
        values = values.astype(float)
        # The fit excludes what lies beyond LARGEST by itself, and says so.
        distinct, counts = np.unique(values[np.abs(values) <= LARGEST], return_counts=True)
        places = np.unique(np.r_[: min(ENDS, len(distinct)), max(0, len(distinct) - ENDS) : len(distinct)])
        self._add_ends(dict(zip(distinct[places].tolist(), counts[places].tolist(), strict=True)))

    def merge(self, later: "CodeWatch") -> None:
        self._rows += later._rows
        self._within.update(later._within)
        self._add_ends(later._ends)

    def _add_ends(self, counts: dict[float, int]) -> None:
        self._ends.update(counts)
        for value in sorted(self._ends)[ENDS:-ENDS]:
            del self._ends[value]

    def check(self, sql: str) -> None:
        """A code that the config's `sql` names is left to it."""
        named = {float(each) for each in re.findall(r"\d+\.?\d*(?:[eE][-+]?\d+)?", sql)}
        readings, suspects = sorted(self._ends), list[float]()
        for end in (0, -1):
            for _ in range(MOST_CODES):
                if len(readings) > 1 and self._is_suspect(readings[end], readings):
                    suspects.append(readings.pop(end))
        counts = self._within | self._ends
        # From the inside out, since one that proves to be a reading widens the range for the next.
        for value in (*reversed(suspects), *self._within):
            code, low, high = self._typed(value), min(readings), max(readings)
            by = value / code
            if not self._stands_apart(code, counts[value], low / by, high / by, len(readings)):
                readings += [value] * (value in suspects)
            elif abs(float(_written(code))) not in named:
                raise UnsettledError(
                    f"In {self._place}, {self._name} is {_written(code)} in {counts[value]:,} of its rows, "
                    f"and otherwise lies between {low:g} and {high:g}.\nWith the path, set missing = "
                    f'[{_written(code)}] if that is a code for no value, or codes = "keep" if it is a '
                    "reading."
                )

    @property
    def _are_prices(self) -> bool:
        others = [_written(value) for value in self._ends if not _is_code(value) and value]
        return 2 * sum(each.endswith("9") for each in others) > len(others)

    def _typed(self, value: float) -> float:
        """Before any `scale`."""
        unscaled = (float(f"{value / by:.12g}") if by != 1 else value for by in sorted(self._scales))
        return min(unscaled, key=lambda each: (not _is_code(each), len(repr(each))))

    def _is_suspect(self, value: float, readings: list[float]) -> bool:
        code = self._typed(value)
        if _is_code(code):
            return value < 0 if value == readings[0] else value > 0
        # Any round figure can serve as a code: -200, -127, 1E9.
        is_far_out = code <= -99 if value == readings[0] else code >= 1e6
        return is_far_out and round(code, 2) == code and self._ends[value] > 2 and len(readings) > VARIED

    def _stands_apart(self, code: float, count: int, low: float, high: float, distinct: int) -> bool:
        low, high = sorted((low, high))
        gap, span, is_varied = max(low - code, code - high), high - low, distinct >= VARIED
        if abs(code) >= HUGE:
            return abs(code) > 1e6 * max(-low, high)
        if not _is_code(code):
            return gap > span * (1 if code < 0 else 1_000) and abs(code) > 2 * max(-low, high)
        if gap <= 0:
            is_common = count >= max(5, self._rows / 20) and (
                code < 0 or (is_varied and not self._are_prices)
            )
            return code in WITHIN and span > min(1_000, abs(code)) and is_common
        if -97 < code < 0:
            is_far = gap > span if is_varied else gap > max(3, span) and span > 0
            return low >= 0 and count > 1 + (code == -1) and (is_far or (is_varied and count > 2 and gap > 5))
        if code < 0:
            is_slight = code in (-97, -98, -99) and count == 1 and gap < span / 4
            recurs_below = count > 2 and gap > span / 10 and code < 1.2 * low
            return (low >= 0 and not is_slight) or (gap > span and code < 2 * low) or recurs_below
        if not span or self._are_prices:
            return False
        if count == 1:
            return code >= 999 and code > 10 * max(-low, high) and distinct >= 5
        is_far = code > 2.5 * high and (code >= 999 or gap > 5 * span)
        is_common = count > (2 if is_varied and code >= 999 else 4) and (is_varied or code >= 999)
        return is_far or (is_common and gap > span / 2)

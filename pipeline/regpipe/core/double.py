"""Double-double arithmetic: a number is the sum of two floats, which gives about 31 digits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regpipe.core.arrays import Flags, Floats

SPLITTER = 2.0**27 + 1


class Double(NamedTuple):
    high: Floats
    low: Floats | None = None  # None where `high` is the whole number

    def rounded(self) -> Floats:
        return self.high if self.low is None else self.high + self.low

    def less(self, nearby: Floats) -> Floats:
        """The difference, with the low part added once the cancellation has made room for it."""
        return Double(self.high - nearby, self.low).rounded()

    def only(self, groups: Flags) -> "Double":
        return Double(self.high[groups], None if self.low is None else self.low[groups])

    def negated(self) -> "Double":
        return Double(-self.high, None if self.low is None else -self.low)


def add(a: Double, b: Double) -> Double:
    high, low = _two_sum(a.high, b.high)
    for each in (a.low, b.low):
        if each is not None:
            low += each
    return Double(*_two_sum(high, low))


def multiply(a: Double, b: Double) -> Double:
    high = a.high * b.high
    (a_top, a_rest), (b_top, b_rest) = _split(a.high), _split(b.high)
    low = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    if a.low is not None:
        low += a.low * b.high
    if b.low is not None:
        low += a.high * b.low
    return Double(high, low)


def total(a: Double, axis: int, sums: Callable[[Floats], Floats] | None = None) -> Double:
    """Along an axis; or the partial `sums` along it."""
    sums = sums or (lambda terms: terms.sum(axis))
    a = Double(np.ascontiguousarray(a.high), a.low)  # the order of NumPy's sums follows the layout
    # Rounded to a grid as coarse as the total's last bit, the terms add up without error.
    grid = np.ldexp(2.0, np.frexp(np.abs(a.high).sum(axis, keepdims=True))[1])
    coarse = (a.high + grid) - grid
    fine = np.ascontiguousarray(Double(a.high - coarse, a.low).rounded())
    return Double(*_two_sum(sums(coarse), sums(fine)))


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rounded sum and its exact error (Knuth)."""
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


def _split(a: Floats) -> tuple[Floats, Floats]:
    """Two halves whose products are exact (Dekker)."""
    scaled = a * SPLITTER
    top = scaled - (scaled - a)
    return top, a - top

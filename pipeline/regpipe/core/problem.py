"""One block's least-squares problem, and its centred, weighted form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.core import double
from regpipe.core.arrays import Flags, Floats, dot, empty, hypot, mean, norm, stack, zeros
from regpipe.core.double import Double
from regpipe.core.qr import QR, decompose


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """A design whose columns lie apart, so that the data's own need no copy."""

    each: Sequence[Double]  # (groups, rows)

    @cached_property
    def have_low_parts(self) -> bool:
        return any(column.low is not None for column in self.each)

    def stacked(self) -> Double:
        lows = [np.zeros_like(high) if low is None else low for high, low in self.each if self.have_low_parts]
        return Double(stack([column.high for column in self.each]), stack(lows) if lows else None)

    def less(self, nearby: Floats) -> Floats:
        """A low part is added once the cancellation has made room for it."""
        difference = empty(*nearby.shape, self.each[0].high.shape[1])
        for j, (high, low) in enumerate(self.each):
            np.subtract(high, nearby[:, j, None], out=difference[:, j])
            if low is not None:
                difference[:, j] += low
        return difference

    def only(self, groups: Flags) -> "Columns":
        return Columns([column.only(groups) for column in self.each])


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    x: Columns  # with an intercept, the first column is ones
    y: Floats
    present: Floats  # 1, and 0 in the padding
    weights: Floats | None  # 0 in the padding
    intercept: bool
    tolerance: Floats  # for `decompose`
    y_rounded_at: Floats | None = None  # for a y that is a difference, the size of its parts

    @cached_property
    def n(self) -> Floats:
        return dot(self.present, self.present)

    @property
    def weight(self) -> Floats:
        return self.present if self.weights is None else self.weights

    @cached_property
    def root_weight(self) -> Floats:
        return self.present if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def total_weight(self) -> Floats:
        return self.n if self.weights is None else dot(self.weights, self.present)

    @cached_property
    def centre(self) -> Floats:
        """Subtracting a number near the data is exact, and spares all later steps the cancellation."""
        means = zeros(len(self.y), len(self.x.each))
        for j, column in enumerate(self.x.each[1:] if self.intercept else (), 1):
            means[:, j] = mean(column.high, self.weight, self.total_weight)
        return means

    @cached_property
    def origin(self) -> Floats:
        """The centred row whose fit is the first estimate."""
        origin = -self.centre
        origin[:, 0] = 1
        return origin

    @cached_property
    def y_centre(self) -> Floats:
        return mean(self.y, self.weight, self.total_weight) if self.intercept else np.zeros(len(self.y))

    def centred_x(self) -> Floats:
        centred = self.x.less(self.centre)
        centred *= self.root_weight[:, None]
        return centred

    def curvable(self) -> Floats:
        """The centred columns along which a fit could bend."""
        return self.centred_x()[:, int(self.intercept) :]

    def centred_y(self) -> Floats:
        centred = self.y - self.y_centre[:, None]
        centred *= self.root_weight
        return centred

    @cached_property
    def exact_centred_x(self) -> Double:
        """Without rounding, and without the weights."""
        return double.add(self.x.stacked(), Double(-self.centre[..., None]))

    def exact_fit(self, centred: Floats) -> Double:
        return double.total(double.multiply(self.exact_centred_x, Double(centred[..., None])), axis=1)

    def exact_products(self, vector: Double) -> Floats:
        """Of each centred column with a vector."""
        each = Double(vector.high[:, None], None if vector.low is None else vector.low[:, None])
        return double.total(double.multiply(self.exact_centred_x, each), axis=2).high

    def uncentred_length(self, length: Floats) -> Floats:
        return hypot(length, self.centre * np.sqrt(self.total_weight)[:, None])

    def decomposed(self) -> tuple[QR, Floats]:
        """The centred, weighted design as QR, and the lengths of its columns."""
        x = self.centred_x()
        lengths = norm(x)
        return decompose(x, self.uncentred_length(lengths), self.tolerance), lengths

    def in_sequence(self, effects: Floats) -> Floats:
        """Each term's effects are what it adds to the terms before it."""
        return effects

    def with_intercept(self) -> "Problem":
        x = Columns([Double(np.ones_like(self.y)), *self.x.each])
        return replace(self, x=x, intercept=True, tolerance=np.pad(self.tolerance, (1, 0), "edge"))

    def only(self, groups: Flags) -> "Problem":
        return type(self)(
            self.x.only(groups),
            self.y[groups],
            self.present[groups],
            None if self.weights is None else self.weights[groups],
            self.intercept,
            self.tolerance,
            None if self.y_rounded_at is None else self.y_rounded_at[groups],
        )

"""A plot as plain data, in the data's own units. `drawing` turns it into a picture."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regpipe.report.pdf.paper import TEXT_WIDTH

if TYPE_CHECKING:  # it would load Polars and SciPy in every worker that draws
    from regpipe.model.own_units import OwnUnits

Floats = NDArray[np.float64]
# The widths of the columns that report.css has for figures, by their classes.
MAIN, SIDE, WIDE, HALF, THIRD, QUARTER = (
    TEXT_WIDTH * each for each in (0.57, 0.389, 0.75, 0.479, 0.306, 0.227)
)


@dataclass(frozen=True)
class Style:
    """Series differ in shape and dash as well as colour, so that they read in grey."""

    colour: str
    marker: str = "o"
    dashes: tuple[float, ...] = ()
    hollow: bool = False  # for points that the fit did not use


# One colour means one thing, and each has a contrast of at least 3 to 1 on white.
DATA = Style("#44566a")
FAINT = Style("#8793a0")
FIT = Style("#0b62a4")
ALERT = Style("#c2410c", "D")  # only what a finding is about
REFERENCE = Style("#5b6875", dashes=(4, 3))
SERIES = (  # levels or groups
    Style("#00805f"),
    Style("#7b3fa0", "^", (4, 1.5)),
    Style("#a38400", "s", (1, 1.2)),
    Style("#1c2733", "D", (5, 1.2, 1, 1.2)),
    Style("#d0609f", "v", (2, 2)),
    Style("#1f9bb5", "P", (8, 2)),
)


@dataclass(frozen=True)
class Points:
    x: Floats
    y: Floats
    style: Style = DATA
    size: float | None = None  # mm; by default, smaller the more there are
    opacity: float = 0.7
    weights: Floats | None = None


@dataclass(frozen=True)
class Line:
    """NaN lifts the pen."""

    x: Floats
    y: Floats
    style: Style = FIT
    width: float = 0.5  # mm
    opacity: float = 1.0
    traced: bool = False  # it only guides the eye, so the axis does not stretch for it


@dataclass(frozen=True)
class Band:
    x: Floats
    low: Floats
    high: Floats
    style: Style = FIT


@dataclass(frozen=True)
class Rule:
    """A dashed line right across the plot, at one value of x or of y."""

    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Marks:
    """Rings round the points that a finding is about."""

    x: Floats
    y: Floats
    labels: tuple[str, ...]


Layer = Points | Line | Band | Rule | Marks


@dataclass(frozen=True)
class Name:
    """A row of a plot that has names, not numbers, down its side."""

    at: float
    text: str
    anchor: str | None = None


@dataclass(frozen=True)
class Axis:
    title: str = ""
    dates: bool = False  # days since 1970
    names: tuple[Name, ...] | None = None
    limits: tuple[float, float] | None = None
    log: bool = False  # what is not above zero is then left off
    own_units: "OwnUnits | None" = None  # the values are logarithms or roots, and the ticks are not

    def scaled(self, values: ArrayLike) -> Floats:
        numbers = np.asarray(values, np.float64)
        return np.log10(np.where(numbers > 0, numbers, np.nan)) if self.log else numbers


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    x: Axis
    y: Axis
    layers: tuple[Layer, ...]
    width: float  # with the labels down its side, in mm as printed on A4
    height: float  # of the plotting area
    caption: str = ""
    legend: tuple[tuple[str, Style], ...] = ()

    @property
    def is_wide(self) -> bool:
        return self.width > HALF

    def small(self, width: float, height: float) -> "Plot":
        """Without the words that there is then no room for."""
        layers = tuple(
            replace(layer, labels=())
            if isinstance(layer, Marks)
            else replace(layer, size=1.1 if len(layer.x) < 60 else 0.7)
            if isinstance(layer, Points) and layer.size is None
            else layer
            for layer in self.layers
        )
        return replace(self, layers=layers, width=width, height=height, caption="")


def segments(starts: Floats, ends: Floats) -> Floats:
    """One coordinate of separate strokes, for a `Line`."""
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()

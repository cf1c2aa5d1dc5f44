"""Lays a plot out: its scales, its marks on a canvas, and the places of its labels.

The page sets the labels over the canvas, so they fall back across fonts and keep their size on a phone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.path import Path

from regpipe.report.numbers import count
from regpipe.report.pdf.measure import shortened, width
from regpipe.report.pdf.paper import MM_PER_REM
from regpipe.report.plots.canvas import UNITS_PER_MM, Canvas
from regpipe.report.plots.plot import (
    ALERT,
    REFERENCE,
    Axis,
    Band,
    Floats,
    Layer,
    Line,
    Marks,
    Plot,
    Points,
    Rule,
    Style,
    segments,
)
from regpipe.report.plots.ticks import Ticks, log_ticks, own_ticks, padded_range, ticks

GRID, FRAME = Style("#e4e8ec"), Style("#7b8794")
LABEL_MM = 0.76 * MM_PER_REM  # the size of a label's type
NAME_SHARE = 0.38  # of a plot's width, at most
RING = 1.5  # mm, its radius
CIRCLE = np.asarray(Path.unit_regular_polygon(24).vertices)[[*range(24), 0, 1]]
LABEL_GAP, OVERHANG = 1.2, 1  # ems


@dataclass(frozen=True)
class PlacedText:
    """Text at a place given in per cent of the picture, from its top left."""

    text: str
    left: float = 0
    top: float = 0
    anchor: str | None = None


@dataclass(frozen=True)
class Picture:
    canvas: Canvas
    description: str  # for a reader who cannot see it
    x_title: str
    y_title: str
    x_labels: list[PlacedText]
    y_labels: list[PlacedText]
    marks: list[PlacedText]
    gutter: int  # for `y_labels`, in half ems

    @property
    def size(self) -> tuple[int, int]:
        return self.canvas.width, self.canvas.height

    @property
    def source(self) -> str:
        return self.canvas.data_url()


@dataclass(frozen=True)
class _Scale:
    axis: Axis
    low: float  # as the axis scales it
    high: float
    length: int

    def __call__(self, values: Any) -> Floats:
        share = (self.axis.scaled(values) - self.low) / (self.high - self.low)
        return np.clip(share, -20, 20) * self.length

    def percent(self, value: float) -> float:
        return round((float(self.axis.scaled(value)) - self.low) / (self.high - self.low) * 100, 1)

    def ticks(self, most: int) -> Ticks:
        if self.axis.own_units:
            return own_ticks(self.low, self.high, most, self.axis.own_units)
        if self.axis.log:
            return log_ticks(self.low, self.high, most)
        return ticks(self.low, self.high, most, self.axis.dates)


def draw(plot: Plot) -> Picture:
    y = _Scale(plot.y, *_y_limits(plot), round(plot.height * UNITS_PER_MM))
    up = _y_ticks(plot, y)
    gutter = math.ceil(2 * (0.6 + max([1.5, *map(width, up.labels)])))
    canvas = Canvas(plot.width - gutter / 2 * LABEL_MM, plot.height)
    x = _Scale(plot.x, *_x_limits(plot), canvas.width)
    across = _x_ticks(x)
    _frame(canvas, x(across.values), y(up.values))
    for layer in plot.layers:
        _layer(canvas, layer, x, y, plot)
    anchors = [name.anchor for name in plot.y.names] if plot.y.names else [None] * len(up.values)
    return Picture(
        canvas,
        _description(plot, across, up),
        across.titled(plot.x.title),
        up.titled(plot.y.title),
        [PlacedText(text, left=x.percent(at)) for at, text in zip(across.values, across.labels, strict=True)],
        [
            PlacedText(text, top=round(100 - y.percent(at), 1), anchor=anchor)
            for at, text, anchor in zip(up.values, up.labels, anchors, strict=True)
        ],
        list(_mark_labels(plot, x, y)),
        gutter,
    )


def _description(plot: Plot, across: Ticks, up: Ticks) -> str:
    def axis(way: str, title: str, labels: list[str]) -> str:
        return f"{way}: {title.strip() or 'values'}" + (
            f", marked from {labels[0]} to {labels[-1]}" if labels[1:] else ""
        )

    points = sum(len(layer.x) for layer in plot.layers if isinstance(layer, Points))
    ringed = [label for layer in plot.layers if isinstance(layer, Marks) for label in layer.labels]
    parts = [
        plot.title + f", with {count(points, 'point')}" * bool(points),
        axis("Across", plot.x.title, across.labels),
        axis("Up", plot.y.title, up.labels),
        f"Series: {', '.join(name for name, _ in plot.legend)}" * bool(plot.legend),
        f"Ringed: {', '.join(ringed)}" * bool(ringed),
    ]
    return ". ".join(filter(None, parts)) + "."


def swatch(style: Style) -> str:
    """A legend's picture of a series."""
    canvas = Canvas(9, 2.4)
    if not style.hollow:
        canvas.line(np.array([0.0, 90]), np.array([12.0, 12]), style, 0.45)
    if style.marker:
        canvas.points(np.array([45.0]), np.array([12.0]), style, 1.7)
    return canvas.data_url()


def _x_limits(plot: Plot) -> tuple[float, float]:
    if plot.x.limits:
        return tuple(plot.x.scaled(plot.x.limits).tolist())
    own = [np.atleast_1d(layer.x) for layer in plot.layers if layer.x is not None]
    values = plot.x.scaled(np.concatenate([np.empty(0), *own]))
    return padded_range(values, plot.x.dates, _ring_room(plot, plot.width * 0.8))


def _y_limits(plot: Plot) -> tuple[float, float]:
    if plot.y.limits:
        return tuple(plot.y.scaled(plot.y.limits).tolist())
    layers = [each for each in plot.layers if not (isinstance(each, Line) and each.traced)]
    own = [np.atleast_1d(each.y) for each in layers if not isinstance(each, Band) and each.y is not None]
    values = plot.y.scaled(np.concatenate([np.empty(0), *own]))
    low, high = padded_range(values, plot.y.dates)
    # A tiny group's band can dwarf its points, so a band widens the axis only so far.
    reach = (high - low) / 3
    bands = [edge for each in plot.layers if isinstance(each, Band) for edge in (each.low, each.high)]
    return padded_range(
        np.concatenate([values, *map(plot.y.scaled, bands)]).clip(low - reach, high + reach),
        plot.y.dates,
        _ring_room(plot, plot.height),
    )


def _ring_room(plot: Plot, length: float) -> float:
    """The padding, as a share of the data's range, that keeps a ring round an outermost point whole."""
    ringed = any(isinstance(layer, Marks) and len(layer.x) for layer in plot.layers)
    return ringed * (RING + 0.4) / (length - 2 * (RING + 0.4))


def _x_ticks(scale: _Scale) -> Ticks:
    """As many as stay clear of each other and of the next figure."""
    ems = scale.length / UNITS_PER_MM / LABEL_MM
    found = scale.ticks(max(3, min(7, round(ems / 4.5))))
    places = [scale.percent(value) / 100 * ems for value in found.values]
    halves = [width(label) / 2 for label in found.labels]
    inside = [i for i, place in enumerate(places) if place + halves[i] <= ems + OVERHANG]
    for stride in range(1, len(inside) + 1):
        kept = inside[::stride]
        if all(places[b] - places[a] >= halves[a] + halves[b] + LABEL_GAP for a, b in pairwise(kept)):
            return Ticks([found.values[i] for i in kept], [found.labels[i] for i in kept], found.context)
    return found


def _y_ticks(plot: Plot, scale: _Scale) -> Ticks:
    if (names := plot.y.names) is None:
        return scale.ticks(max(3, min(6, round(plot.height / 10))))
    room = NAME_SHARE * plot.width / LABEL_MM
    return Ticks([name.at for name in names], [shortened(name.text, room) for name in names])


def _frame(canvas: Canvas, x: Floats, y: Floats) -> None:
    left, right = np.zeros(len(y)), np.full(len(y), canvas.width, np.float64)
    canvas.line(segments(left, right), segments(y, y), GRID, 0.15)
    base = np.full(len(x), 1.0)
    canvas.line(
        np.concatenate([segments(x, x), [0, canvas.width]]),
        np.concatenate([segments(base, base + 10), [1, 1]]),
        FRAME,
        0.2,
    )


def _layer(canvas: Canvas, layer: Layer, x: _Scale, y: _Scale, plot: Plot) -> None:
    match layer:
        case Points():
            _points(canvas, layer, x(layer.x), y(layer.y), plot)
        case Line():
            canvas.line(x(layer.x), y(layer.y), layer.style, layer.width, layer.opacity)
        case Band():
            edges = np.array([x(layer.x), y(layer.low), y(layer.high)])
            along, low, high = edges[:, np.isfinite(layer.low + layer.high + edges.sum(axis=0))]
            if len(along):
                outline = np.column_stack([np.r_[along, along[::-1]], np.r_[low, high[::-1]]])
                canvas.paint(Path(outline.round(1)), layer.style, opacity=0.15)
        case Rule():
            across = np.array([0.0, x.length]) if layer.x is None else x([layer.x] * 2)
            up = np.array([0.0, y.length]) if layer.y is None else y([layer.y] * 2)
            canvas.line(across, up, REFERENCE, 0.25)
        case Marks():
            for centre in zip(x(layer.x).round(), y(layer.y).round(), strict=True):
                ring = centre + CIRCLE * RING * UNITS_PER_MM
                canvas.line(ring[:, 0], ring[:, 1], ALERT, 0.35)


def _points(canvas: Canvas, layer: Points, x: Floats, y: Floats, plot: Plot) -> None:
    crowd = sum(len(each.x) for each in plot.layers if isinstance(each, Points))
    size = layer.size or float(np.clip(0.24 * math.sqrt(plot.width * plot.height / max(crowd, 1)), 0.85, 1.6))
    if layer.weights is not None and len(x):
        # Five sizes, with areas that follow the weights as far as the eye can use.
        steps = np.ceil(5 * np.sqrt(layer.weights / layer.weights.max())).clip(1, 5)
        for step in np.unique(steps):
            scaled = size * (0.4 + 0.25 * step) if steps.min() < 5 else size
            canvas.points(x[steps == step], y[steps == step], layer.style, scaled, layer.opacity)
        return
    # Dots of one path do not darken each other, so a crowd is laid down in a few coats.
    coats = 1 if layer.opacity == 1 else min(4, 1 + len(x) // 120)
    for coat in range(coats):
        canvas.points(x[coat::coats], y[coat::coats], layer.style, size, layer.opacity - 0.08 * (coats - 1))


def _mark_labels(plot: Plot, x: _Scale, y: _Scale) -> Iterator[PlacedText]:
    for layer in plot.layers:
        if isinstance(layer, Marks) and layer.labels:
            for across, up, text in zip(layer.x.tolist(), layer.y.tolist(), layer.labels, strict=True):
                if math.isfinite(across + up):
                    yield PlacedText(text, x.percent(across), round(100 - y.percent(up), 1))

"""Strokes and fills, written as SVG for the screen or as PDF operators for print. Each layer is one path."""

import io
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from regpipe.report.plots.plot import Floats, Style

UNITS_PER_MM = 10
HOLLOW_LINE = 0.25  # mm
NO_METADATA: dict[str, Any] = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@cache
def rgb(colour: str) -> str:
    return "{:.3f} {:.3f} {:.3f}".format(*to_rgb(colour))


@dataclass(frozen=True)
class _Paint:
    path: Path  # of straight pieces
    colour: str
    opacity: float
    width: float  # 0 fills the path
    dashes: list[float]
    cap: str

    def operators(self) -> str:
        vertices = np.asarray(self.path.vertices)
        known = np.isfinite(vertices).all(axis=1)
        codes = self.path.codes
        starts = ~np.append(False, known[:-1]) if codes is None else np.asarray(codes) == Path.MOVETO
        steps = " ".join(["%g %g m" if start else "%g %g l" for start in starts[known].tolist()])
        dashes = " ".join(f"{each:.1f}" for each in self.dashes)
        # `binding` defines the opacities.
        return (
            f"/Opacity{round(self.opacity * 20)} gs {rgb(self.colour)} {'RG' if self.width else 'rg'} "
            f"{self.width:.2f} w {self.cap == 'round':d} J [{dashes}] 0 d "
            f"{steps % tuple(vertices[known].ravel().tolist())} {'S' if self.width else 'f'}"
        )


class Canvas:
    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = round(width * UNITS_PER_MM), round(height * UNITS_PER_MM)
        self._paints: list[_Paint] = []

    def paint(
        self, path: Path, style: Style, width: float = 0, opacity: float = 1, cap: str = "butt"
    ) -> None:
        """Strokes the path; without a width, fills it."""
        width, path.should_simplify = width * UNITS_PER_MM, False
        dashes = [dash * width for dash in style.dashes if width and cap == "butt"]
        self._paints.append(_Paint(path, style.colour, opacity, width, dashes, cap))

    def line(self, x: Floats, y: Floats, style: Style, width: float, opacity: float = 1) -> None:
        if np.isfinite(x + y).any():
            self.paint(Path(np.column_stack([x, y]).round(1)), style, width, opacity)

    def points(self, x: Floats, y: Floats, style: Style, size: float, opacity: float = 1) -> None:
        centres = np.column_stack([x, y]).round()
        centres = centres[np.isfinite(centres).all(axis=1)]
        if not len(centres):
            return
        is_dot = style.marker == "o" and not style.hollow
        if is_dot:  # The shortest way to write a dot is a tiny stroke with round ends.
            outline = np.array([[0, 0], [0.1, 0]])
        elif style.marker == "o":
            outline = (
                np.asarray(Path.unit_regular_polygon(12).vertices)[:-1] * size * UNITS_PER_MM / 2
            ).round(1)
        else:
            marker = MarkerStyle(style.marker)
            outline = np.asarray(marker.get_path().transformed(marker.get_transform()).vertices)[:-1]
            outline = (outline * size * UNITS_PER_MM * {"s": 0.9, "D": 0.85}.get(style.marker, 1.15)).round()
        outline = np.vstack([outline, outline[:1]]) if style.hollow else outline
        codes = np.tile([Path.MOVETO] + [Path.LINETO] * (len(outline) - 1), len(centres))
        path = Path((centres[:, None] + outline).reshape(-1, 2), codes)
        self.paint(path, style, size if is_dot else HOLLOW_LINE * style.hollow, opacity, "round")

    def operators(self) -> str:
        return "\n".join(["1 j", *(each.operators() for each in self._paints)])

    def data_url(self) -> str:
        text = io.StringIO()
        renderer: Any = RendererSVG(self.width, self.height, text, metadata=NO_METADATA)  # type: ignore[no-untyped-call]
        for each in self._paints:
            colour, pen = to_rgba(each.colour, each.opacity), renderer.new_gc()
            pen.set_foreground(colour, isRGBA=True)
            pen.set_linewidth(each.width)
            pen.set_capstyle(each.cap)
            pen.set_dashes(0, each.dashes or None)
            renderer.draw_path(pen, each.path, IdentityTransform(), None if each.width else colour)
        renderer.finalize()
        svg = text.getvalue()
        svg = re.sub(r"(?s)<defs>.*?</defs>| xmlns:xlink=\S+", "", svg[svg.index("<svg") :])
        svg = " ".join(svg.split()).replace(" L ", "L").replace(" M ", "M")
        svg = svg.replace("<svg ", '<svg stroke-linejoin="round" ').replace("#", "%23").replace('"', "'")
        return "data:image/svg+xml," + svg.replace("<", "%3C").replace(">", "%3E")

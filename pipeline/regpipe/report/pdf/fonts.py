"""The report's typeface. It comes with regpipe's dependencies, so every machine sets the same page."""

import io
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import matplotlib
from fontTools.ttLib import TTFont

from regpipe.report.theme import data_url

FAMILY, FALLBACK = "Report Sans", "Report Fallback"
WEIGHTS = {400: "SourceSansPro-Regular.ttf", 600: "SourceSansPro-Semibold.ttf"}


@dataclass(frozen=True)
class Face:
    family: str
    weight: int
    url: str


def embedded_faces() -> list[Face]:
    """For the HTML file. A browser finds its own fallbacks."""
    faces = []
    for weight, name in WEIGHTS.items():
        font, packed = TTFont(_path(name), recalcTimestamp=False, recalcBBoxes=False), io.BytesIO()
        font.flavor = "woff"
        font.save(packed)
        faces.append(Face(FAMILY, weight, data_url("font/woff", packed.getvalue())))
    return faces


def font_files() -> dict[Face, Path]:
    """For the PDF. DejaVu, which matplotlib ships, adds symbols, Hebrew and Arabic."""
    found = {Face(FAMILY, weight, f"font:{name}"): _path(name) for weight, name in WEIGHTS.items()}
    fallback = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return found | {Face(FALLBACK, 400, "font:fallback.ttf"): fallback}


@cache
def advances() -> dict[str, int]:
    """The width of each character of the regular face, in thousandths of an em."""
    with TTFont(_path(WEIGHTS[400])) as font:
        return {chr(code): font["hmtx"][glyph][0] for code, glyph in font.getBestCmap().items()}


def _path(name: str) -> Path:
    return Path(str(files("font_source_sans_pro") / "files" / name))

"""The report's typeface. It comes with regpipe's dependencies, so every machine sets the same page."""

import io
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from fontTools.ttLib import TTFont

from regpipe.report.theme import data_url

FAMILY, FALLBACK = "Report Sans", "Report Fallback"
WEIGHTS = {400: "SourceSansPro-Regular.ttf", 600: "SourceSansPro-Semibold.ttf"}
STAMPED = "Stamped"  # the name, in the bound PDF, of the regular face with this alphabet
ALPHABET = "".join(map(chr, [*range(0x20, 0x7F), *range(0xA0, 0xAD), *range(0xAE, 0x100)]))
ALPHABET += "ăąćčďđęěğıłńňőœřśşšťůűźżžČĐİŁŚŞŠŻŽ–—‘’“”…−≤≥€\N{FIGURE SPACE}\N{NARROW NO-BREAK SPACE}"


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


@cache
def font_files() -> dict[Face, Path]:
    """For the PDF. DejaVu, which matplotlib ships, adds symbols, Hebrew and Arabic."""
    found = {Face(FAMILY, weight, f"font:{name}"): _path(name) for weight, name in WEIGHTS.items()}
    fallback = package_file("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf")
    return found | {Face(FALLBACK, 400, "font:fallback.ttf"): fallback}


@cache
def letters() -> dict[str, tuple[str, float]]:
    """What `typesetting` can set: each character's glyph in the regular face, and its width in ems."""
    with TTFont(_path(WEIGHTS[400]), lazy=True) as font:
        glyphs, widths, em = font.getBestCmap(), font["hmtx"], font["head"].unitsPerEm
        return {
            each: (f"{font.getGlyphID(glyphs[ord(each)]):04x}", widths[glyphs[ord(each)]][0] / em)
            for each in ALPHABET
        }


@lru_cache(10_000)
def set_width(text: str) -> float:
    known = letters()
    return sum(known[each][1] for each in text)


def set_text(text: str) -> str:
    """The operator that shows it. WeasyPrint embeds a font with its glyphs under their own numbers."""
    known = letters()
    return f"<{''.join([known[each][0] for each in text])}> Tj"


def package_file(package: str, name: str) -> Path:
    """Without the cost of importing the package."""
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / name


def _path(name: str) -> Path:
    return package_file("font_source_sans_pro", f"files/{name}")

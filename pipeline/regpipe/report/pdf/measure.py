"""How much room text takes, in ems of the report's type. These are estimates, and err on the wide side."""

import math
import unicodedata
from functools import cache

WIDTHS = dict.fromkeys(" .,:;!|'’()ijl\N{NO-BREAK SPACE}", 0.26) | dict.fromkeys("frtI-/", 0.35)
WIDTHS |= dict.fromkeys("mwMW%@…\N{EM SPACE}", 0.9) | dict.fromkeys("acesvxyz", 0.48)
WIDTHS |= dict.fromkeys("0123456789<=\N{MINUS SIGN}\N{FIGURE SPACE}", 0.5) | {
    "\N{NARROW NO-BREAK SPACE}": 0.125
}
RAGGED_EDGE = 1.5  # what a wrapped line leaves unused


def is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


@cache
def _advance(character: str) -> float:
    return WIDTHS.get(character) or (1 if is_wide(character) else 0.62 if character.isupper() else 0.56)


def width(text: str) -> float:
    return sum(map(_advance, text))


def lines(text: str, room: float) -> int:
    needed = width(text)
    return math.ceil(needed / (room if needed <= room else max(room - RAGGED_EDGE, 1)))


def shortened(text: str, room: float) -> str:
    """Cuts out the middle, since long names tend to differ at one end or the other."""
    if width(text) <= room:
        return text
    kept = min(len(text) // 2, math.ceil(room * 2))
    while kept > 1 and width(f"{text[:kept]}…{text[-kept:]}") > room:
        kept -= 1
    return f"{text[:kept].rstrip()}…{text[-kept:].lstrip()}"

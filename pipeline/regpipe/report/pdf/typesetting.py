"""Sets a short table for print as a printer would: each row one line of type, spaced out to its columns.

WeasyPrint's time goes by the number of boxes, and a page's hundred cells would be over half of it.
"""

import unicodedata
from functools import cache
from itertools import accumulate, product

from regpipe.report.content import Table
from regpipe.report.pdf.fonts import advances
from regpipe.report.pdf.layout import TABLE_TYPE, grid
from regpipe.report.pdf.paper import TEXT_REMS

WIDE_SPACE, SPACE, THIN_SPACE = "\N{FIGURE SPACE}", " ", "\N{NARROW NO-BREAK SPACE}"
EM = 1_000
SMALLEST_GAP, INDENT, INDENT_AFTER_TEXT = 300, 353, 824  # the indents are report.css's


def set_lines(table: Table, share: float = 1) -> list[str] | None:
    """The headings, then the rows. None if a cell must wrap or needs another font, as only a table can."""
    layout, widths = grid(table, share), advances()
    rows = [tuple(column.title for column in table.columns), *table.rows]
    used = set("".join(cell for row in rows for cell in row))
    if layout.shrink < 10 or not all(each in widths and _stands_alone(each) for each in used):
        return None
    measure = share * TEXT_REMS / TABLE_TYPE * EM
    edges = [measure * percent / 100 for percent in accumulate(layout.widths, initial=0)]
    lines = []
    for row in rows:
        line, reached = "", 0
        for index, cell in enumerate(row):
            if not cell:
                continue
            length, (left, right) = sum(map(widths.__getitem__, cell)), edges[index : index + 2]
            start = left + _indent(table, index) if table.columns[index].text else right - length
            if length > right - left - _indent(table, index) or (line and start - reached < SMALLEST_GAP):
                return None
            gap, gap_length = _gap(round(start - reached))
            line, reached = line + gap + cell, reached + gap_length + length
        lines.append(line)
    return lines


def _indent(table: Table, index: int) -> int:
    if not index or not table.columns[index].text:
        return 0
    return INDENT_AFTER_TEXT if table.columns[index - 1].text else INDENT


def _stands_alone(character: str) -> bool:
    """Accents that combine and hidden characters have no width of their own."""
    return unicodedata.category(character)[0] not in "MC"


def _gap(length: int) -> tuple[str, int]:
    wide = advances()[WIDE_SPACE]
    count = max(0, length // wide - 1)
    rest, rest_length = _small_gap(length - count * wide)
    return WIDE_SPACE * count + rest, count * wide + rest_length


@cache
def _small_gap(length: int) -> tuple[str, int]:
    gaps = (SPACE * plain + THIN_SPACE * thin for plain, thin in product(range(6), range(8)))
    measured = ((gap, sum(map(advances().__getitem__, gap))) for gap in gaps)
    return min(measured, key=lambda each: abs(each[1] - length))

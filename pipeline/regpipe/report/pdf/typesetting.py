"""Sets plots and plain tables straight in the PDF's own operators, each as one image for WeasyPrint.

WeasyPrint's time goes by the number of boxes and SVG elements, and cells, ticks and points are most of them.
Text that must wrap or needs another font is left to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

from regpipe.report.content import GroupTable, Table
from regpipe.report.pdf.fonts import STAMPED, letters, set_text, set_width
from regpipe.report.pdf.layout import TABLE_TYPE, grid
from regpipe.report.pdf.paper import TEXT_REMS
from regpipe.report.plots.canvas import UNITS_PER_MM, rgb
from regpipe.report.plots.drawing import LABEL_MM, Picture

# As in report.css. Lengths are in ems of the table's type.
INK, HEADING, LABEL, LINK, ALERT, RULE = "#1c2733", "#5b6875", "#44525f", "#0b62a4", "#b03a0a", "#a9b4bf"
ROW, INDENT, SMALLEST_GAP, PAGE_COLUMN = 1.39, 1.2, 0.3, 3.5
MIDDLE = 0.32  # of a digit, above its base line


class Lettering(NamedTuple):
    text: str
    colour: str
    across: float  # as shares of the image, from its top left
    down: float
    right: float  # and from there, in ems, to where the text starts
    lower: float = MIDDLE


@dataclass(frozen=True)
class Stamp:
    """An image, with the two methods that WeasyPrint asks of one."""

    size: tuple[float, float]
    shapes: str  # operators in the units of `size`, from the bottom left
    texts: Sequence[Lettering]

    def get_intrinsic_size(self, resolution: float, em: float) -> tuple[float, float, float]:
        """As a plot is beside its labels. The styles give a table its width."""
        width, height = (each / UNITS_PER_MM / LABEL_MM * em for each in self.size)
        return width, height, width / height

    def draw(self, stream: Any, width: float, height: float, style: Any) -> None:
        em, colour = style["font_size"], ""
        operators = [
            f"q 0 0 {width:.2f} {height:.2f} re W n",
            f"{width / self.size[0]:.5f} 0 0 {-height / self.size[1]:.5f} 0 {height:.2f} cm {self.shapes} Q",
            f"BT /{STAMPED} {em:.3f} Tf",
        ]
        for each in self.texts:
            if each.colour != colour:
                operators.append(f"{rgb(colour := each.colour)} rg")
            x, y = each.across * width + each.right * em, each.down * height + each.lower * em
            operators.append(f"1 0 0 -1 {x:.2f} {y:.2f} Tm {set_text(each.text)}")
        stream.stream.append("\n".join([*operators, "ET"]).encode())


@dataclass
class Stamps:
    """Those of one document. Each method gives URLs for `img` elements."""

    images: dict[str, Stamp] = field(default_factory=dict)

    def can_label(self, picture: Picture) -> bool:
        labels = [*picture.x_labels, *picture.y_labels]
        return _can_set([each.text for each in labels]) and not any(each.anchor for each in labels)

    def picture(self, picture: Picture, labelled: bool) -> str:
        texts = [
            *(
                Lettering(x.text, LABEL, x.left / 100, 1, -set_width(x.text) / 2, 1.12)
                for x in picture.x_labels
                if labelled
            ),
            *(
                Lettering(y.text, LABEL, 0, y.top / 100, -set_width(y.text) - 0.45)
                for y in picture.y_labels
                if labelled
            ),
        ]
        return self._url(Stamp(picture.size, picture.canvas.operators(), texts))

    def figure(self, picture: Picture) -> str | None:
        """With its axes' titles too, and at its own size; None if they do not fit."""
        across, up, room = picture.x_title, picture.y_title, picture.size[0] / UNITS_PER_MM / LABEL_MM
        if not (self.can_label(picture) and _can_set([across, up])):
            return None
        if max(set_width(across), set_width(up) - picture.gutter / 2) > room:
            return None
        stamp = self.images[url := self.picture(picture, labelled=True)]
        titles = [
            Lettering(up, LABEL, 0, 0, -picture.gutter / 2, -0.7),
            Lettering(across, LABEL, 0.5, 1, -set_width(across) / 2, 2.4),
        ]
        self.images[url] = replace(stamp, texts=[*titles, *stamp.texts])
        return url

    def table(self, table: Table, share: float = 1, stretch: int = 0) -> list[str]:
        """One image, or one for the headings and one for each `stretch` of rows; none if it cannot be set."""
        if not (rows := _rows(table, share)):
            return []
        if stretch:
            body = (rows[start : start + stretch] for start in range(1, len(rows), stretch))
            return [self._lines(each, share) for each in (rows[:1], *body)]
        if not table.columns[0].title:
            return [self._lines(rows[1:], share, {0: LABEL, len(rows) - 1: RULE})]
        return [self._lines(rows, share, {0: LABEL, 1: RULE, len(rows): RULE})]

    def groups(self, groups: GroupTable) -> list[str]:
        """The headings and each row, with room for its page number."""
        if not (rows := _rows(groups.table, 1, PAGE_COLUMN * any(groups.anchors))):
            return []
        if any(groups.anchors):
            rows[0].append(Lettering("Page", HEADING, 1, 0, -set_width("Page")))
        for row, anchor, flagged in zip(rows[1:], groups.anchors, groups.flagged, strict=True):
            if anchor:
                row[0] = row[0]._replace(colour=LINK)
            if flagged:
                row[-1] = row[-1]._replace(colour=ALERT)
        return [self._lines([row], 1) for row in rows]

    def _lines(self, rows: list[list[Lettering]], share: float, rules: dict[int, str] | None = None) -> str:
        """`rules` has the colours of the lines above some rows."""
        width, height = share * TEXT_REMS / TABLE_TYPE, len(rows) * ROW
        shapes = (
            f"{rgb(colour)} rg 0 {max(0, height - index * ROW - 0.07):.2f} {width:.2f} 0.07 re f"
            for index, colour in (rules or {}).items()
        )
        texts = [
            cell._replace(down=(index + 0.5) / len(rows)) for index, row in enumerate(rows) for cell in row
        ]
        return self._url(Stamp((width, height), " ".join(shapes), texts))

    def _url(self, stamp: Stamp) -> str:
        self.images[url := f"stamp:{len(self.images)}"] = stamp
        return url


def _rows(table: Table, share: float, spare: float = 0) -> list[list[Lettering]]:
    """The headings first."""
    layout, measure = grid(table, share, spare), share * TEXT_REMS / TABLE_TYPE
    rows: list[list[Lettering]] = [[] for _ in range(1 + len(table.columns[0].cells))]
    edges = [percent / 100 for percent in accumulate(layout.widths, initial=0)]
    for index, column in enumerate(table.columns):
        (left, right), cells = edges[index : index + 2], [column.title, *column.cells]
        if layout.shrink < 10 or not _can_set(cells):
            return []
        widths = list(map(set_width, cells))
        # Stars keep close to their p-value.
        indent = (
            0 if not index else INDENT if column.title else SMALLEST_GAP * (1 if max(widths) < 2 else 2.5)
        )
        if max(widths) + (indent if column.text else SMALLEST_GAP) > (right - left) * measure:
            return []
        for row, cell, width in zip(rows, cells, widths, strict=True):
            place = (left, 0, indent) if column.text else (right, 0, -width)
            row.append(Lettering(cell, HEADING if row is rows[0] else INK, *place))
    return rows


def _can_set(texts: list[str]) -> bool:
    return letters().keys() >= set("".join(texts))

"""A stretch of the report, made in one task: content -> HTML -> printed pages."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

from jinja2 import Environment
from markupsafe import Markup, escape

from regpipe.report.content import Card, GroupPage, GroupTable, Overview, Provenance, Report, ReportSection
from regpipe.report.numbers import UNDEFINED, plain
from regpipe.report.pdf import layout, measure
from regpipe.report.pdf.fonts import embedded_faces, font_files
from regpipe.report.pdf.printing import Printed, print_alphabet, print_pages
from regpipe.report.theme import Theme

CONTENT_MARK = "<!-- content -->"
PLOTS_A_PART = 300


@dataclass(frozen=True)
class ReportPart:
    report: Report
    theme: Theme
    formats: tuple[str, ...]
    overview: Overview | None = None
    screen_table: GroupTable | None = None
    print_table: GroupTable | None = None
    pages: tuple[GroupPage, ...] = ()
    cards: tuple[Card, ...] = ()  # in print, they stand for the pages
    listing: ReportSection | None = None
    provenance: Provenance | None = None


@dataclass(frozen=True)
class Made:
    html: bytes
    printed: Printed | None
    groups: int


def make(part: ReportPart) -> Made:
    """A part with no content gives the alphabet, and has its worker load the libraries meanwhile."""
    fill = partial(_filled, _templates(part.theme), part)
    from regpipe.report.pdf.typesetting import Stamps

    if part == ReportPart(part.report, part.theme, part.formats):
        return Made(b"", print_alphabet() if "pdf" in part.formats else None, 0)
    html, printed = "", None
    if "html" in part.formats:
        html = _body(replace(part, cards=()), partial(fill, medium="screen", stamps=None), part.screen_table)
    if "pdf" in part.formats:
        # A user's own styles may change the type, and stamps are set in ours.
        stamps = None if part.theme.overrides else Stamps()
        fill = partial(fill, medium="print", stamps=stamps)
        content = _body(part, fill, part.print_table)
        document = fill("document.html", content=content, faces=font_files(), first=bool(part.overview))
        printed = print_pages(document, stamps.images if stamps else None)
    return Made(html.encode(), printed, len(part.pages))


def _body(part: ReportPart, fill: Callable[..., Markup], table: GroupTable | None) -> Markup:
    return _groups(part, fill, table) + fill("records.html", listing=part.listing, provenance=part.provenance)


def _groups(part: ReportPart, fill: Callable[..., Markup], table: GroupTable | None) -> Markup:
    cards = [fill("card.html", card=card, group=card.group) for card in part.cards]
    pages = Markup().join(cards or [fill("group.html", group=page) for page in part.pages])
    listing = fill("groups.html", groups=table) if table else Markup()
    if not part.overview:
        return listing + pages
    if not part.report.group_label:
        return fill("overview.html", overview=part.overview, inset=pages)
    if table and table.is_short:
        return fill("overview.html", overview=part.overview, inset=listing) + pages
    return fill("overview.html", overview=part.overview, inset="") + listing + pages


def frame(report: Report, theme: Theme) -> tuple[bytes, bytes]:
    """The HTML file before and after its content."""
    variables = {
        "content": Markup(CONTENT_MARK),
        "medium": "screen",
        "faces": embedded_faces(),
        "first": True,
    }
    document = _filled(
        _templates(theme, drawing=False), ReportPart(report, theme, ()), "document.html", **variables
    )
    before, _, after = document.partition(CONTENT_MARK)
    return before.encode(), after.encode()


@lru_cache(2)  # a worker compiles them once, not for each part
def _templates(theme: Theme, drawing: bool = True) -> Environment:
    templates = theme.environment()
    templates.globals |= {
        "figure_cell": _figure_cell,
        "plain": plain,
        "grid": layout.grid,
        "shortened": measure.shortened,
    }
    if drawing:
        # It logs to stderr when it builds its font cache or has no home folder, as under cron.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        from regpipe.report.plots.drawing import draw, swatch

        # Each plot is asked for once for the screen and once for print.
        templates.globals |= {"draw": lru_cache(PLOTS_A_PART)(draw), "swatch": cache(swatch)}
    return templates


def _figure_cell(text: str, value: float | None = None) -> Markup:
    """For the screen. Padding and the dash for no value come from the styles, so they are not copied."""
    figure, padding = ("", UNDEFINED) if text == UNDEFINED else plain(text)
    after = f' data-after="{padding}"' if padding else ""
    exact = f' data-value="{value}"' if value is not None and math.isfinite(value) else ""
    return Markup(f"<td{after}{exact}>{escape(figure)}</td>")


def _filled(templates: Environment, part: ReportPart, name: str, **variables: Any) -> Markup:
    with part.theme.blamed():
        return Markup(templates.get_template(name).render(report=part.report, theme=part.theme, **variables))

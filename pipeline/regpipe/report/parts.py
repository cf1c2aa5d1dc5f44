"""A stretch of the report, made in one task: content -> HTML -> printed pages."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from regpipe.report.content import GroupPage, GroupTable, Overview, Report
from regpipe.report.pdf import layout, measure
from regpipe.report.pdf.printing import Printed, print_pages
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
    digits: bool = False  # nothing but the type for page numbers


@dataclass(frozen=True)
class Made:
    html: bytes
    printed: Printed | None
    groups: int


def make(part: ReportPart) -> Made:
    fill = partial(_filled, _templates(part.theme), part)
    from regpipe.report.pdf.fonts import font_files

    html = _body(part, partial(fill, medium="screen"), part.screen_table) if "html" in part.formats else ""
    if "pdf" not in part.formats:
        return Made(html.encode(), None, len(part.pages))
    fill, files = partial(fill, medium="print"), font_files()
    content = fill("digits.html") if part.digits else _body(part, fill, part.print_table)
    document = fill("document.html", content=content, faces=files, first=bool(part.overview))
    printed = print_pages(document, {face.url: path for face, path in files.items()})
    return Made(html.encode(), printed, len(part.pages))


def _body(part: ReportPart, fill: Callable[..., Markup], table: GroupTable | None) -> Markup:
    pages = Markup().join(fill("group.html", group=page) for page in part.pages)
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
    from regpipe.report.pdf.fonts import embedded_faces

    variables = {
        "content": Markup(CONTENT_MARK),
        "medium": "screen",
        "faces": embedded_faces(),
        "first": True,
    }
    document = _filled(_templates(theme), ReportPart(report, theme, ()), "document.html", **variables)
    before, _, after = document.partition(CONTENT_MARK)
    return before.encode(), after.encode()


@lru_cache(1)  # a worker compiles them once, not for each part
def _templates(theme: Theme) -> Environment:
    # It logs to stderr when it builds its font cache or has no home folder, as under cron.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from regpipe.report.pdf.typesetting import set_lines
    from regpipe.report.plots.drawing import draw, swatch

    templates = theme.environment()
    templates.globals |= {
        "draw": lru_cache(PLOTS_A_PART)(draw),  # each is asked for once for the screen and once for print
        "set_lines": set_lines,
        "swatch": cache(swatch),
        "grid": layout.grid,
        "shortened": measure.shortened,
    }
    return templates


def _filled(templates: Environment, part: ReportPart, name: str, **variables: Any) -> Markup:
    with part.theme.blamed():
        return Markup(templates.get_template(name).render(report=part.report, theme=part.theme, **variables))

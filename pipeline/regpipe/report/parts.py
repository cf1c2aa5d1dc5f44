"""A stretch of the report, made in one task: content -> HTML -> printed pages."""

import logging
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from regpipe.report.content import GroupPage, GroupTable, Overview, Report
from regpipe.report.printing import Printed, print_pages
from regpipe.report.theme import Theme

CONTENT_MARK = "<!-- content -->"


@dataclass(frozen=True)
class Part:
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


def make(part: Part) -> Made:
    # It logs to stderr when it builds its font cache or has no home folder, as under cron.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from regpipe.report import drawing, fonts

    templates = part.theme.environment()
    templates.globals |= {"draw": drawing.draw, "swatch": cache(drawing.swatch)}
    fill = partial(_filled, templates, part)
    opening = fill("overview.html", overview=part.overview) if part.overview else ""
    pages = "".join(fill("group.html", group=page) for page in part.pages)

    def body(table: GroupTable | None, medium: str) -> str:
        listing = fill("groups.html", groups=table, medium=medium) if table else ""
        return opening + listing + pages

    html = body(part.screen_table, "screen").encode() if "html" in part.formats else b""
    if "pdf" not in part.formats:
        return Made(html, None, len(part.pages))
    files = fonts.font_files()
    content = Markup(fill("digits.html") if part.digits else body(part.print_table, "print"))
    document = fill("document.html", content=content, medium="print", faces=files, first=bool(part.overview))
    return Made(
        html, print_pages(document, {face.url: path for face, path in files.items()}), len(part.pages)
    )


def frame(report: Report, theme: Theme) -> tuple[bytes, bytes]:
    """The HTML file before and after its content."""
    from regpipe.report.fonts import embedded_faces

    variables = {
        "content": Markup(CONTENT_MARK),
        "medium": "screen",
        "faces": embedded_faces(),
        "first": True,
    }
    document = _filled(theme.environment(), Part(report, theme, ()), "document.html", **variables)
    before, _, after = document.partition(CONTENT_MARK)
    return before.encode(), after.encode()


def _filled(templates: Environment, part: Part, name: str, **variables: Any) -> str:
    with part.theme.blamed():
        return templates.get_template(name).render(report=part.report, theme=part.theme, **variables)

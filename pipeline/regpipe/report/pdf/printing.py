"""HTML -> PDF pages, with WeasyPrint. Links, bookmarks and page numbers wait for `binding`."""

import atexit
import contextlib
import gc
import io
import logging
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from html import escape
from types import ModuleType
from typing import Any

from regpipe.errors import ConfigError, MachineError
from regpipe.report.pdf.fonts import ALPHABET, font_files

STYLE = re.compile(r"(?s)<style>(.*?)</style>")
POINTS_PER_PIXEL = 0.75
PAGE_REFERENCE = "page-of"  # the class of an empty link that gets its target's page number
PANGO_COMMANDS = {
    "darwin": "brew install pango",
    "win32": "pacman -S mingw-w64-ucrt-x86_64-pango   (in an MSYS2 shell)",
    "linux": "sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0   (Debian, Ubuntu)\n"
    "    sudo dnf install pango   (Fedora, Red Hat)",
}
# A cluster's worker runs tasks in threads, and WeasyPrint's log is one for the whole process.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class PageLink:
    target: str
    box: tuple[float, float, float, float]  # left, bottom, right, top, in PDF points
    shows_page: bool


@dataclass(frozen=True)
class Page:
    anchors: dict[str, float]  # each with its height on the page
    bookmarks: list[tuple[int, str, float]]  # level, title, height
    links: list[PageLink]


@dataclass(frozen=True)
class Printed:
    pdf: bytes
    pages: list[Page]
    missing_characters: frozenset[str]


def print_pages(document: str, images: Mapping[str, Any] | None) -> Printed:
    """`images` are ready-made, by their URLs. None is for a user's templates, which get no short cut."""
    with _ONE_AT_A_TIME, _logged() as log, _without_collector():
        pdf, pages = _printed(_weasyprint(), document, images)
    missing = set()
    for record in log:
        if ".notdef" in str(record.msg) and isinstance(record.args, tuple):
            missing.add(str(record.args[0]))
        elif record.levelno >= logging.ERROR:  # WeasyPrint only logs what it had to leave out
            raise ConfigError(
                f"The PDF cannot be made: {record.getMessage()[:300]}. Rendering fetches nothing, so "
                "report.templates and report.logo must hold their images and fonts as data: URLs."
            )
    return Printed(pdf, pages, frozenset(missing))


@cache
def print_alphabet() -> Printed:
    """A page whose one font has all that stamps and page numbers are set in."""
    faces = f'@font-face {{ font-family: a; src: url("{next(iter(font_files())).url}") }}'
    style = "font: 2pt a; font-variant-ligatures: none; white-space: pre"
    return print_pages(f'<style>{faces}</style><p style="{style}">{escape(ALPHABET)}</p>', None)


def _printed(weasyprint: Any, document: str, images: Mapping[str, Any] | None) -> tuple[bytes, list[Page]]:
    options = {}
    if images is not None and (style := STYLE.search(document)):
        document = document.replace(style[0], "")
        options = {**_styled(style[1]), "cache": dict(images)}
    laid_out = weasyprint.HTML(string=document, url_fetcher=_fetcher()).render(**options)
    pages = [_take_navigation(page) for page in laid_out.pages]
    return laid_out.write_pdf(), pages


@lru_cache(2)
def _styled(css: str) -> dict[str, Any]:
    """Reading the styles and fonts takes longer than setting a page, so a process does it once."""
    weasyprint = _weasyprint()
    fonts = weasyprint.text.fonts.FontConfiguration()
    sheet = weasyprint.CSS(string=css, font_config=fonts, url_fetcher=_fetcher())
    return {"font_config": fonts, "stylesheets": [sheet]}


atexit.register(_styled.cache_clear)  # WeasyPrint then removes its copies of the fonts


def _fetcher() -> Any:
    """It fetches nothing but our fonts and data: URLs."""
    weasyprint: Any = _weasyprint()
    files = {face.url: path for face, path in font_files().items()}

    class Fetcher(weasyprint.URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: Any = None) -> Any:
            if url in files:
                return weasyprint.urls.URLFetcherResponse(url, files[url].read_bytes())
            return super().fetch(url, headers)

    return Fetcher(allowed_protocols={"data"})


def _take_navigation(page: Any) -> Page:
    def height(y: float) -> float:
        return round((float(page.height) - y) * POINTS_PER_PIXEL, 2)

    links = [
        PageLink(
            target,
            (
                round(left * POINTS_PER_PIXEL, 2),
                height(bottom),
                round(right * POINTS_PER_PIXEL, 2),
                height(top),
            ),
            box.element.get("class") == PAGE_REFERENCE,
        )
        for kind, target, (left, top, right, bottom), box in page.links
        if kind == "internal"
    ]
    taken = Page(
        {name: height(place[1]) for name, place in page.anchors.items()},
        [(level, title, height(y)) for level, title, (_, y), _ in page.bookmarks],
        links,
    )
    page.links, page.anchors, page.bookmarks = [link for link in page.links if link[0] == "external"], {}, []
    return taken


def _weasyprint() -> ModuleType:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints advice of its own
            import weasyprint
    except OSError:
        raise MachineError(
            "A PDF needs the Pango library, which is missing. Install it with:\n"
            f"    {PANGO_COMMANDS.get(sys.platform, PANGO_COMMANDS['linux'])}\n"
            'Or go without the PDF: formats = ["html"] under [report].'
        ) from None
    module: ModuleType = weasyprint
    return module


@contextlib.contextmanager
def _logged() -> Iterator[list[logging.LogRecord]]:
    records: list[logging.LogRecord] = []

    def keep(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    logger = logging.getLogger("weasyprint")
    logger.addFilter(keep)
    try:
        yield records
    finally:
        logger.removeFilter(keep)


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A layout is a great many objects that all live until its end: one sweep then is enough."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()

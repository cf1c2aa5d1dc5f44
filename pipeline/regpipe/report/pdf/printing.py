"""HTML -> PDF pages, with WeasyPrint. Links, bookmarks and page numbers wait for `binding`."""

import contextlib
import gc
import io
import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from regpipe.errors import ConfigError, MachineError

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


def print_pages(document: str, files: Mapping[str, Path]) -> Printed:
    """`files` are the only things that are fetched, by their URLs."""
    with _ONE_AT_A_TIME, _logged() as log, _without_collector():
        pdf, pages = _printed(_weasyprint(), document, files)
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


def _printed(weasyprint: Any, document: str, files: Mapping[str, Path]) -> tuple[bytes, list[Page]]:
    class Fetcher(weasyprint.URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: Any = None) -> Any:
            if url in files:
                return weasyprint.urls.URLFetcherResponse(url, files[url].read_bytes())
            return super().fetch(url, headers)

    laid_out = weasyprint.HTML(string=document, url_fetcher=Fetcher(allowed_protocols={"data"})).render()
    pages = [_take_navigation(page) for page in laid_out.pages]
    return laid_out.write_pdf(), pages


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

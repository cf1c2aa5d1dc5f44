"""Binds printed parts into one PDF, and adds what spans them: page numbers, links, bookmarks and metadata."""

import io
from contextlib import ExitStack
from pathlib import Path

import pikepdf
from pikepdf import Array, Dictionary, Name, OutlineItem

from regpipe.report.pdf.fonts import STAMPED, package_file, set_text, set_width
from regpipe.report.pdf.paper import Paper
from regpipe.report.pdf.printing import Page, Printed

POINTS_PER_MM = 72 / 25.4
FOLIO_BOTTOM, FOLIO_SIZE = 6.1, 8.5  # mm, points
PRINTS = 4  # an annotation's flag


def bind(
    parts: list[Printed], alphabet: Printed, title: str, paper: Paper, archival: bool, file: Path
) -> None:
    with ExitStack() as stack:

        def opened(part: Printed) -> pikepdf.Pdf:
            return stack.enter_context(pikepdf.open(io.BytesIO(part.pdf)))

        book = stack.enter_context(pikepdf.new())
        for part in parts:
            book.pages.extend(opened(part).pages)
        sheets, pages = list(book.pages), [page for part in parts for page in part.pages]
        (font,) = opened(alphabet).pages[0].Resources.Font.values()
        _share_resources(book, sheets, book.copy_foreign(font))
        places = {
            name: (index, height) for index, page in enumerate(pages) for name, height in page.anchors.items()
        }
        folio = (paper.width - paper.margins[1]) * POINTS_PER_MM, FOLIO_BOTTOM * paper.scale * POINTS_PER_MM
        size = FOLIO_SIZE * paper.scale
        for index, (sheet, page) in enumerate(zip(sheets, pages, strict=True)):
            numbers = [(index + 1, *folio)]
            for link in page.links:
                if link.target in places:
                    target, height = places[link.target]
                    _add_link(book, sheet, link.box, _destination(sheets[target], height))
                    if link.shows_page:
                        middle = (link.box[1] + link.box[3]) / 2
                        numbers.append((target + 1, link.box[2], middle - 0.32 * size))
            _set_numbers(sheet, size, numbers)
        _add_bookmarks(book, sheets, pages)
        _describe(book, title, archival)
        with file.open("wb") as stream:
            book.save(
                stream,
                min_version="1.7",
                deterministic_id=True,
                object_stream_mode=pikepdf.ObjectStreamMode.generate,
            )


def _share_resources(book: pikepdf.Pdf, sheets: list[pikepdf.Page], font: pikepdf.Object) -> None:
    """The font and the opacities that stamps name."""
    opacities = {
        f"/Opacity{step}": book.make_indirect(Dictionary(ca=step / 20, CA=step / 20)) for step in range(21)
    }
    for resources in {sheet.Resources.objgen: sheet.Resources for sheet in sheets}.values():
        resources.Font[f"/{STAMPED}"] = font
        for name, state in opacities.items():
            resources.ExtGState[name] = state


def _describe(book: pikepdf.Pdf, title: str, archival: bool) -> None:
    book.Root.Lang, book.Root.PageMode = "en", Name.UseOutlines
    book.Root.ViewerPreferences = Dictionary(DisplayDocTitle=True)
    with book.open_metadata(set_pikepdf_as_editor=False) as metadata:
        metadata["dc:title"], metadata["dc:language"], metadata["xmp:CreatorTool"] = title, {"en"}, "regpipe"
        if archival:
            metadata["pdfaid:part"], metadata["pdfaid:conformance"] = "2", "B"
    if archival:  # PDF/A says what the colours mean, and leaves nothing to the viewer's taste
        profile = book.make_stream(package_file("weasyprint", "pdf/sRGB2014.icc").read_bytes(), N=3)
        intent = Dictionary(S=Name.GTS_PDFA1, OutputConditionIdentifier="sRGB", DestOutputProfile=profile)
        book.Root.OutputIntents = [intent]
        for each in book.objects:
            if isinstance(each, pikepdf.Stream) and Name.Interpolate in each:
                each.Interpolate = False


def _destination(sheet: pikepdf.Page, height: float) -> Array:
    return Array([sheet.obj, Name.XYZ, 0, height + 20, 0])


def _add_link(book: pikepdf.Pdf, sheet: pikepdf.Page, box: tuple[float, ...], destination: Array) -> None:
    link = Dictionary(
        Type=Name.Annot, Subtype=Name.Link, Rect=box, Border=[0, 0, 0], Dest=destination, F=PRINTS
    )
    if Name.Annots not in sheet.obj:
        sheet.obj.Annots = Array()
    sheet.obj.Annots.append(book.make_indirect(link))


def _set_numbers(sheet: pikepdf.Page, size: float, numbers: list[tuple[int, float, float]]) -> None:
    """Each number ends at its point."""
    operators = [f"Q BT /{STAMPED} {size:.2f} Tf 0.11 0.153 0.2 rg"]
    for value, right, base in numbers:
        operators.append(
            f"1 0 0 1 {right - size * set_width(str(value)):.2f} {base:.2f} Tm {set_text(str(value))}"
        )
    sheet.contents_add(b"q\n", prepend=True)
    sheet.contents_add("\n".join(["", *operators, "ET"]).encode())


def _add_bookmarks(book: pikepdf.Pdf, sheets: list[pikepdf.Page], pages: list[Page]) -> None:
    with book.open_outline() as outline:
        parents: list[tuple[int, OutlineItem]] = []
        for sheet, page in zip(sheets, pages, strict=True):
            for level, title, height in page.bookmarks:
                item = OutlineItem(title, _destination(sheet, height))
                parents = [parent for parent in parents if parent[0] < level]
                (parents[-1][1].children if parents else outline.root).append(item)
                parents.append((level, item))

"""Binds printed parts into one PDF, and adds what spans them: page numbers, links and bookmarks."""

import io
from contextlib import ExitStack
from pathlib import Path

import pikepdf
from pikepdf import Array, Dictionary, Name, OutlineItem

from regpipe.report.pdf.paper import Paper
from regpipe.report.pdf.printing import Page, Printed

POINTS_PER_MM = 72 / 25.4
FOLIO_BOTTOM = 5.2  # mm


def bind(parts: list[Printed], digits: Printed, title: str, paper: Paper, file: Path) -> None:
    """`digits` has ten tiny pages, 0 to 9, from which page numbers are set in the report's own type."""
    with ExitStack() as stack:

        def opened(part: Printed) -> pikepdf.Pdf:
            return stack.enter_context(pikepdf.open(io.BytesIO(part.pdf)))

        book = stack.enter_context(pikepdf.new())
        for part in parts:
            book.pages.extend(opened(part).pages)
        sheets, pages = list(book.pages), [page for part in parts for page in part.pages]
        source = opened(digits)
        glyphs = [book.copy_foreign(page.as_form_xobject()) for page in source.pages]
        places = {
            name: (index, height) for index, page in enumerate(pages) for name, height in page.anchors.items()
        }
        folio = (paper.width - paper.margins[1]) * POINTS_PER_MM, FOLIO_BOTTOM * paper.scale * POINTS_PER_MM
        for index, (sheet, page) in enumerate(zip(sheets, pages, strict=True)):
            numbers = [(index + 1, *folio)]
            for link in page.links:
                if link.target in places:
                    target, height = places[link.target]
                    _add_link(book, sheet, link.box, _destination(sheets[target], height))
                    if link.shows_page:
                        numbers.append((target + 1, link.box[2], link.box[1]))
            _set_numbers(sheet, glyphs, numbers)
        _add_bookmarks(book, sheets, pages)
        book.docinfo[Name.Title], book.docinfo[Name.Creator] = title, "regpipe"
        book.Root.Lang, book.Root.PageMode = "en", Name.UseOutlines
        book.Root.ViewerPreferences = Dictionary(DisplayDocTitle=True)
        with file.open("wb") as stream:
            book.save(stream, deterministic_id=True, object_stream_mode=pikepdf.ObjectStreamMode.generate)


def _destination(sheet: pikepdf.Page, height: float) -> Array:
    return Array([sheet.obj, Name.XYZ, 0, height + 20, 0])


def _add_link(book: pikepdf.Pdf, sheet: pikepdf.Page, box: tuple[float, ...], destination: Array) -> None:
    link = Dictionary(Type=Name.Annot, Subtype=Name.Link, Rect=box, Border=[0, 0, 0], Dest=destination)
    if Name.Annots not in sheet.obj:
        sheet.obj.Annots = Array()
    sheet.obj.Annots.append(book.make_indirect(link))


def _set_numbers(
    sheet: pikepdf.Page, glyphs: list[pikepdf.Object], numbers: list[tuple[int, float, float]]
) -> None:
    """Each number ends at its point."""
    advance = float(glyphs[0].BBox[2])
    operators = ["Q"]
    for value, right, bottom in numbers:
        for place, digit in enumerate(text := str(value)):
            sheet.add_resource(glyphs[int(digit)], Name.XObject, Name(f"/Digit{digit}"))
            left = right - (len(text) - place) * advance
            operators.append(f"q 1 0 0 1 {left:.2f} {bottom:.2f} cm /Digit{digit} Do Q")
    sheet.contents_add(b"q\n", prepend=True)
    sheet.contents_add("\n".join(["", *operators]).encode())


def _add_bookmarks(book: pikepdf.Pdf, sheets: list[pikepdf.Page], pages: list[Page]) -> None:
    with book.open_outline() as outline:
        parents: list[tuple[int, OutlineItem]] = []
        for sheet, page in zip(sheets, pages, strict=True):
            for level, title, height in page.bookmarks:
                item = OutlineItem(title, _destination(sheet, height))
                parents = [parent for parent in parents if parent[0] < level]
                (parents[-1][1].children if parents else outline.root).append(item)
                parents.append((level, item))

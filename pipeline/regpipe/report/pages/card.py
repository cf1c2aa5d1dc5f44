"""A group's page, cut down to a card for print."""

from dataclasses import replace

from regpipe.report.content import Card, GroupPage
from regpipe.report.pdf.paper import TEXT_WIDTH
from regpipe.report.plots.plot import Plot
from regpipe.report.words.tables import r_squared, reference_levels

FIT, RESIDUALS, WORDS = 0.29, 0.22, 0.445  # shares of the page's width, as in card.css
HEIGHT, LEVEL_HEIGHT = 21, 3.2  # mm
ON_A_CARD = ("Term", "Estimate", "p")  # and the interval


def fits_a_card(page: GroupPage) -> bool:
    """What leads a page is the answer that the reader came for. A card has room for one in words."""
    return not page.findings and not any(section.tables for section in page.sections if section.leads)


def card(page: GroupPage) -> Card:
    answers = [sentence for section in page.sections if section.leads for sentence in section.sentences]
    # Where a page has no sentences of its own, its remarks say what the plots and figures are.
    sentences = (answers or page.sentences) if page.sentences else [*answers, *page.remarks]
    if coefficients := page.tables.get("coefficients"):
        kept = [each for each in coefficients.columns if each.title in ON_A_CARD or "%" in each.title]
        coefficients = replace(coefficients, columns=kept, note=reference_levels(page.coefficients))
    explained = page.glance["r_squared"] if page.glance["df"] else None
    return Card(
        page,
        page.rows + ("" if explained is None else f"  ·  R² = {r_squared(explained)}"),
        list(filter(None, [*sentences, page.note])),
        [_small(plot, share) for plot, share in zip(page.plots, (FIT, RESIDUALS), strict=False)],
        coefficients,
        WORDS,
        page.tables.get("predictions"),
    )


def _small(plot: Plot, share: float) -> Plot:
    return plot.small(share * TEXT_WIDTH, max(HEIGHT, LEVEL_HEIGHT * len(plot.y.names or ())))

"""A group's page, cut down to a card for print."""

from dataclasses import replace

from regpipe.report.content import Card, GroupPage
from regpipe.report.pdf.paper import TEXT_WIDTH
from regpipe.report.plots.plot import Plot
from regpipe.report.words.tables import r_squared, reference_levels

FIT, RESIDUALS, WORDS = 0.29, 0.22, 0.445  # shares of the page's width, as in card.css
HEIGHT, LEVEL_HEIGHT = 21, 3.2  # mm
MOST_SENTENCES = 2
ON_A_CARD = ("Term", "Estimate", "p")  # and the interval


def card(page: GroupPage) -> Card:
    """What leads a page is the answer that the reader came for, so its words and tables are kept whole."""
    answers = [section for section in page.sections if section.leads]
    sentences = [sentence for section in answers for sentence in section.sentences]
    if not sentences and len(page.sentences) <= MOST_SENTENCES:
        sentences = page.sentences
    tables = [table for section in answers for table in section.tables]
    if predictions := page.tables.get("predictions"):
        tables.append(predictions)
    if coefficients := page.tables.get("coefficients"):
        kept = [each for each in coefficients.columns if each.title in ON_A_CARD or "%" in each.title]
        coefficients = replace(coefficients, columns=kept, note=reference_levels(page.coefficients))
    explained = page.glance["r_squared"] if page.glance["df"] else None
    return Card(
        page,
        page.rows + ("" if explained is None else f"  ·  R² = {r_squared(explained)}"),
        [*sentences, *filter(None, [page.note])],
        [_small(plot, share) for plot, share in zip(page.plots, (FIT, RESIDUALS), strict=False)],
        coefficients,
        WORDS,
        tables,
    )


def _small(plot: Plot, share: float) -> Plot:
    return plot.small(share * TEXT_WIDTH, max(HEIGHT, LEVEL_HEIGHT * len(plot.y.names or ())))

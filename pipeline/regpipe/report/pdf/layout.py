"""Shares out a page: widths to a table's columns, and to plots the height that text and tables leave.

Laying a page out twice would double the cost of a report, so sizes are estimated. They follow report.css,
in rems. A wrong estimate moves a table to the next sheet, and loses nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from regpipe.report.content import Finding, GroupPage, Overview, Report, ReportSection, Table, TableColumn
from regpipe.report.pdf.measure import lines, width
from regpipe.report.pdf.paper import MM_PER_REM, TEXT_REMS
from regpipe.report.plots.plot import Plot

LEADING, PARAGRAPH_GAP, SAFETY, WIDER_GAPS, SECOND_HEADING = 1.32, 0.3, 0.8, 5, 4
TABLE_TYPE, CELL_GAP, LONGEST_TEXT, SHORTEST_TEXT = 0.85, 0.9, 26, 9
PHONE_EMS = 27
SIDE_BY_SIDE = ("fit", "residuals", "summaries")
TALLEST_MAIN, TALLEST_SMALL, TALLEST_LEVEL = 72, 40, 28  # mm


@dataclass(frozen=True)
class Grid:
    widths: list[int]  # per cent
    shrink: int  # the size of its type, in tenths of the usual
    folds: bool  # on a phone, it is too wide for a row to take one line


def grid(table: Table, share: float = 1, spare: float = 0) -> Grid:
    """Figures never wrap or touch: text gives way first, and then the type gets smaller.

    The table takes `share` of the page's width, and leaves `spare` ems for a further column.
    """
    room = share * TEXT_REMS / TABLE_TYPE - spare
    wants, needs = zip(*map(_wants_and_needs, table.columns), strict=True)
    if (slack := room - sum(wants)) >= 0:
        titled = [bool(column.title) or len(wants) == 2 for column in table.columns]
        widths = [want + own * slack / sum(titled) for want, own in zip(wants, titled, strict=True)]
    else:
        given = max(0, room - sum(needs)) / (sum(wants) - sum(needs) or 1)
        widths = [need + given * (want - need) for want, need in zip(wants, needs, strict=True)]
    scale = room / sum(widths)
    percents = [max(1, round(100 * each * scale / (room + spare))) for each in widths]
    percents[percents.index(max(percents))] += round(100 * room / (room + spare)) - sum(percents)
    return Grid(percents, max(5, min(10, int(10 * scale + 0.2))), sum(needs) > PHONE_EMS and len(needs) > 3)


def _wants_and_needs(column: TableColumn) -> tuple[float, float]:
    widest = max(map(width, column.cells), default=0)
    longest_word = max(map(width, column.title.split()), default=0)
    want = min(LONGEST_TEXT, max(widest, width(column.title)))
    need = min(SHORTEST_TEXT, want) if column.text else max(widest, min(SHORTEST_TEXT, longest_word))
    gap = CELL_GAP + 0.8 * (column.text and bool(column.title))
    return max(want, need) + gap, need + gap


def arranged(page: GroupPage, room: float) -> GroupPage:
    """Grows the plots to fill one sheet or, where that cannot hold all, gives the tables a second."""
    if not page.plots:
        return page
    above, tables = _above_tables(page), _tables(page)
    left = room - SAFETY - above - tables
    apart = left < 0 and above < room and tables < room - SECOND_HEADING
    if left < 0:
        left = room - SAFETY - above
    rows = sum(-(-len(plots) // 3) for plots in (page.added_variable_plots, page.diagnostic_plots))
    height = page.plots[0].height
    smallest = min((plot.height for plot in (*page.added_variable_plots, *page.diagnostic_plots)), default=0)
    names = page.plots[0].y.names
    tallest = min(TALLEST_MAIN, TALLEST_LEVEL * len(names)) if names else TALLEST_MAIN
    taller, small_taller = max(0, tallest - height), max(0, TALLEST_SMALL - smallest)
    share = max(0, left) * MM_PER_REM / (taller + rows * small_taller or 1)
    roomy = (
        left - (taller + rows * small_taller) / MM_PER_REM > WIDER_GAPS
        and tables < room - SECOND_HEADING - WIDER_GAPS
    )

    def grown(plots: list[Plot], most: float) -> list[Plot]:
        return [replace(plot, height=plot.height + int(min(1, share) * most)) for plot in plots]

    return replace(
        page,
        plots=grown(page.plots, taller),
        added_variable_plots=grown(page.added_variable_plots, small_taller),
        diagnostic_plots=grown(page.diagnostic_plots, small_taller),
        tables_apart=apart,
        roomy=roomy,
    )


def heading_height(page: GroupPage) -> float:
    """Of a group's name, rows and findings."""
    name = lines(page.name, TEXT_REMS / 1.8) * 1.7 * 1.15
    findings = 1.1 + _findings(page.findings, 0.9) if page.findings else 0
    return 2 + name + _text([page.rows], 0.85, gap=0) + findings


def opening_height(report: Report, overview: Overview, logo: bool) -> float:
    """Of all that shares the sheet with a single fit."""
    title = 2.1 + lines(report.title, (TEXT_REMS - 14.5 * logo) / 2.2) * 2.1 * 1.12
    facts = 0.5 + _text((text for _, text in overview.facts), 0.95, TEXT_REMS - 6, 0)
    verdict = 4.5 + _text([overview.explanation], 0.95, TEXT_REMS - 2.3) + 1.6 * overview.same_input
    findings = sum(_findings(each.findings, 0.95) for each in overview.flagged)
    height = title + facts + verdict + findings + _text(overview.notices, 0.88, TEXT_REMS - 1)
    return height + sum(2.1 + _section(each) for each in overview.sections.values())


def _section(section: ReportSection) -> float:
    across = 1 if any(plot.is_wide for plot in section.plots) else 2
    rows = (section.plots[start : start + across] for start in range(0, len(section.plots), across))
    height = 1.3 * bool(section.title) + _text(section.sentences, 0.95) + sum(map(_table, section.tables))
    return height + sum(max(map(_figure, row)) for row in rows)


def _above_tables(page: GroupPage) -> float:
    height = _text([page.note], 0.88) + _text(page.sentences, 1.05 if len(page.sentences) < 3 else 0.95)
    height += max(map(_figure, page.plots)) + _small(" ".join(page.remarks))
    for plots in (page.added_variable_plots, page.diagnostic_plots):
        height += sum(max(map(_figure, plots[start : start + 3])) for start in range(0, len(plots), 3))
    height += sum(_section(each) for each in page.sections if each.leads)
    return height + 1.3 * bool(page.added_variable_plots)


def _tables(page: GroupPage) -> float:
    beside = max(_table(page.tables[name], 0.31) for name in SIDE_BY_SIDE if name in page.tables)
    below = sum(_table(table) for name, table in page.tables.items() if name not in SIDE_BY_SIDE)
    below += sum(_section(each) for each in page.sections if not each.leads)
    return beside + below + 0.25 + _text(page.by_hand, 0.78, gap=0)


def _table(table: Table, share: float = 1) -> float:
    layout = grid(table, share)
    ems = share * TEXT_REMS / TABLE_TYPE * 10 / layout.shrink
    rooms = [percent / 100 * ems - 0.5 for percent in layout.widths]
    rows = sum(max(map(lines, row, rooms)) for row in (*table.rows, [each.title for each in table.columns]))
    return 2.15 + 1.19 * rows + _small(table.note)


def _figure(plot: Plot) -> float:
    room = plot.width / MM_PER_REM
    titles = _text([plot.title], 0.84, room, 0) + _text([plot.y.title, plot.x.title], 0.76, room - 2, 0.15)
    legend = 1.1 * lines("".join(f"MMMM{name}" for name, _ in plot.legend), room / 0.82 - 4)
    return 1.7 + titles + plot.height / MM_PER_REM + legend + _text([plot.caption], 0.95, room, 0.15)


def _findings(findings: list[Finding], size: float) -> float:
    return _text((f"{each.label}.  {each.message}" for each in findings), size, TEXT_REMS - 2.3)


def _small(text: str) -> float:
    return _text([text], 0.78, gap=0.25)


def _text(
    paragraphs: Iterable[str], size: float, room: float = TEXT_REMS, gap: float = PARAGRAPH_GAP
) -> float:
    return sum(lines(text, room / size) * size * LEADING + gap for text in paragraphs if text)

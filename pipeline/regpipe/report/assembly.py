"""Cuts a report into parts, has workers make them, and joins the results."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path

import polars as pl

from regpipe.config.report import ReportConfig
from regpipe.config.whole import Config
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.formula import Formula
from regpipe.report.content import Link, Report, ReportSection
from regpipe.report.groups import ANCHOR, KEY_SEPARATOR, PAGED, RANK, SPOKEN, ranked
from regpipe.report.model_kind import ModelKind
from regpipe.report.pages import every_row
from regpipe.report.pages.card import card, fits_a_card
from regpipe.report.pages.group import pages
from regpipe.report.pages.group_table import group_tables
from regpipe.report.pages.overview import MOST_PICTURES, overview
from regpipe.report.pages.provenance import provenance
from regpipe.report.parts import ReportPart, frame, make
from regpipe.report.pdf.layout import arranged, heading_height, opening_height
from regpipe.report.pdf.printing import Printed
from regpipe.report.plots.across import across, comparable
from regpipe.report.sections import Subject
from regpipe.report.theme import load_theme
from regpipe.report.words.labels import Labels
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import NOT_FITTED

# Fixed, so that the PDF is the same with any number of workers.
MOST_A_PART, FEWEST_A_PART, TABLE_ROWS_A_PART = 24, 4, 400
BRIEFS_A_PART = 100
MOST_WITHOUT_CARDS = 12  # groups
LISTED_IN_PRINT, LISTED_ON_SCREEN = 200, 2_000
FEWEST_FOR_WORKERS = {"pdf": 17, "html": 200}  # pages that repay starting them


def write_report(
    run: SavedRun, config: Config, into: Path, workers: Workers, progress: Progress, formats: Sequence[str]
) -> list[str]:
    progress.show("Rendering")
    labels = Labels.of(config.labels, run.manifest.data.columns)
    theme = load_theme(config.report, config.folder)
    most_pages = None if config.report.max_groups == "all" else config.report.max_groups
    groups = ranked(run, most_pages, labels.name(next(iter(run.model.group_by), "")))
    report = _report(run, config.title, labels, groups)
    total = int(groups[PAGED].sum())
    printed: list[Printed] = []
    with ExitStack() as stack:
        if all(total < FEWEST_FOR_WORKERS[each] for each in formats):
            workers = _in_this_process(workers, stack)
        html = stack.enter_context((into / "report.html").open("wb")) if "html" in formats else None
        ending, done = b"", 0
        blank = ReportPart(report, theme, tuple(formats))
        parts = _parts(Subject(run, ModelKind.of(run), labels, groups), config.report, blank)
        # While the first pages are gathered, each worker gets a blank part, and loads its libraries.
        blanks = [blank] * workers.count
        for index, made in enumerate(workers.map(make, chain(blanks, _closed(parts, run)))):
            if html and index == 0:  # by now the workers are busy
                opening, ending = frame(report, theme)
                html.write(opening)
            if html:
                html.write(made.html)
            if made.printed:
                printed.append(made.printed)
            progress.show("Rendering page", done := done + made.groups, total)
        if html:
            html.write(ending)
    if printed:
        from regpipe.report.pdf.binding import bind

        alphabet, sheets = printed[0], printed[len(blanks) :]
        bind(sheets, alphabet, report.title, theme.paper, config.report.archival, into / "report.pdf")
    columns = [column.name for column in run.manifest.data.columns]
    unlisted = every_row.unlisted(groups) if config.report.listing else []
    return [*labels.misspellings(columns), *unlisted, *_missing_characters(printed, config.report.archival)]


def _in_this_process(workers: Workers, stack: ExitStack) -> Workers:
    """With a core to spare, the drawing libraries load in a thread while a large group's rows are read."""
    if workers.count == 1:
        return Workers()
    thread = ThreadPoolExecutor(1)
    stack.callback(thread.shutdown, cancel_futures=True)
    return Workers(1, thread)


def _report(run: SavedRun, title: str | None, labels: Labels, groups: pl.DataFrame) -> Report:
    flagged = groups.filter(PAGED).drop_nulls(RANK).select(SPOKEN, ANCHOR)
    return Report(
        title or _default_title(run.model.parsed, labels),
        run.model.formula,
        KEY_SEPARATOR.join(map(labels.title, run.model.group_by)),
        run.manifest.run_id,
        f"{run.manifest.created:%Y-%m-%d %H:%M} UTC",
        f"{run.manifest.config_name}, regpipe {run.manifest.versions.get('regpipe', '')}",
        tuple(Link(*row) for row in flagged.iter_rows()),
    )


def _default_title(formula: Formula, labels: Labels) -> str:
    response, names = labels.name(formula.response), list(map(labels.name, formula.predictor_columns))
    if not names:
        return f"The mean of {response}"
    *others, last = names if len(names) <= 3 else [*names[:2], "others"]
    return f"{response} by {', '.join(others)}{' and ' * bool(others)}{last}"


def _closed(parts: Iterator[ReportPart], run: SavedRun) -> Iterator[ReportPart]:
    last = next(parts)
    for part in parts:
        yield last
        last = part
    yield replace(last, provenance=provenance(run))


def _parts(subject: Subject, settings: ReportConfig, blank: ReportPart) -> Iterator[ReportPart]:
    compact = settings.detail == "compact" and "group.html" not in blank.theme.overrides
    yield from _of_groups(subject, blank, compact and subject.groups.height > MOST_WITHOUT_CARDS)
    if settings.listing:
        stretches = every_row.stretches(subject)
        opening = ReportSection("listing", "Every row", every_row.unlisted(subject.groups))
        yield replace(blank, listing=replace(opening, tables=next(stretches, [])))
        for tables in stretches:
            yield replace(blank, listing=ReportSection("listing", tables=tables))


def _of_groups(subject: Subject, blank: ReportPart, with_cards: bool) -> Iterator[ReportPart]:
    paged, unfitted = subject.groups.filter(PAGED), pl.col("status").is_in(NOT_FITTED)
    full, briefs = (pages(subject, paged.filter(kind)) for kind in (~unfitted, unfitted))
    first, room = list(islice(full, MOST_PICTURES)), blank.theme.paper.room
    if not subject.run.keys:  # one fit: it shares its sheet with the opening
        opening = overview(subject, first, None)
        room -= opening_height(blank.report, opening, bool(blank.theme.logo))
        yield replace(blank, overview=opening, pages=tuple(arranged(each, room) for each in first))
        return
    estimates = comparable(subject)
    listed = subject, blank.report.group_label, estimates[0] if estimates else None
    on_screen = group_tables(*listed, LISTED_ON_SCREEN, None) if "html" in blank.formats else []
    in_print = group_tables(*listed, LISTED_IN_PRINT, TABLE_ROWS_A_PART) if "pdf" in blank.formats else []
    compared = across(subject, estimates, first)
    # A group without a fit takes a few lines, which run on from the table of groups.
    running_on = tuple(islice(briefs, 0 if in_print[1:] else BRIEFS_A_PART))
    yield replace(
        blank,
        overview=overview(subject, first, compared),
        screen_table=next(iter(on_screen), None),
        print_table=next(iter(in_print), None),
        pages=running_on,
    )
    for table in in_print[1:]:
        yield replace(blank, print_table=table)
    while some := tuple(islice(briefs, BRIEFS_A_PART)):
        yield replace(blank, pages=some)
    sheets = (arranged(each, room - heading_height(each)) for each in chain(first, full))
    left = paged.filter(~unfitted).height
    for carded, alike in groupby(sheets, lambda page: with_cards and fits_a_card(page)):
        # Large parts spread their fixed cost; small ones at the end let the workers finish together.
        while some := tuple(
            islice(alike, MOST_A_PART if carded else min(MOST_A_PART, max(FEWEST_A_PART, left // 4)))
        ):
            yield replace(blank, pages=some, cards=tuple(map(card, some)) if carded else ())
            left -= len(some)


def _missing_characters(printed: list[Printed], archival: bool) -> list[str]:
    missing = sorted({character for part in printed for character in part.missing_characters})
    if not missing:
        return []
    listed = " ".join(
        f"{each} (U+{ord(each):04X})" if each.isprintable() else f"U+{ord(each):04X}" for each in missing[:5]
    )
    return [
        f"No font on this machine has {listed}{' and others' * (len(missing) > 5)}, so the PDF shows boxes "
        f"in their place{', and is not valid PDF/A' * archival}. "
        "Install the Noto fonts (Debian: fonts-noto-core, fonts-noto-cjk, "
        "fonts-noto-color-emoji) and render again."
    ]

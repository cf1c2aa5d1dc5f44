"""Cells that can be read in two ways, like 1,250 and 01/02/2026, and what settles them.

Each input is settled on its own evidence. Another input can raise a doubt, but never ends one.
"""

import re
from collections.abc import Callable, Mapping

import polars as pl

from regpipe.load.cells.numbers import numbers
from regpipe.load.cells.spelling_counts import NOTES, SpellingCounts
from regpipe.load.cells.spellings import ELAPSED_UNITS, Family
from regpipe.load.cells.text import cleaned, without_missing
from regpipe.load.source import Source, UnsettledError, quoted

Neighbours = Callable[[Source], set[str]]  # the decimal marks that an input's other columns show
Inputs = Mapping[Source, SpellingCounts]

NOT_A_MEASURE = r"^0\d|^\d\d?\.(?:19|20)\d\d$|\.$"  # 01.2026, 12.2026, 3.
UNIT_NAMES = {
    "h:mm": r"(?i)\bh+(?:rs?)?\]?:m+(?:in)?\b(?!:)|[(\[_ ](?:h|hrs?|hours)[)\]]?(?: |$)",
    "mm:ss": r"(?i)(?<!:)\bm+(?:in)?\]?:s|[(\[_ ](?:min|mins|minutes)[)\]]?(?: |$)|mm_?ss",
}
ELAPSED_NAMES = (
    r"(?i)elapsed|duration|dauer|(?<![a-z])(?:lap|pace|split|(?:run|cycle|retention)[ _]?time)(?![a-z])"
)


def settle(name: str, family: Family, inputs: Inputs, neighbours: Neighbours) -> dict[Source, str]:
    """A column's spelling in each input."""
    open_in = {source: counts.best(family) for source, counts in inputs.items()}
    proven = {best[0]: source for source, best in open_in.items() if len(best) == 1}
    settled = {}
    for source, best in open_in.items():
        left, counts = best, inputs[source]
        if len(best) > 1 and family in counts.doubts:
            shown = (
                _likely_marks(source, counts, neighbours(source), "," in proven) if family == "number" else ()
            )
            if len(left := [each for each in best if each in shown]) != 1:
                line, cell = counts.doubts[family]
                others = (
                    f"\n{other.name} has {NOTES.get(spelling, 'decimal point')}, but files may differ. To "
                    f"give a setting to some files only, write {as_entry(source)}."
                    for spelling, other in proven.items()
                    if "%" not in spelling
                )
                problem = _ambiguity(name, cell, family, best) + next(others, "")
                raise UnsettledError(f"{source.place(line)}: {problem}")
        settled[source] = left[0]
    return settled


def as_entry(source: Source, setting: str = "...") -> str:
    return f"path = [{{ path = {quoted(source.name)}, {setting} }}, ...]"


def _likely_marks(
    source: Source, counts: SpellingCounts, shown: set[str], elsewhere_commas: bool
) -> set[str]:
    # Between commas, a neighbour's "1,2" may be a list; between semicolons, its 1.2 may be a version.
    unusual = {",": ",", ";": "."}.get(source.separator or "")
    if unusual and shown == {unusual} and counts.perhaps_grouped[unusual]:
        return set()
    # 1.250 and $1,250 are what they seem, unless something speaks of decimal commas.
    seems_plain = not counts.perhaps_grouped["."] and not counts.has_hundreds
    may_have_commas = source.separator == ";" or (elsewhere_commas and source.separator != ",")
    if not shown and not may_have_commas and (seems_plain or {"$", "£"} & set(counts.marks["number"])):
        return {"."}
    return shown


def decimal_marks(sample: pl.DataFrame, source: Source) -> set[str]:
    """The decimal marks of those columns of text that are all measures under just one mark."""
    marks = set()
    for cells in sample.select(pl.col(pl.String)):
        text = without_missing(cleaned(cells.alias("")), source.settings.missing, any_case=True).drop_nulls()
        readers = [mark for mark in ".," if not numbers(text, mark)["value"].has_nulls()]
        if len(readers) == 1 and not text.str.contains(NOT_A_MEASURE).any():
            marks.add(readers[0])
    return marks


def listed_choices(source: Source, cells: pl.Series, neighbours: Neighbours) -> str | None:
    """A cell like "1,3", if the column's first cells are more like lists of boxes ticked than decimals."""
    texts = set(cleaned(cells).drop_nulls())
    lists = {text: re.fullmatch(r"([1-9]\d?), ?([1-9]\d?)", text) for text in sorted(texts) if "," in text}
    pairs = [found.groups() for found in lists.values() if found and found[1] != found[2]]
    if not pairs or len(pairs) < len(lists) or source.settings.decimal:
        return None
    are_choices = len({last for _, last in pairs}) > 1 and all(texts >= set(pair) for pair in pairs)
    return next(iter(lists)) if are_choices or neighbours(source) == {"."} else None


def elapsed_units(
    name: str, inputs: Inputs, heads: Callable[[Source], pl.Series], is_sure: bool
) -> dict[Source, str]:
    """If the cells are elapsed times and not a clock's, what 01:30 means in each input."""
    units: dict[Source, str | None] = {}
    forms = {form for counts in inputs.values() for form in counts.time_forms}
    counts_from_zero = "first hour" in forms and "afternoon" not in forms  # as a stopwatch does
    for source, counts in inputs.items():
        if (given := source.settings.times) in ("clock", "overnight"):
            return {}
        words = " ".join([name, *heads(source).head(2).drop_nulls()])  # with a row of units
        named = [unit for unit, pattern in UNIT_NAMES.items() if re.search(pattern, words)]
        named = named or ["mm:ss"] * ("split seconds" in counts.time_forms)
        units[source] = given or (named[0] if len(named) == 1 else None)
        is_named = (
            "two parts" in counts.time_forms
            and not named
            and (counts_from_zero or re.search(ELAPSED_NAMES, name))
        )
        is_sure |= bool(given or units[source] == "mm:ss" or "no clock" in counts.time_forms or is_named)
    for source, unit in units.items():
        if is_sure and not unit and "two parts" in inputs[source].time_forms:
            line, cell = inputs[source].time_forms["two parts"]
            raise UnsettledError(
                f"{source.place(line)}: in {name}, {quoted(cell)} could be hours and minutes, or minutes and "
                'seconds. Under [data], set times = "h:mm" or times = "mm:ss"; for a time of day, "clock".'
            )
    return {source: unit or ELAPSED_UNITS[0] for source, unit in units.items()} if is_sure else {}


def _ambiguity(name: str, cell: str, family: Family, best: list[str]) -> str:
    if family == "number":
        point, comma = (numbers(pl.Series([cell]), mark)["value"][0] for mark in ".,")
        return (
            f"in {name}, {quoted(cell)} could be {point:g} or {comma:g}, and nothing else settles it. Under "
            f'[data], set decimal = "." if it is {point:g}, or decimal = "," if it is {comma:g}.'
        )
    day = cell.split()[0].rstrip(",")
    joint = next((c for c in day if c in "/.-"), "/")
    year = "%Y" if len(day.rpartition(joint)[2]) >= 4 else "%y"
    clock = ["", " %H:%M", " %H:%M:%S"][min(2, cell.count(":"))]
    if cell.lower().endswith("m"):
        clock = clock.replace("%H", "%I") + " %p"
    orders = {"day": ("%d", "%m", year), "month": ("%m", "%d", year), "year": (year, "%m", "%d")}
    options = " or ".join(
        f'date_format = "{joint.join(orders[each])}{clock}" ({each} first)' for each in best
    )
    return f"in {name}, {quoted(cell)} can be read as more than one date. Under [data], set {options}."

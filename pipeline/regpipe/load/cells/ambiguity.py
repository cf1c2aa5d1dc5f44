"""Cells that two spellings read differently, like 1,250 and 01/02/2026, and what settles them."""

from collections.abc import Callable, Mapping

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.load.cells import spellings
from regpipe.load.cells.spelling_counts import Evidence
from regpipe.load.cells.spellings import Family, without_missing
from regpipe.load.source import Source, UnsettledError, quoted


def settle(
    name: str,
    family: Family,
    inputs: Mapping[Source, Evidence],
    data: DataConfig,
    neighbours: Callable[[Source], set[str]],
) -> dict[Source, str]:
    """A column's spelling in each input: by its own cells, its neighbours there, or the other inputs."""
    open_in = {source: evidence.best(family, data) for source, evidence in inputs.items()}
    proven = {best[0] for best in open_in.values() if len(best) == 1}
    settled = {}
    for source, best in open_in.items():
        left, evidence = best, inputs[source]
        if len(best) > 1 and family in evidence.doubts:
            shown = (
                _likely_marks(source, evidence, neighbours(source) or proven)
                if family == "number"
                else proven
            )
            if len(left := [each for each in best if each in shown]) != 1:
                line, cell = evidence.doubts[family]
                raise UnsettledError(f"{source.place(line)}: {_ambiguity(name, cell, family, best)}")
        settled[source] = left[0]
    return settled


def _likely_marks(source: Source, evidence: Evidence, shown: set[str]) -> set[str]:
    # Between commas, a neighbour's "1,2" may be a list; between semicolons, its 1.2 may be a version.
    unusual = {",": ",", ";": "."}.get(source.separator or "")
    if unusual and shown == {unusual} and evidence.perhaps_grouped[unusual]:
        return set()
    # 1.250 and $1,250 are what they seem, unless something speaks of decimal commas.
    seems_plain = not evidence.perhaps_grouped["."] and not evidence.has_hundreds
    if not shown and source.separator != ";" and (seems_plain or {"$", "£"} & set(evidence.marks["number"])):
        return {"."}
    return shown


def decimal_marks(sample: pl.DataFrame, data: DataConfig) -> set[str]:
    """The decimal marks of those columns of text that are all numbers under just one mark."""
    marks = set()
    for cells in sample.select(pl.col(pl.String)):
        text = without_missing(spellings.cleaned(cells.alias("")), data, any_case=True).drop_nulls()
        readers = [mark for mark in ".," if not spellings.numbers(text, mark)["value"].has_nulls()]
        if len(readers) == 1:
            marks.add(readers[0])
    return marks


def _ambiguity(name: str, cell: str, family: Family, best: list[str]) -> str:
    if family == "number":
        point, comma = (spellings.numbers(pl.Series([cell]), mark)["value"][0] for mark in ".,")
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

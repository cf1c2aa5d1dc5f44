"""Files that are read as one table must agree on each column's unit, and on how they spell a key."""

import json
import re
from collections.abc import Collection
from itertools import pairwise

import polars as pl

from regpipe.config.data import SourceConfig
from regpipe.load.cells.ambiguity import as_entry
from regpipe.load.cells.column import PER, InputColumn
from regpipe.load.sheet.headers import fold
from regpipe.load.source import Source, UnsettledError, quoted
from regpipe.model.keys import plain_value

DATE_FORMS = (r"^\d{4}-\d\d-\d\d", r"^\d\d?/\d\d?/\d{4}", r"^\d\d?\.\d\d?\.\d{4}")
PLAIN = "plain numbers"
UNIT_HEADERS = ("unit", "units", "uom", "einheit", "unité", "unidad")
# Not bare capitals, which name the units of a plant.
UNIT = (
    r"(?:[kMGmcµμun]?(?:g|m|m3|Wh|Pa|mol)|[kMGmµμu][WJLl]|lbs?|oz|ft|gal|therms?|psi|bar|pp[mb]|%|°[CF])"
    r"(?:/\w+)?"
)


def check_units(column: InputColumn) -> None:
    """By a row of units, or a sign in the cells. An input that was given a `scale` is taken at its word."""
    marks = {source: mark for source, mark in column.marks.items() if column.scale(source.settings) is None}
    is_per = any(mark in PER for mark in marks.values())
    signs = {source: mark or PLAIN for source, mark in marks.items() if mark or is_per}
    units = {
        source: re.sub(r"[\s()\[\]]", "", source.units.get(column.own, "")).strip("-") for source in marks
    }
    for said in (signs, units):
        for (one, first), (other, second) in pairwise(each for each in said.items() if each[1]):
            if first != second:
                raise _units_differ(column, one, first, other, second)


def check_unit_column(
    response: InputColumn, sources: list[Source], used: Collection[str], labels: list[str]
) -> None:
    """A column named `unit` that says g throughout one file, and kg for the same groups in the next."""
    said = [
        (source, cells[0].strip())
        for source in sources
        for name in source.head.columns
        if fold(name) in UNIT_HEADERS and name not in used and not source.settings.scale
        if (cells := source.head[name]).n_unique() == 1 and re.fullmatch(UNIT, str(cells[0]).strip())
    ]
    for (one, first), (other, second) in pairwise(said):
        held = [name for name in labels if name in one.head and name in other.head]
        share_groups = all(set(one.head[name]) & set(other.head[name]) for name in held)
        if share_groups and fold(first) != fold(second):
            raise _units_differ(response, one, first, other, second)


def _units_differ(column: InputColumn, one: Source, first: str, other: Source, second: str) -> UnsettledError:
    factor = {("%", PLAIN): 100, (PLAIN, "%"): 0.01}.get((first, second), "...")
    scale = f"scale = {{ {json.dumps(column.own, ensure_ascii=False)} = {factor} }}"
    return UnsettledError(
        f"{column.name} is in {first} in {one.name}, and in {second} in {other.name}.\nUnder [data], give "
        f"one of them the factor that converts it: {as_entry(other, scale)}."
    )


def check_labels(column: InputColumn, sources: list[Source], config: SourceConfig) -> None:
    labels = column.contents.labels
    if config.keys == "as-typed":
        return
    if (rounded := labels.filter(pl.col("text").str.contains(r"^\d[.,]\d+E\+\d\d$"))).height:
        text, name = rounded.row(0)
        raise UnsettledError(
            f"In {name}, {quoted(text)} in {column.name} looks like an ID that a spreadsheet has rounded, "
            'so different ones may have become one.\nExport the column as text, or set keys = "as-typed" '
            "under [data]."
        )
    if len(sources) == 1 and config.keys != "by-value":
        return
    forms = (labels.filter(pl.col("text").str.contains(form)).head(1) for form in DATE_FORMS)
    for (text, name), (other_text, other) in pairwise(pl.concat(forms).rows()):
        if name != other:
            raise UnsettledError(
                f"{column.name} holds dates like {quoted(text)} in {name} and like {quoted(other_text)} in "
                f"{other}, and keys are taken as typed.\nTo match them by value, add {quoted(column.name)} "
                f"= '{quoted(column.name)}' under [columns]. Or set keys = \"as-typed\" under [data]."
            )
    value, first = plain_value(labels["text"]).alias("value"), pl.col("text").first().over("value")
    twins = labels.with_columns(value).filter(value.is_duplicated())
    twins = twins.with_columns(first=first, first_input=pl.col("input").first().over("value"))
    if config.keys == "by-value":
        column.twins = dict(twins.select("text", "first").iter_rows())
    elif (apart := twins.filter(pl.col("input") != pl.col("first_input"))).height:
        text, name, _, other_text, other = apart.row(0)
        raise UnsettledError(
            f"{column.name} is {quoted(other_text)} in {other} and {quoted(text)} in {name}.\nUnder [data], "
            'set keys = "by-value" if those are the same, or keys = "as-typed" if they are not.'
        )


def check_filled(column: InputColumn, source: Source) -> None:
    """As under merged cells, where a group is named only on its first row."""
    cells = source.head.get_column(column.own, default=pl.Series()).slice(len(source.units) > 0)
    is_sparse = 2 * cells.null_count() >= len(cells) > 3 and cells[0] is not None
    if is_sparse and cells.drop_nulls().n_unique() > 1 and (cells.is_null() | cells.shift().is_null()).all():
        raise UnsettledError(
            f"In {source.name}, {column.name} is given on one row and empty on those below it.\nUnder "
            '[data], set keys = "fill-down" if it holds for them too, or keys = "as-typed" if they are a '
            "group of their own."
        )

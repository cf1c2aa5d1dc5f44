"""A column that the config names: it decides once, from its census, what its cells are, and converts them."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.load.cells.ambiguity import settle
from regpipe.load.cells.contents import Census, Use
from regpipe.load.cells.dtypes import FAMILIES, common_dtype, conformed, family_of, kind_of, label_dtype
from regpipe.load.cells.quick_cast import Plain, read_plain
from regpipe.load.cells.spellings import (
    MOMENT,
    ZONED,
    Family,
    as_text,
    cleaned,
    parse,
    rivals,
    without_missing,
)
from regpipe.load.sheet.headers import fold
from regpipe.load.source import Source, quoted
from regpipe.schema.account import Kind

PER = ("%", "‰")
NOUNS: dict[Family, str] = {"number": "a number", "date": "a date", "boolean": "true or false"}


class Column:
    def __init__(self, name: str, role: Use, data: DataConfig, like: Kind | None = None) -> None:
        """`like` is the column's kind, where that is settled already."""
        self.name, self.role, self.data, self._like = name, role, data, like
        self.is_label = role in ("key", "cluster")
        self.census = Census(name, role, data, self.is_label or like == "text")
        self.family: Family = "text"
        self.dtype: pl.DataType = pl.String()
        self.spellings: dict[Source, str] = {}
        self._mark = ""

    @property
    def kind(self) -> Kind:
        return kind_of(self.dtype)

    def decide(self, neighbours: Callable[[Source], set[str]]) -> None:
        """`neighbours` gives the decimal marks that an input's other columns show."""
        if self.is_label:
            self.dtype = common_dtype(map(label_dtype, self.census.native))
            self.family = family_of(self.dtype)
            return
        self.family = FAMILIES[self._like] if self._like else self.census.family()
        if self.family != "text":
            self._mark = self._commonest_mark()
            self.dtype = self._choose_dtype()
            self.spellings = settle(self.name, self.family, self.census.evidence, self.data, neighbours)

    def insist_on_numbers(self) -> None:
        """For a column of text that is compared with a number: each cell that is not one is then bad."""
        self.family, self.dtype = "number", pl.Float64()

    def _commonest_mark(self) -> str:
        """A currency counts even if most cells go without it."""
        marks: Counter[str] = Counter()
        for each in self.census.evidence.values():
            marks += each.marks.get(self.family, Counter())
        for dtype in self.census.dtypes(self.family):
            marks[ZONED if getattr(dtype, "time_zone", None) else ""] += self.census.native[dtype]
        return max(marks, key=lambda mark: (mark not in ("", ZONED, *PER), marks[mark]), default="")

    def _choose_dtype(self) -> pl.DataType:
        native, evidence = self.census.dtypes(self.family), self.census.evidence.values()
        if self.family == "number":
            is_uniform = len(native) == 1 and not evidence
            return native[0] if is_uniform and native[0] not in (pl.Decimal, pl.Duration) else pl.Float64()
        if self.family == "date":
            has_clock = any(each.has_clock for each in evidence) or any(each != pl.Date for each in native)
            timed = has_clock or self._like == "datetime"
            return pl.Datetime("us", "UTC" if self._mark else None) if timed else pl.Date()
        return pl.Float64() if self.role == "number" and not self._like else pl.Boolean()

    @property
    def how(self) -> str | None:
        """What was not obvious about the reading."""
        notes = []
        for source, spelling in self.spellings.items():
            notes += self.census.evidence[source].notes(self.family, spelling, self.data)
        if self.family == "number" and self._mark:
            notes.append(f"{self._mark} sign dropped" + (", so 12% is 12" if self._mark == "%" else ""))
        if pl.Duration in self.census.dtypes(self.family) and not self.is_label:
            notes.append("durations in days")
        if self.family == "boolean" and self.dtype == pl.Float64:
            notes.append("true as 1, false as 0")
        return ", ".join(dict.fromkeys(notes)) or None

    def convert(
        self, source: Source, cells: pl.Series, plain: Plain | None = None
    ) -> tuple[pl.Series, pl.Series | None]:
        """The typed cells, and which of them, if any, could not be read and are null for that."""
        if self.is_label or self.family == "text":
            return self._label(cells), None
        if cells.dtype != pl.String and family_of(cells.dtype) == self.family:
            return self._finish(_native_values(cells)), None
        cells = as_text(cells)
        spelling = self.spellings.get(source) or rivals(self.family, self.data)[0]
        plain = plain or read_plain(cells, self.data)
        if plain and spelling in plain.readers and plain.mark == self._mark:
            return self._finish(plain.values), None
        distinct = cells.unique()
        text = without_missing(cleaned(distinct), self.data, any_case=True)
        values, marks = parse(text, self.family, spelling)
        agrees = marks == self._mark
        if self.family == "number":
            agrees |= (marks == "") & ((values == 0) if self._mark in PER else True)
        values = values.set(~agrees.fill_null(False), None)
        bad = distinct.filter(values.is_null() & text.is_not_null())
        typed = cells.replace_strict(distinct, values, return_dtype=values.dtype)
        return self._finish(typed), cells.is_in(bad.implode()).fill_null(False) if len(bad) else None

    def _label(self, cells: pl.Series) -> pl.Series:
        labels = conformed(cells, self.dtype)
        if labels.dtype != pl.String:
            return labels.fill_nan(None) if labels.dtype.is_float() else labels
        if self.role == "key" and self.census.is_clean:
            return labels
        distinct = labels.unique()
        text = cleaned(distinct)
        if self.role != "key":
            text = without_missing(text, self.data, any_case=False)
        return (
            labels if text.equals(distinct) else labels.replace_strict(distinct, text, return_dtype=pl.String)
        )

    def _finish(self, values: pl.Series) -> pl.Series:
        if self.family == "number":
            if values.dtype.is_float() and math.isnan(values.sum()):
                values = values.fill_nan(None)
            if self.data.missing:
                codes = pl.Series(self.data.missing).str.replace(",", ".").cast(pl.Float64, strict=False)
                if values.dtype == pl.Float32:
                    codes = codes.cast(pl.Float32).cast(pl.Float64)
                values = values.set(values.cast(pl.Float64).is_in(codes.drop_nulls().implode()), None)
        return values.cast(self.dtype)

    @property
    def complaint(self) -> str:
        """What stands before a cell that could not be read."""
        if self._mark == ZONED:
            return f"{self.name} is not a time with a zone, like the others"
        return f"{self.name} is not {NOUNS[self.family]}" + (f" in {self._mark}" if self._mark else "")

    def refusal(self, cell: str) -> str:
        """The message for a cell that could not be read."""
        advice = [f"if it means no value, set missing = [{json.dumps(cell[:60], ensure_ascii=False)}]"]
        if self.family == "date":
            advice.append('if the dates have another form, give it, as in date_format = "%d/%m/%Y"')
        elif self.family == "number" and (found := re.fullmatch(r"-?\d+([.,])\d+", cell)) and not self._mark:
            advice.append(f'if that is the decimal mark throughout, set decimal = "{found[1]}"')
        if not self._like:
            advice.append('to leave out such rows, set bad_values = "exclude"')
        text = f"Correct the cell. Or, under [data]: {'; '.join(advice)}."
        if fold(cell) == fold(self.name):
            text = "This row repeats the header. Remove it."
        elif self.role == "predictor" and not self._like:
            text += f" If the column holds categories, write factor({self.name})."
        return f"{self.complaint}: {quoted(cell)}.\n{text}"


def _native_values(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6
    if cells.dtype == pl.Time:
        return (cells.cast(pl.Int64) // 1_000).cast(MOMENT)
    return cells.cast(pl.Float64) if cells.dtype == pl.Decimal else cells

"""A column that the config names: it decides once what its cells are, and converts them."""

import json
import math
import re
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from regpipe.config.data import Reading
from regpipe.load.cells.ambiguity import Neighbours, elapsed_units, listed_choices, settle
from regpipe.load.cells.contents import Contents, Use
from regpipe.load.cells.dates import CLOCK_ONLY, MOMENT, ZONED
from regpipe.load.cells.dtypes import FAMILIES, common_dtype, conformed, family_of, kind_of, label_dtype
from regpipe.load.cells.numbers import LIMIT
from regpipe.load.cells.quick_cast import QuickCast, quick_cast
from regpipe.load.cells.spellings import ELAPSED_UNITS, Family, parse, rivals
from regpipe.load.cells.text import as_text, cleaned, respelled, without_missing
from regpipe.load.sheet.headers import fold
from regpipe.load.source import Source, UnsettledError, quoted
from regpipe.schema.account import Kind

PER = ("%", "‰")
NOUNS: dict[Family, str] = {"number": "a number", "date": "a date", "boolean": "true or false"}
SHARE_OF_LIMIT = {"half": 0.5, "limit": 1.0, "zero": 0.0}


class Converted(NamedTuple):
    values: pl.Series
    bad: pl.Series | None = None  # which cells, if any, could not be read and are null for that
    censored: pl.Series | None = None  # which, if any, were like "<0.05"


class InputColumn:
    def __init__(
        self, name: str, own: str, role: Use, like: Kind | None = None, is_link: bool = False
    ) -> None:
        """`name` is the config's, `own` the input's. `like` is the column's kind, where that is settled."""
        self.name, self.own, self.role, self._like = name, own, role, like
        self.is_label = role in ("key", "cluster")
        self.contents = Contents(name, role, self.is_label or like == "text", is_link)
        self.family: Family = "text"
        self.dtype: pl.DataType = pl.String()
        self.spellings: dict[Source, str] = {}
        self.marks: dict[Source, str] = {}
        self.twins: dict[str, str] = {}  # labels that are to take another input's spelling
        self._compact: str | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.dtype)

    @property
    def is_clock(self) -> bool:
        return CLOCK_ONLY in self.marks.values()

    def decide(self, neighbours: Neighbours) -> None:
        contents = self.contents
        if self.is_label:
            self.dtype = common_dtype(map(label_dtype, contents.native))
            self.family = family_of(self.dtype)
            return
        self.family = FAMILIES[self._like] if self._like else contents.family()
        if units := self._elapsed_units():
            self.family, self.spellings = "number", units
        elif contents.compact_form and self.family == ("date" if self._like else "number"):
            self.family, self._compact = "date", contents.compact_form
        elif self.family != "text":
            self.spellings = settle(self.name, self.family, contents.counts, neighbours)
            self._check_for_lists(neighbours)
        if self.family != "text":
            self.marks = self._commonest_marks()
            self.dtype = self._choose_dtype()

    def _head(self, source: Source) -> pl.Series:
        return as_text(source.head.get_column(self.own, default=pl.Series(dtype=pl.String)).alias(""))

    def _elapsed_units(self) -> dict[Source, str]:
        counts = self.contents.counts
        times, filled = (
            sum(each.times for each in counts.values()),
            sum(each.filled for each in counts.values()),
        )
        if self.role == "factor" or self._like not in (None, "number") or 2 * times <= filled:
            return {}
        is_sure = self._like == "number" or pl.Duration in self.contents.dtypes("number")
        return elapsed_units(self.name, counts, self._head, is_sure)

    def _check_for_lists(self, neighbours: Neighbours) -> None:
        for source, spelling in list(self.spellings.items()):
            may_be_text = spelling == "," and self.role in ("predictor", "factor") and not self._like
            if may_be_text and (cell := listed_choices(source, self._head(source), neighbours)):
                if self.role == "predictor":
                    raise UnsettledError(
                        f"In {source.name}, {quoted(cell)} in {self.name} could be a number or a list of "
                        f'choices. For numbers, set decimal = "," for this file; for choices, write '
                        f"factor({self.name})."
                    )
                self.family, self.spellings = "text", {}

    def _commonest_marks(self) -> dict[Source, str]:
        """A number's is each input's own, and a currency counts even if most cells go without it."""
        seen = {source: Counter(each.marks.get(self.family)) for source, each in self.contents.counts.items()}
        for source, dtypes in self.contents.native_in.items():
            for dtype in dtypes & set(self.contents.dtypes(self.family)):
                seen.setdefault(source, Counter())[_native_mark(dtype)] += self.contents.native[dtype]
        if self.family == "date":
            seen = dict.fromkeys(seen, sum(seen.values(), Counter[str]()))
        plain = ("", ZONED, CLOCK_ONLY, *PER)
        return {
            source: max(+marks, key=lambda mark: (mark not in plain, marks[mark]))
            for source, marks in seen.items()
            if +marks
        }

    def _choose_dtype(self) -> pl.DataType:
        native, counts = self.contents.dtypes(self.family), self.contents.counts.values()
        if self.family == "number":
            is_scaled = any(scale is not None for scale in self.scales)
            is_uniform = len(native) == 1 and not counts and not is_scaled
            return native[0] if is_uniform and native[0] not in (pl.Decimal, pl.Duration) else pl.Float64()
        if self.family == "date":
            has_clock = any(each.has_clock for each in counts) or any(each != pl.Date for each in native)
            timed = has_clock or self._like == "datetime"
            return pl.Datetime("us", "UTC" if ZONED in self.marks.values() else None) if timed else pl.Date()
        return pl.Float64() if self.role == "number" and not self._like else pl.Boolean()

    def scale(self, settings: Reading) -> float | None:
        return next((by for name, by in settings.scale.items() if fold(name) == fold(self.own)), None)

    @property
    def scales(self) -> list[float | None]:
        return [self.scale(source.settings) for source in self.marks]

    @property
    def how(self) -> str | None:
        """What was not obvious about the reading."""
        notes = [f"dates as {self._compact}"] if self._compact else []
        for source, spelling in self.spellings.items():
            counts = self.contents.counts[source]
            if spelling in ELAPSED_UNITS:
                notes += [f"times as {spelling}"] * ("two parts" in counts.time_forms) + ["durations in days"]
            else:
                notes += counts.notes(self.family, spelling)
        for source, mark in self.marks.items():
            if self.family == "number" and mark:
                notes.append(f"{mark} sign dropped" + (", so 12% is 12" if mark == "%" else ""))
            if self.family == "number" and (scale := self.scale(source.settings)) is not None:
                notes.append(f"scaled by {scale:g}")
        if pl.Duration in self.contents.dtypes(self.family) and not self.is_label:
            notes.append("durations in days")
        if self.family == "boolean" and self.dtype == pl.Float64:
            notes.append("true as 1, false as 0")
        return ", ".join(dict.fromkeys(notes)) or None

    def convert(self, source: Source, cells: pl.Series, cast: QuickCast | None = None) -> Converted:
        settings, mark = source.settings, self.marks.get(source, "")
        if cells.is_empty():
            return Converted(pl.Series(dtype=self.dtype))
        if self.is_label or self.family == "text":
            return Converted(self._label(cells, settings))
        is_marked_alike = _native_mark(cells.dtype) == mark or (self.family == "number" and mark not in PER)
        if cells.dtype != pl.String and family_of(cells.dtype) == self.family and is_marked_alike:
            return Converted(self._finish(_native_values(cells), settings))
        cells = as_text(cells)
        spelling = self._compact or self.spellings.get(source) or rivals(self.family, settings)[0]
        cast = cast or quick_cast(cells, settings)
        if cast and spelling in cast.readers and cast.mark == mark:
            return Converted(self._finish(cast.values, settings))
        distinct = cells.unique()
        text = without_missing(cleaned(distinct), settings.missing, any_case=True)
        values, marks = parse(text, self.family, spelling, settings)
        agrees = marks == mark
        if self.family == "number":
            agrees |= (marks == "") & ((values == 0) if mark in PER else True)
        values = values.set(~agrees.fill_null(False), None)
        is_bad, is_censored = (
            values.is_null() & text.is_not_null(),
            text.str.contains(LIMIT) & values.is_not_null(),
        )
        values = self._finish(values, settings)
        if settings.censored == "exclude":
            values = values.set(is_censored, None)
        elif settings.censored and is_censored.any():
            is_below = text.str.contains("^[<≤]").fill_null(False)
            values = (values * SHARE_OF_LIMIT[settings.censored]).zip_with(is_below, values)
        flags = (
            cells.is_in(distinct.filter(each).implode()).fill_null(False) if each.any() else None
            for each in (is_bad, is_censored)
        )
        return Converted(
            cells.replace_strict(distinct, values, return_dtype=values.dtype).cast(values.dtype), *flags
        )

    def _label(self, cells: pl.Series, settings: Reading) -> pl.Series:
        labels = conformed(cells, self.dtype)
        if labels.dtype != pl.String:
            return labels.fill_nan(None) if labels.dtype.is_float() else labels
        if self.role == "key" and self.contents.is_clean and not self.twins:
            return labels

        def spell(text: pl.Series) -> pl.Series:
            text = cleaned(text).replace(self.twins) if self.twins else cleaned(text)
            return text if self.role == "key" else without_missing(text, settings.missing, any_case=False)

        return respelled(labels, spell)

    def _finish(self, values: pl.Series, settings: Reading) -> pl.Series:
        if self.family == "number":
            if values.dtype.is_float() and math.isnan(values.sum()):
                values = values.fill_nan(None)
            if settings.missing:
                codes = pl.Series(settings.missing).str.replace(",", ".").cast(pl.Float64, strict=False)
                if values.dtype == pl.Float32:
                    codes = codes.cast(pl.Float32).cast(pl.Float64)
                values = values.set(values.cast(pl.Float64).is_in(codes.drop_nulls().implode()), None)
            if (scale := self.scale(settings)) is not None:
                values = values.cast(pl.Float64) * scale
        elif settings.times == "overnight" and self.is_clock:
            values = (values + timedelta(days=1)).zip_with(values < datetime(1970, 1, 1, 12), values)
        return values.cast(self.dtype)

    def complaint(self, source: Source) -> str:
        """What stands before a cell that could not be read."""
        mark = self.marks.get(source)
        nouns = {ZONED: "a time with a zone, like the others", CLOCK_ONLY: "a time of day, like the others"}
        noun = "an elapsed time" if self.spellings.get(source) in ELAPSED_UNITS else NOUNS[self.family]
        return f"{self.name} is not {nouns.get(mark or '') or noun + (f' in {mark}' if mark else '')}"

    def refusal(self, source: Source, cell: str) -> str:
        """The message for a cell that could not be read."""
        advice = [f"if it means no value, set missing = [{json.dumps(cell[:60], ensure_ascii=False)}]"]
        if self.family == "date" and (zone := re.search(r"\d:\d\d.* (?![AP]M)([A-Z]{3,5})$", cell)):
            advice = [f'give the offset of its zone, as in zones = {{ {zone[1]} = "-06:00" }}']
            if (form := source.settings.date_format) and "%Z" not in form:
                advice = [f'end the format with the zone, as in date_format = "{form} %Z"']
        elif self.family == "date":
            advice.append('if the dates have another form, give it, as in date_format = "%d/%m/%Y"')
        elif re.match(LIMIT + r"[\d.]", cell):
            advice = [
                'say what a value beyond a limit counts as: censored = "half", "limit", "zero" or "exclude"'
            ]
        elif (found := re.fullmatch(r"-?\d+([.,])\d+", cell)) and not self.marks.get(source):
            advice.append(f'if that is the decimal mark throughout, set decimal = "{found[1]}"')
        if not self._like:
            advice.append('to leave out such rows, set bad_values = "exclude"')
        text = f"Correct the cell. Or, under [data]: {'; '.join(advice)}."
        if fold(cell) == fold(self.name):
            text = 'This row repeats the header. Remove it, or set bad_values = "exclude" under [data].'
        elif self.role == "predictor" and not self._like:
            text += f" If the column holds categories, write factor({self.name})."
        return f"{self.complaint(source)}: {quoted(cell)}.\n{text}"


def _native_mark(dtype: pl.DataType) -> str:
    return ZONED if getattr(dtype, "time_zone", None) else CLOCK_ONLY if dtype == pl.Time else ""


def _native_values(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6
    if cells.dtype == pl.Time:
        return (cells.cast(pl.Int64) // 1_000).cast(MOMENT)
    return cells.cast(pl.Float64) if cells.dtype == pl.Decimal else cells

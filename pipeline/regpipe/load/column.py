"""A column that the config names: it sees all its cells, decides once what they are, and converts them."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Literal

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import DataError
from regpipe.load import spellings
from regpipe.load.dtypes import common_dtype, conformed, kind_of, label_dtype
from regpipe.load.evidence import Evidence
from regpipe.load.headers import fold
from regpipe.load.levels import Levels, twins
from regpipe.load.plain import Plain, read_plain
from regpipe.load.source import Source, UnsettledError, quoted
from regpipe.load.spellings import (
    MOMENT,
    ZONED,
    Family,
    as_text,
    cleaned,
    is_compact,
    parse,
    rivals,
    without_missing,
)
from regpipe.records import Kind
from regpipe.roles import Role

MEASURES = 12  # more distinct cells like "3750 g" than this are measurements, not a factor's levels
NEAR_NUMBER = r"^[<>≤≥~≈]? ?[-+−]?\d[\d.,]* ?[^\d]{0,8}[23]?$"
NEAR_DATE = (
    r"(?i)\d:\d\d|^\d\d?[-./ ]+\pL{3,}[-./ ]+\d{2,4}$"
    r"|^(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[-/ ]\d\d$"
)
PER = ("%", "‰")
FAMILIES: dict[Kind, Family] = {
    "number": "number",
    "date": "date",
    "datetime": "date",
    "boolean": "boolean",
    "text": "text",
}
NOUNS: dict[Family, str] = {"number": "a number", "date": "a date", "boolean": "true or false"}
NOTES = {",": "decimal comma", "day": "day before month", "month": "month before day", "year": "year first"}


class Column:
    """The role "condition" is a predictor's, for a column in `where`: nothing is asked of its text."""

    def __init__(
        self, name: str, role: Role | Literal["condition"], data: DataConfig, like: Kind | None = None
    ) -> None:
        self.name, self.role, self.data = name, role, data
        self.family: Family = FAMILIES[like] if like else "text"
        self.dtype: pl.DataType = pl.String()
        self.notes: dict[str, None] = {}
        self.spellings: dict[Source, str] = {}
        self._like = like
        self._evidence: dict[Source, Evidence] = defaultdict(Evidence)
        self._native: Counter[pl.DataType] = Counter()  # cells, by the type that their input gave them
        self._seen = Levels()
        self._levels = pl.Series(dtype=pl.String)  # cleaned, once all are seen
        self._is_clean = False  # known to need no trimming
        self._cells = self._empty = 0
        self._like_dates = role == "predictor" and not like  # every number so far is one like 20260131
        self._mark = ""

    @property
    def kind(self) -> Kind:
        return kind_of(self.dtype)

    @property
    def is_label(self) -> bool:
        return self.role in ("key", "cluster")

    def observe(self, source: Source, cells: pl.Series, lines: pl.Series) -> Plain | None:
        """Take note of a piece. Gives its values if they were plain, to spare `convert` the work."""
        self._cells, self._empty = self._cells + len(cells), self._empty + cells.null_count()
        if cells.null_count() == len(cells):
            self._native[cells.dtype] += 0
            return None
        if self._like_dates:
            self._like_dates = all(map(_are_compact_dates, (cells.head(10), cells)))
        if cells.dtype != pl.String and not self._reads_as_text(cells.dtype):
            self._native[cells.dtype] += cells.count()
            if cells.dtype in (pl.Categorical, pl.Enum):
                self._seen.add(cells)
            elif kind_of(cells.dtype) == "text" and not (self.is_label and cells.dtype == pl.Binary):
                raise DataError(
                    f"In {source.name}, {quoted(self.name)} holds {cells.dtype}, which cannot be used."
                )
            return None
        self._native[pl.String()] += 0
        if self.is_label or self._like == "text":
            self._seen.add(cells)
            return None
        return self._weigh(self._evidence[source], as_text(cells), lines)

    def _reads_as_text(self, dtype: pl.DataType) -> bool:
        """Numbers kept as categories, and dates kept as numbers like 20260131."""
        if dtype in (pl.Categorical, pl.Enum):
            return self.role == "number"
        return dtype.is_integer() and is_compact(self.data.date_format) and not self.is_label

    def _weigh(self, evidence: Evidence, cells: pl.Series, lines: pl.Series) -> Plain | None:
        if plain := read_plain(cells, self.data):
            evidence.add_plain(plain, cells, lines)
            return plain
        distinct = (
            pl.DataFrame({"text": cells, "line": lines})
            .group_by("text")
            .agg(pl.col("line").first(), count=pl.len().cast(pl.Int64))
        )
        distinct = distinct.with_columns(text=cleaned(distinct["text"])).drop_nulls()
        evidence.add(distinct, self.data)
        most = max(evidence.count("number", self.data), evidence.count("date", self.data))
        if self.role != "number" and 2 * most <= evidence.filled:
            self._seen.add(distinct["text"])
        return None

    def decide(self, neighbours: Callable[[Source], set[str]]) -> None:
        """`neighbours` gives the decimal marks that an input's other columns show."""
        seen = self._seen.distinct()
        if len(seen):
            text = cleaned(seen)
            self._is_clean = self._seen.are_complete and text.equals(seen)
            self._levels = text if self._is_clean else text.drop_nulls().unique()
        if self.is_label:
            self.dtype = common_dtype(map(label_dtype, self._native))
            self.family = FAMILIES[self.kind]
            return
        self.family = family = self.family if self._like else self._choose_family()
        if family == "text":
            return
        verdicts = [each.best(family, self.data) for each in self._evidence.values()]
        elsewhere = {verdict[0] for verdict in verdicts if len(verdict) == 1}
        for source in self._evidence:
            self.spellings[source] = self._choose_spelling(source, elsewhere, neighbours)
        native = [
            dtype for dtype, count in self._native.items() if count and FAMILIES[kind_of(dtype)] == family
        ]
        marks = sum((each.marks.get(family, Counter()) for each in self._evidence.values()), Counter[str]())
        for dtype in native:
            marks[ZONED if getattr(dtype, "time_zone", None) else ""] += self._native[dtype]
        currencies = Counter({mark: count for mark, count in marks.items() if mark not in ("", ZONED, *PER)})
        self._mark = next(iter((currencies or marks).most_common(1)), ("",))[0]
        if family == "number":
            keeps = (
                len(native) == 1 and not self._evidence and native[0].is_numeric() and native[0] != pl.Decimal
            )
            self.dtype = native[0] if keeps else pl.Float64()
            if self._mark:
                self.notes[f"{self._mark} sign dropped" + (", so 12% is 12" if self._mark == "%" else "")] = (
                    None
                )
            if pl.Duration in native:
                self.notes["durations in days"] = None
        elif family == "date":
            has_clock = any(each.has_clock for each in self._evidence.values()) or any(
                dtype != pl.Date for dtype in native
            )
            timed = has_clock or self._like == "datetime"
            self.dtype = pl.Datetime("us", "UTC" if self._mark else None) if timed else pl.Date()
        else:
            self.dtype = pl.Float64() if self.role == "number" and not self._like else pl.Boolean()
            if self.dtype == pl.Float64:
                self.notes["true as 1, false as 0"] = None

    def insist_on_numbers(self) -> None:
        """For a column of text that is compared with a number: each cell that is not one is then bad."""
        self.family, self.dtype = "number", pl.Float64()

    def _choose_family(self) -> Family:
        # A format that was given has the first say.
        order: list[Family] = ["date", "number"] if self.data.date_format else ["number", "date"]
        counts = Counter(dict.fromkeys([*order, "boolean"], 0))
        for family in counts:
            counts[family] = sum(each.count(family, self.data) for each in self._evidence.values())
        filled = sum(each.filled for each in self._evidence.values()) + self._native.total()
        for dtype, count in self._native.items():
            if kind_of(dtype) != "text":
                counts[FAMILIES[kind_of(dtype)]] += count
        family, count = counts.most_common(1)[0]
        if self.role == "number" or not filled:
            return family if count else "number"
        if count == filled:
            return "text" if self.role == "factor" and family == "date" and self._evidence else family
        if self.role == "factor" or family == "boolean" or not self._evidence:
            return "text"
        if any(dtype.is_numeric() and count for dtype, count in self._native.items()):
            return "number"  # as levels, they would not be spelled as they were typed
        # Many readings and one code such as "<LOD" are numbers, however common the code is.
        levels = without_missing(self._levels, self.data, any_case=True).drop_nulls()
        near = levels.filter(levels.str.contains(NEAR_NUMBER))
        if 2 * count >= filled or (count and len(near) > 2 and len(near) > 2 * (len(levels) - len(near))):
            return family
        if self.role == "predictor" and len(near) > max(MEASURES, len(levels) / 2):
            return "number"
        if self.role == "predictor" and levels.str.contains(NEAR_DATE).sum() > max(MEASURES, len(levels) / 2):
            return "date"  # in a form that we do not know, which is no reason to make a factor of them
        return "text"

    def _choose_spelling(
        self, source: Source, shown: set[str], neighbours: Callable[[Source], set[str]]
    ) -> str:
        """`shown` is the spellings that other inputs prove for this column."""
        family, evidence = self.family, self._evidence[source]
        best = evidence.best(family, self.data)
        if len(best) > 1 and family in evidence.doubts:
            line, cell = evidence.doubts[family]
            if family == "number":
                shown = neighbours(source) or shown
                if (
                    not shown
                    and not evidence.perhaps_grouped["."]
                    and source.separator != ";"
                    and not evidence.has_hundreds
                ):
                    shown = {"."}  # 1.250 is what it seems, unless something speaks of decimal commas
                elif shown == {","} and source.separator == "," and evidence.perhaps_grouped[","]:
                    shown = set()  # between commas, "1,2" may as well be a list
            if len(settled := shown.intersection(best)) != 1:
                raise UnsettledError(f"{source.place(line)}: {_ambiguity(self.name, cell, family, best)}")
            best = list(settled)
        elif len(best) > 1:
            return best[0]
        if note := (f"dates as {best[0]}" if "%" in best[0] else NOTES.get(best[0])):
            self.notes[note] = None
        if evidence.perhaps_grouped[best[0]] or evidence.surely_grouped[best[0]]:
            self.notes["thousands separators"] = None
        return best[0]

    def convert(
        self, source: Source, cells: pl.Series, plain: Plain | None = None
    ) -> tuple[pl.Series, pl.Series | None]:
        """The typed cells, and which of them, if any, could not be read and are null for that."""
        if self.is_label or self.family == "text":
            return self._label(cells), None
        if cells.dtype != pl.String and FAMILIES[kind_of(cells.dtype)] == self.family:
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
        if self.role == "key" and self._is_clean:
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

    def notices(self) -> list[str]:
        notices = []
        if self.role == "key" and self._cells / 2 < self._empty < self._cells:
            notices.append(
                f"{self.name} is empty in {self._empty:,} of {self._cells:,} rows, which make a group of "
                "their own. If a group is named only on its first row, fill the column down."
            )
        if self._like_dates and self.family == "number" and self._empty < self._cells:
            notices.append(
                f"{self.name} was read as numbers, though they look like dates. If they are, set "
                'date_format = "%Y%m%d" under [data].'
            )
        if self.kind != "text" or self.role in ("order", "condition"):
            return notices
        levels = self._levels
        if self.role != "key":
            levels = without_missing(levels, self.data, any_case=False).drop_nulls()
        return notices + twins(self.name, levels)


def _are_compact_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    return as_text(cells).str.contains(r"^(?:(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d|NA)$").all()


def _native_values(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6
    if cells.dtype == pl.Time:
        return (cells.cast(pl.Int64) // 1_000).cast(MOMENT)
    return cells.cast(pl.Float64) if cells.dtype == pl.Decimal else cells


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

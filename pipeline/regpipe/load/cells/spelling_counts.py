"""What one column's cells in one input say about how they are spelled."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from regpipe.config.data import Reading
from regpipe.load.cells.numbers import ELAPSED
from regpipe.load.cells.quick_cast import QuickCast
from regpipe.load.cells.spellings import Family, is_compact, parse, rivals
from regpipe.load.cells.text import without_missing

HUNDREDS = r"^-?[1-9]\d\d$"
TIME_FORMS = {
    "two parts": r"^[^:]*:[^:]*$",
    "no clock": r"^-|^\d+[^:\d]|:.*:.*:|^(?:\d{3,}|2[5-9]|[3-9]\d):|^24:.*[1-9]",
    "first hour": r"^0?0:\d\d$",
    "afternoon": r"^(?:1[2-9]|2\d):|:.*:",
    "split seconds": r"^\d+:\d\d[.,]",
}
NOTES = {",": "decimal comma", "day": "day before month", "month": "month before day", "year": "year first"}


@dataclass
class SpellingCounts:
    settings: Reading
    filled: int = 0
    read: Counter[str] = field(default_factory=Counter)  # cells, by the spelling that can read them
    marks: dict[Family, Counter[str]] = field(default_factory=dict)
    # The first cell that rival spellings read differently, with its line.
    doubts: dict[Family, tuple[int, str]] = field(default_factory=dict)
    # By decimal mark: cells like 1,250 that it would read as thousands, and cells that can be nothing else.
    perhaps_grouped: Counter[str] = field(default_factory=Counter)
    surely_grouped: Counter[str] = field(default_factory=Counter)
    has_hundreds: bool = False  # a cell like 980, beside which 1.250 may well be in the thousands
    has_clock: bool = False
    times: int = 0  # cells like 12:30, 25:00:00 or 1.03:00:00
    time_forms: dict[str, tuple[int, str]] = field(default_factory=dict)  # the first of each of TIME_FORMS

    def count(self, family: Family) -> int:
        return max(self.read[spelling] for spelling in rivals(family, self.settings))

    def best(self, family: Family) -> list[str]:
        """The spellings that the cells leave open."""
        most = self.count(family)
        best = [spelling for spelling in rivals(family, self.settings) if self.read[spelling] == most]
        if family == "number" and not self.settings.decimal and len(best) == 1:
            # One slip of 3,5 among a hundred like 1.250 must not make thousands of them all.
            lead = most - min(self.read["."], self.read[","])
            if self.perhaps_grouped[best[0]] > lead and not self.surely_grouped[best[0]]:
                return [".", ","]
        return best

    def notes(self, family: Family, spelling: str) -> list[str]:
        """What to say of the spelling that was chosen. Nothing, if all would have read the cells alike."""
        if len(self.best(family)) > 1 and family not in self.doubts:
            return []
        note = f"dates as {spelling}" if "%" in spelling else NOTES.get(spelling)
        is_grouped = self.perhaps_grouped[spelling] or self.surely_grouped[spelling]
        return [each for each in (note, is_grouped and "thousands separators") if each]

    def merge(self, later: "SpellingCounts") -> None:
        self.filled, self.times = self.filled + later.filled, self.times + later.times
        self.read.update(later.read)
        self.perhaps_grouped.update(later.perhaps_grouped)
        self.surely_grouped.update(later.surely_grouped)
        for family, marks in later.marks.items():
            self.marks.setdefault(family, Counter()).update(marks)
        self.doubts, self.time_forms = later.doubts | self.doubts, later.time_forms | self.time_forms
        self.has_hundreds |= later.has_hundreds
        self.has_clock |= later.has_clock

    def add_cast(self, cast: QuickCast, cells: pl.Series, lines: pl.Series) -> None:
        self.filled += (filled := cast.values.count())
        self.read.update(dict.fromkeys(cast.readers, filled))
        self.marks.setdefault(cast.family, Counter())[cast.mark] += filled
        self.has_clock |= cast.has_clock
        if cast.family == "number" and (cast.has_rival or len(cast.readers) > 1):
            self.has_hundreds = self.has_hundreds or cells.head(1_000).str.contains(HUNDREDS).any()
        if cast.has_rival:
            point, rival = ".," if "." in cast.readers else ",."
            doubtful = cells.str.contains(point, literal=True).arg_true()
            self.read[rival] += filled
            self.perhaps_grouped[rival] += len(doubtful)
            self.doubts.setdefault("number", (lines[doubtful[0]], cells[doubtful[0]]))

    def add(self, distinct: pl.DataFrame) -> None:
        """Count distinct cells, given as their `text`, their `count` and the first `line` that has them."""
        distinct = distinct.filter(
            without_missing(distinct["text"], self.settings.missing, any_case=True).is_not_null()
        )
        self.filled += int(distinct["count"].sum())
        self.has_hundreds |= distinct["text"].str.contains(HUNDREDS).any()
        is_number = self._add_family("number", distinct)
        if not is_compact(self.settings.date_format):
            distinct = distinct.filter(~is_number)
        has_digit = distinct["text"].str.contains(r"\d")
        self._add_family("boolean", distinct.filter(~has_digit))
        if (times := distinct.filter(distinct["text"].str.contains(ELAPSED)).sort("line")).height:
            self.times += int(times["count"].sum())
            for form, pattern in TIME_FORMS.items():
                for first in times.filter(pl.col("text").str.contains(pattern)).head(1).iter_rows(named=True):
                    self.time_forms.setdefault(form, (first["line"], first["text"]))
        is_date = self._add_family("date", dated := distinct.filter(has_digit))
        if is_date.any():
            clocks = dated["text"].filter(is_date).str.contains(r":|\dT\d")
            self.has_clock |= clocks.any() or any(
                f"%{code}" in (self.settings.date_format or "") for code in "HIs"
            )

    def _add_family(self, family: Family, distinct: pl.DataFrame) -> pl.Series:
        if distinct.is_empty():
            return pl.Series(dtype=pl.Boolean)
        text, count = distinct["text"], distinct["count"]
        parsed = {
            spelling: parse(text, family, spelling, self.settings)
            for spelling in rivals(family, self.settings)
        }
        values = pl.DataFrame({str(place): each["value"] for place, each in enumerate(parsed.values())})
        readable, differ = values.select(
            readable=pl.any_horizontal(pl.all().is_not_null()),
            differ=(pl.min_horizontal(pl.all()) != pl.max_horizontal(pl.all())).fill_null(False),
        )
        if differ.any():
            self.doubts.setdefault(family, distinct.filter(differ).sort("line").select("line", "text").row(0))
        for spelling, each in parsed.items():
            read = each["value"].is_not_null()
            self.read[spelling] += int(count.filter(read).sum())
            if family == "number":
                grouped = read & text.str.contains("," if spelling == "." else ".", literal=True)
                self.perhaps_grouped[spelling] += int(count.filter(grouped & differ).sum())
                self.surely_grouped[spelling] += int(count.filter(grouped & ~differ).sum())
        marks = pl.DataFrame({"mark": next(iter(parsed.values()))["mark"], "count": count}).filter(readable)
        self.marks.setdefault(family, Counter()).update(
            dict(marks.group_by("mark").sum().sort("mark").rows())
        )
        return readable

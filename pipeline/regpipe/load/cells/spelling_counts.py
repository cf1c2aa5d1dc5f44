"""What one column's cells in one input say about how they are spelled."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.load.cells.quick_cast import Plain
from regpipe.load.cells.spellings import Family, is_compact, parse, rivals, without_missing

HUNDREDS = r"^-?[1-9]\d\d$"
NOTES = {",": "decimal comma", "day": "day before month", "month": "month before day", "year": "year first"}


@dataclass
class Evidence:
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

    def count(self, family: Family, data: DataConfig) -> int:
        return max(self.read[spelling] for spelling in rivals(family, data))

    def best(self, family: Family, data: DataConfig) -> list[str]:
        """The spellings that the cells leave open."""
        most = self.count(family, data)
        best = [spelling for spelling in rivals(family, data) if self.read[spelling] == most]
        if family == "number" and not data.decimal and len(best) == 1:
            # One slip of 3,5 among a hundred like 1.250 must not make thousands of them all.
            lead = most - min(self.read["."], self.read[","])
            if self.perhaps_grouped[best[0]] > lead and not self.surely_grouped[best[0]]:
                return [".", ","]
        return best

    def notes(self, family: Family, spelling: str, data: DataConfig) -> list[str]:
        """What to say of the spelling that was chosen. Nothing, if all would have read the cells alike."""
        if len(self.best(family, data)) > 1 and family not in self.doubts:
            return []
        note = f"dates as {spelling}" if "%" in spelling else NOTES.get(spelling)
        is_grouped = self.perhaps_grouped[spelling] or self.surely_grouped[spelling]
        return [each for each in (note, is_grouped and "thousands separators") if each]

    def add_plain(self, plain: Plain, cells: pl.Series, lines: pl.Series) -> None:
        self.filled += (filled := plain.values.count())
        self.read.update(dict.fromkeys(plain.readers, filled))
        self.marks.setdefault(plain.family, Counter())[plain.mark] += filled
        self.has_clock |= plain.has_clock
        if plain.family == "number" and (plain.has_rival or len(plain.readers) > 1):
            self.has_hundreds = self.has_hundreds or cells.head(1_000).str.contains(HUNDREDS).any()
        if plain.has_rival:
            point, rival = ".," if "." in plain.readers else ",."
            doubtful = cells.str.contains(point, literal=True).arg_true()
            self.read[rival] += filled
            self.perhaps_grouped[rival] += len(doubtful)
            self.doubts.setdefault("number", (lines[doubtful[0]], cells[doubtful[0]]))

    def add(self, distinct: pl.DataFrame, data: DataConfig) -> None:
        """Count distinct cells, given as their `text`, their `count` and the first `line` that has them."""
        distinct = distinct.filter(without_missing(distinct["text"], data, any_case=True).is_not_null())
        self.filled += int(distinct["count"].sum())
        self.has_hundreds |= distinct["text"].str.contains(HUNDREDS).any()
        is_number = self._add_family("number", distinct, data)
        if not is_compact(data.date_format):
            distinct = distinct.filter(~is_number)
        has_digit = distinct["text"].str.contains(r"\d")
        self._add_family("boolean", distinct.filter(~has_digit), data)
        is_date = self._add_family("date", dated := distinct.filter(has_digit), data)
        if is_date.any():
            clocks = dated["text"].filter(is_date).str.contains(r":|\dT\d")
            self.has_clock |= clocks.any() or any(f"%{code}" in (data.date_format or "") for code in "HIs")

    def _add_family(self, family: Family, distinct: pl.DataFrame, data: DataConfig) -> pl.Series:
        if distinct.is_empty():
            return pl.Series(dtype=pl.Boolean)
        text, count = distinct["text"], distinct["count"]
        parsed = {spelling: parse(text, family, spelling) for spelling in rivals(family, data)}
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

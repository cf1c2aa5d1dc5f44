"""What a column has held, over all pieces and inputs, and so which family of values it is."""

import sys
from collections import Counter, defaultdict
from functools import cached_property
from typing import Literal

import polars as pl

from regpipe.errors import DataError
from regpipe.load.cells.dtypes import family_of
from regpipe.load.cells.keys import MOST, DistinctTexts
from regpipe.load.cells.quick_cast import QuickCast, quick_cast
from regpipe.load.cells.spelling_counts import SpellingCounts
from regpipe.load.cells.spellings import Family, is_compact
from regpipe.load.cells.text import as_text, cleaned, without_missing
from regpipe.load.source import Source, quoted
from regpipe.schema.roles import Role

# A column in SQL is read as a predictor, but nothing is asked of its text. So is the key of a join.
Use = Role | Literal["sql"]
MEASURES = 12  # more distinct cells like "3750 g" than this are measurements, not a factor's levels
NEAR_NUMBER = r"^[<>≤≥~≈]? ?[-+−]?\d[\d.,]* ?[^\d]{0,8}[23]?$|^(?:P?T?\d+ ?[dhmsDHMS][a-z]* ?){2,}$"
NEAR_DATE = (
    r"(?i)\d:\d\d|^\d{1,4}[-./]\d\d?[-./]\d{2,4}$|^\d\d?[-./ ]+\pL{3,}[-./ ]+\d{2,4}$"
    r"|^(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[-/ ]\d\d$"
)
TIMESTAMP = r"\d[-./]\d\d?[-./]\d+[ T]\d\d?:\d\d"
MONTH = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"
COMPACT = {"%Y%m%d": rf"^(?:{MONTH}(?:0[1-9]|[12]\d|3[01])|\D*)$", "%Y%m": rf"^(?:{MONTH}|\D*)$"}


class Contents:
    def __init__(self, name: str, role: Use, is_label: bool, is_link: bool) -> None:
        """Of a link, which is matched with another table's, every distinct text is kept."""
        self._name, self._role, self._is_label, self._is_link = name, role, is_label, is_link
        self.counts: dict[Source, SpellingCounts] = {}  # of cells that came as text
        self.native: Counter[pl.DataType] = Counter()  # the others, by the type that their input gave them
        self.native_in: dict[Source, set[pl.DataType]] = defaultdict(set)
        self.texts = DistinctTexts(sys.maxsize if is_link else MOST)
        self.cells = self.empty = 0
        self.is_clean = False  # no label needs trimming; known once `labels` has been asked for
        self._compact = list(COMPACT) if role == "predictor" else []  # the forms that every cell has had
        self._years: set[str] = set()

    def observe(self, source: Source, cells: pl.Series, lines: pl.Series) -> QuickCast | None:
        """Take note of a piece. Gives its values if one cast read them, to spare a second reading."""
        self.cells, self.empty = self.cells + len(cells), self.empty + cells.null_count()
        self.native[cells.dtype] += 0
        if not cells.count():
            return None
        self._note_compact_dates(cells)
        is_category = cells.dtype in (pl.Categorical, pl.Enum)
        if not self._is_label and (
            cells.dtype == pl.String
            or (is_category and self._role == "number")
            or (cells.dtype.is_integer() and is_compact(source.settings.date_format))
        ):
            return self._weigh(source, as_text(cells), lines)
        if cells.dtype != pl.String:
            self.native[cells.dtype] += cells.count()
            self.native_in[source].add(cells.dtype)
            is_usable = is_category or (self._is_label and cells.dtype == pl.Binary)
            if family_of(cells.dtype) == "text" and not is_usable:
                raise DataError(
                    f"In {source.name}, {quoted(self._name)} holds {cells.dtype}, which cannot be used."
                )
        if self._is_label or is_category or (self._is_link and not cells.dtype.is_temporal()):
            self.texts.add(cells, source.name)
        return None

    def merge(self, later: "Contents") -> None:
        for source, counts in later.counts.items():
            self.counts.setdefault(source, SpellingCounts(source.settings)).merge(counts)
        for source, dtypes in later.native_in.items():
            self.native_in[source] |= dtypes
        self.native.update(later.native)
        self.texts.merge(later.texts)
        self.cells, self.empty = self.cells + later.cells, self.empty + later.empty
        self._compact = [form for form in self._compact if form in later._compact]
        self._years |= later._years

    def _weigh(self, source: Source, cells: pl.Series, lines: pl.Series) -> QuickCast | None:
        counts = self.counts.setdefault(source, SpellingCounts(source.settings))
        if cast := quick_cast(cells, source.settings):
            counts.add_cast(cast, cells, lines)
            if self._is_link and cast.family != "date":
                self.texts.add(cells, source.name)
            return cast
        distinct = (
            pl.DataFrame({"text": cells, "line": lines})
            .group_by(hash=pl.col("text").hash())  # twice as quick as by the text
            .agg(pl.col("text", "line").first(), count=pl.len().cast(pl.Int64))
        )
        own = SpellingCounts(source.settings)  # so that it makes no difference who has read the rows above
        own.add(distinct.with_columns(text=cleaned(distinct["text"])).drop_nulls())
        counts.merge(own)
        is_text = 2 * max(own.count("number"), own.count("date")) <= own.filled
        if self._is_link or (is_text and self._role != "number"):
            self.texts.add(distinct.sort("line")["text"], source.name)
        return None

    def _note_compact_dates(self, cells: pl.Series) -> None:
        for sample in (cells.head(10), cells):
            if self._compact:
                text = as_text(sample)
                self._compact = [form for form in self._compact if text.str.contains(COMPACT[form]).all()]
        if self._compact == ["%Y%m"]:
            self._years |= set(text.str.extract(r"^(\d{4})").drop_nulls().unique())

    @property
    def compact_form(self) -> str | None:
        """The format of a predictor whose numbers are all like 20260131, or like 202512 and 202601."""
        is_sure = self._compact == ["%Y%m%d"] or (self._compact == ["%Y%m"] and len(self._years) > 1)
        return self._compact[0] if is_sure else None

    @cached_property
    def labels(self) -> pl.DataFrame:
        """Once all are seen: each distinct `text`, cleaned, with the first `input` that had it."""
        seen = self.texts.table()
        text = cleaned(seen["text"])
        self.is_clean = seen.height < self.texts.most and text.equals(seen["text"])
        if self.is_clean:
            return seen
        return seen.with_columns(text).drop_nulls().unique("text", keep="first", maintain_order=True)

    def levels(self, any_case: bool) -> pl.Series:
        codes = {code for source in self.counts for code in source.settings.missing}
        return without_missing(self.labels["text"], codes, any_case=any_case).drop_nulls()

    @property
    def filled(self) -> int:
        return sum(each.filled for each in self.counts.values()) + self.native.total()

    def dtypes(self, family: Family) -> list[pl.DataType]:
        """The types of this family that cells arrived in."""
        return [dtype for dtype, count in self.native.items() if count and family_of(dtype) == family]

    def family(self) -> Family:
        # A format that was given has the first say.
        has_format = any(source.settings.date_format for source in self.counts)
        order: list[Family] = ["date", "number", "boolean"] if has_format else ["number", "date", "boolean"]
        counts = {
            family: sum(each.count(family) for each in self.counts.values())
            + sum(self.native[dtype] for dtype in self.dtypes(family))
            for family in order
        }
        family = max(order, key=counts.__getitem__)
        count, filled = counts[family], self.filled
        if self._role == "number" or not filled:
            return family if count else "number"
        if count == filled:
            return "text" if self._role == "factor" and family == "date" and self.counts else family
        if self._role == "factor" or family == "boolean" or not self.counts:
            return "text"
        # As levels, numbers that came as such would not be spelled as they were typed.
        if 2 * count >= filled or self.dtypes("number"):
            return family
        return self._resembled(count > 0, has_format)

    def _resembled(self, some_were_read: bool, has_format: bool) -> Family:
        """Mostly unreadable cells are a factor, unless they look like figures or dates gone wrong."""
        levels = self.levels(any_case=True)
        figures, dates, stamps = (
            levels.str.contains(near).sum() for near in (NEAR_NUMBER, NEAR_DATE, TIMESTAMP)
        )
        # Many readings and one code such as "<LOD" are numbers, however common the code is.
        if some_were_read and figures > max(2, 2 * (len(levels) - figures)):
            return "number"
        if self._role == "predictor" and figures > max(MEASURES, len(levels) / 2):
            return "number"
        if self._role == "predictor" and dates > max(0 if has_format else MEASURES, len(levels) / 2):
            return "date"
        return "date" if self._role in ("predictor", "order") and stamps > len(levels) / 2 else "text"

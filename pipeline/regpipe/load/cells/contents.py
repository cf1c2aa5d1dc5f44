"""What a column has held, over all pieces and inputs, and so which family of values it is."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Literal

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import DataError
from regpipe.load.cells.dtypes import family_of
from regpipe.load.cells.labels import Levels, level_notices
from regpipe.load.cells.quick_cast import Plain, read_plain
from regpipe.load.cells.spelling_counts import Evidence
from regpipe.load.cells.spellings import Family, as_text, cleaned, is_compact, without_missing
from regpipe.load.source import Source, quoted
from regpipe.schema.roles import Role

Use = (
    Role | Literal["condition"]
)  # a column in `where` is read as a predictor, but nothing is asked of its text
MEASURES = 12  # more distinct cells like "3750 g" than this are measurements, not a factor's levels
NEAR_NUMBER = r"^[<>≤≥~≈]? ?[-+−]?\d[\d.,]* ?[^\d]{0,8}[23]?$"
NEAR_DATE = (
    r"(?i)\d:\d\d|^\d{1,4}[-./]\d\d?[-./]\d{2,4}$|^\d\d?[-./ ]+\pL{3,}[-./ ]+\d{2,4}$"
    r"|^(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[-/ ]\d\d$"
)


class Census:
    def __init__(self, name: str, role: Use, data: DataConfig, is_label: bool) -> None:
        self._name, self._role, self._data, self._is_label = name, role, data, is_label
        self.evidence: dict[Source, Evidence] = defaultdict(Evidence)  # of cells that came as text
        self.native: Counter[pl.DataType] = Counter()  # the others, by the type that their input gave them
        self._seen = Levels()
        self._cells = self._empty = 0
        self._like_dates = role == "predictor"  # every number so far is one like 20260131

    def observe(self, source: Source, cells: pl.Series, lines: pl.Series) -> Plain | None:
        """Take note of a piece. Gives its values if they were plain, to spare a second reading."""
        self._cells, self._empty = self._cells + len(cells), self._empty + cells.null_count()
        self.native[cells.dtype] += 0
        if not cells.count():
            return None
        if self._like_dates:
            self._like_dates = all(map(_are_compact_dates, (cells.head(10), cells)))
        is_category = cells.dtype in (pl.Categorical, pl.Enum)
        if self._is_label and cells.dtype == pl.String:
            self._seen.add(cells)
        elif (
            cells.dtype == pl.String
            or (is_category and self._role == "number")
            or (cells.dtype.is_integer() and is_compact(self._data.date_format) and not self._is_label)
        ):
            return self._weigh(self.evidence[source], as_text(cells), lines)
        else:
            self.native[cells.dtype] += cells.count()
            if is_category:
                self._seen.add(cells)
            elif family_of(cells.dtype) == "text" and not (self._is_label and cells.dtype == pl.Binary):
                raise DataError(
                    f"In {source.name}, {quoted(self._name)} holds {cells.dtype}, which cannot be used."
                )
        return None

    def _weigh(self, evidence: Evidence, cells: pl.Series, lines: pl.Series) -> Plain | None:
        if plain := read_plain(cells, self._data):
            evidence.add_plain(plain, cells, lines)
            return plain
        distinct = (
            pl.DataFrame({"text": cells, "line": lines})
            .group_by("text")
            .agg(pl.col("line").first(), count=pl.len().cast(pl.Int64))
        )
        distinct = distinct.with_columns(text=cleaned(distinct["text"])).drop_nulls()
        evidence.add(distinct, self._data)
        most = max(evidence.count("number", self._data), evidence.count("date", self._data))
        if self._role != "number" and 2 * most <= evidence.filled:
            self._seen.add(distinct["text"])
        return None

    @cached_property
    def _levels(self) -> tuple[pl.Series, bool]:
        """Once all are seen: the distinct texts, cleaned, and whether they were clean already."""
        text = cleaned(seen := self._seen.distinct())
        is_clean = self._seen.are_complete and text.equals(seen)
        return text if is_clean else text.drop_nulls().unique(), is_clean

    @property
    def is_clean(self) -> bool:
        return self._levels[1]

    @property
    def _filled(self) -> int:
        return sum(each.filled for each in self.evidence.values()) + self.native.total()

    def dtypes(self, family: Family) -> list[pl.DataType]:
        """The types of this family that cells arrived in."""
        return [dtype for dtype, count in self.native.items() if count and family_of(dtype) == family]

    def family(self) -> Family:
        # A format that was given has the first say.
        order: list[Family] = ["date", "number"] if self._data.date_format else ["number", "date"]
        order.append("boolean")
        counts = {
            family: sum(each.count(family, self._data) for each in self.evidence.values())
            + sum(self.native[dtype] for dtype in self.dtypes(family))
            for family in order
        }
        family = max(order, key=counts.__getitem__)
        count, filled = counts[family], self._filled
        if self._role == "number" or not filled:
            return family if count else "number"
        if count == filled:
            return "text" if self._role == "factor" and family == "date" and self.evidence else family
        if self._role == "factor" or family == "boolean" or not self.evidence:
            return "text"
        # As levels, numbers that came as such would not be spelled as they were typed.
        return family if 2 * count >= filled or self.dtypes("number") else self._resembled(count > 0)

    def _resembled(self, some_were_read: bool) -> Family:
        """Mostly unreadable cells are a factor, unless they look like figures or dates gone wrong."""
        levels = without_missing(self._levels[0], self._data, any_case=True).drop_nulls()
        figures, dates = (levels.str.contains(near).sum() for near in (NEAR_NUMBER, NEAR_DATE))
        # Many readings and one code such as "<LOD" are numbers, however common the code is.
        if some_were_read and figures > max(2, 2 * (len(levels) - figures)):
            return "number"
        if self._role == "predictor" and figures > max(MEASURES, len(levels) / 2):
            return "number"
        if self._role == "predictor" and dates > max(
            0 if self._data.date_format else MEASURES, len(levels) / 2
        ):
            return "date"
        return "text"

    def notices(self, family: Family) -> list[str]:
        notices = []
        if self._role == "key" and self._cells / 2 < self._empty < self._cells:
            notices.append(
                f"{self._name} is empty in {self._empty:,} of {self._cells:,} rows, which make a group of "
                "their own. If a group is named only on its first row, fill the column down."
            )
        if self._like_dates and family == "number" and self._filled:
            notices.append(
                f"{self._name} was read as numbers, though they look like dates. If they are, set "
                'date_format = "%Y%m%d" under [data].'
            )
        if family == "text" and self._role != "order":
            levels = self._levels[0]
            if self._role != "key":
                levels = without_missing(levels, self._data, any_case=False).drop_nulls()
            notices += level_notices(self._name, levels)
        return notices


def _are_compact_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    return as_text(cells).str.contains(r"^(?:(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d|NA)$").all()

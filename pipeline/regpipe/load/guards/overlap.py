"""Rows that stand in two files, as in overlapping exports or a backup. Repeats within a file are replicates.

Two files may share a row by chance. They overlap if one is a copy of the other, if one starts with a run of
the other's rows, or if rows that agree in all else mostly agree in the response too. A run counts even if it
is alike only in the columns that the config uses, since exports differ in their flags and row numbers.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
import numpy.typing as npt
import polars as pl

from regpipe.load.cells.text import as_text
from regpipe.load.source import AttentionNotice, Source, UnsettledError

MOST_ROWS = 1_000_000  # that are remembered; past that, the same share of each file's
MOST_PAIRS = 20
RUN = 6  # rows

Hashes = npt.NDArray[np.uint64]


class Overlaps:
    def __init__(
        self,
        columns: Sequence[str],
        responses: Sequence[str],
        used: Collection[str],
        has_dates: bool,
        rows: int,
    ) -> None:
        self._responses = [name for name in columns if name in responses]
        self._others, self._has_dates = [name for name in columns if name not in responses], has_dates
        self._used = [name for name in self._others if name in used]
        self._kept: dict[Source, pl.DataFrame] = {}
        self._count, self._one_in = 0, 1 << (max(0, rows - 1) // MOST_ROWS).bit_length()
        self._earlier = np.empty(0, np.uint64)  # when dropping: the rows of the files above, sorted
        self._current: dict[Source, list[Hashes]] = {}  # and those of the file that is being read
        self._thinned: set[Source] = set()

    def _hashes(self, frame: pl.DataFrame) -> pl.DataFrame:
        def hashed(names: list[str], seed: int) -> Hashes:
            if not names:
                return np.zeros(frame.height, np.uint64)
            return pl.DataFrame([_portable(frame[name]) for name in names]).hash_rows(seed).to_numpy()

        rest, response = hashed(self._others, 0), hashed(self._responses, 1)
        used = rest if self._used == self._others or not self._used else hashed(self._used, 0)
        return pl.DataFrame(
            {"rest": rest, "response": response, "row": rest ^ response, "used": used ^ response}
        )

    def without_repeats(self, source: Source, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows that no earlier file had. This remembers them all."""
        rows = self._hashes(frame)["row"].to_numpy()
        if source not in self._current:
            above = chain([self._earlier], *self._current.values())
            self._earlier, self._current = np.sort(np.concatenate(list(above)), kind="stable"), {source: []}
        self._current[source].append(rows)
        is_new = np.searchsorted(self._earlier, rows, "left") == np.searchsorted(self._earlier, rows, "right")
        if not is_new.all():
            self._thinned.add(source)
        return frame.filter(is_new)

    def see(self, source: Source, frame: pl.DataFrame) -> None:
        self._keep(source, self._hashes(frame))

    def merge(self, later: "Overlaps") -> None:
        self._thin_to(later._one_in)
        for source, rows in later._kept.items():
            self._keep(source, rows)

    def _keep(self, source: Source, rows: pl.DataFrame) -> None:
        rows = self._sampled(rows)
        self._kept[source] = pl.concat([self._kept[source], rows]) if source in self._kept else rows
        self._count += rows.height
        while self._count > MOST_ROWS and self._one_in < 2**40:  # some rows recur very often
            self._thin_to(2 * self._one_in)

    def _thin_to(self, one_in: int) -> None:
        if one_in > self._one_in:
            self._one_in = one_in
            self._kept = {source: self._sampled(rows) for source, rows in self._kept.items()}
            self._count = sum(rows.height for rows in self._kept.values())

    def _sampled(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows if self._one_in == 1 else rows.filter(pl.col("used").hash() % self._one_in == 0)

    def check(self) -> None:
        for first, second, about in self._sharing("row"):
            one, other = self._kept[first], self._kept[second]
            if (
                one["row"].sort().equals(other["row"].sort())
                or _share_a_run(one, other, "row")
                or self._agree(one, other)
            ):
                raise UnsettledError(
                    f"{second.name} repeats {about} of the rows of {first.name}, which would count twice.\n"
                    'Leave one file out. Or, with the path, set overlap = "drop" to count such rows once, or '
                    'overlap = "keep" if they are separate readings.'
                )
        for first, second, about in self._sharing("used") if self._used != self._others else ():
            if _share_a_run(self._kept[first], self._kept[second], "used"):
                raise UnsettledError(
                    f"{second.name} repeats {about} of the rows of {first.name}, but for columns that the "
                    "config does not use. They would count twice.\nLeave one file out, or end it before "
                    'those rows with last_line. If they are separate readings, set overlap = "keep".'
                )
        for first, second, about in self._sharing("rest") if self._thinned and self._has_dates else ():
            if second in self._thinned:
                notice = (
                    f"{second.name} seems to revise {about} of the rows of {first.name}. Both values were "
                    "read. Remove the old rows, or end their file before them with last_line."
                )
                second.notices.append(AttentionNotice(notice))

    def _sharing(self, column: str) -> Iterator[tuple[Source, Source, str]]:
        """The pairs of files with most hashes in common, and how many rows that is."""
        sources = list(self._kept)
        hashes = [each[column].to_numpy() for each in self._kept.values()]
        if len(sources) < 2 or np.diff(np.sort(np.concatenate(hashes))).all():
            return
        files = np.repeat(np.arange(len(sources)), [len(each) for each in hashes])
        pairs = (
            pl.DataFrame({"hash": np.concatenate(hashes), "file": files})
            .unique()
            .with_columns(first=pl.col("file").min().over("hash"))
            .filter(pl.col("file") > pl.col("first"))
            .group_by("first", "file")
            .len()
            .sort("len", "first", "file", descending=[True, False, False])
        )
        for first, second, count in pairs.head(MOST_PAIRS).iter_rows():
            yield sources[first], sources[second], "about " * (self._one_in > 1) + f"{count * self._one_in:,}"

    def _agree(self, one: pl.DataFrame, other: pl.DataFrame) -> bool:
        left, right = (each.group_by("rest").agg(pl.len(), pl.col("row").sum()) for each in (one, other))
        both = left.join(right, on="rest")
        comparable = both.select(pl.min_horizontal("len", "len_right").sum()).item()
        agreeing = int(both.filter(pl.col("row") == pl.col("row_right"))["len"].sum())
        # How often two rows have the same response anyway.
        chance = max(
            (each["response"].unique_counts().top_k(1)[0] - 1) / each.height for each in (one, other)
        )
        is_enough = agreeing >= (1 if self._has_dates else 3) and chance**agreeing < 0.05
        if not self._has_dates and one["response"].n_unique() < 3:  # replicates of a yes or no do agree
            return False
        # Where files share only a part of their dates, the later may have revised most of those rows.
        is_seam = self._has_dates and agreeing >= 3 and comparable < 0.9 * min(one.height, other.height)
        return bool(
            is_enough
            and agreeing > comparable * (1 + 2 * chance if is_seam and chance < 0.05 else 2 + chance) / 3
        )


def _portable(cells: pl.Series) -> pl.Series:
    """Within a list, a category is hashed by a number that differs from process to process."""
    return as_text(cells) if cells.dtype.is_nested() and "Categorical" in str(cells.dtype) else cells


def _share_a_run(one: pl.DataFrame, other: pl.DataFrame, column: str) -> bool:
    return _starts_within(one, other, column) or _starts_within(other, one, column)


def _starts_within(one: pl.DataFrame, other: pl.DataFrame, column: str) -> bool:
    """Whether the first rows of one are a run in the other, and too rare for that to be chance."""
    start, rows = one[column].head(RUN).to_numpy(), other[column].to_numpy()
    if min(len(start), len(rows)) < RUN or one["response"].head(RUN).n_unique() < 3:
        return False
    is_run = (np.lib.stride_tricks.sliding_window_view(rows, RUN) == start).all(axis=1).any()
    return bool(is_run and len(rows) * np.prod([np.mean(rows == each) for each in set(start)]) < 1e-2)

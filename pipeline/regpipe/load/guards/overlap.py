"""Rows that stand in two files, as in overlapping exports or a backup. Repeats within a file are replicates.

Two files may share a row by chance. They overlap if one is a copy of the other, if one starts with a run of
the other's rows, or if rows that agree in all else mostly agree in the response too.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from regpipe.load.source import Source, UnsettledError

MOST_ROWS = 1_000_000  # that are remembered; past that, the same share of each file's
MOST_PAIRS = 20
RUN = 6  # rows


class Overlaps:
    def __init__(self, columns: Sequence[str], responses: Sequence[str], has_dates: bool) -> None:
        self._responses = [name for name in columns if name in responses]
        self._others, self._has_dates = [name for name in columns if name not in responses], has_dates
        self._kept: dict[Source, pl.DataFrame] = {}
        self._count, self._one_in = 0, 1
        self._earlier = np.empty(0, np.uint64)  # when dropping: the rows of the files above, sorted

    def _hashes(self, frame: pl.DataFrame) -> pl.DataFrame:
        rest, response = (
            pl.DataFrame([frame[name] for name in names]).hash_rows(seed) if names else pl.lit(0, pl.UInt64)
            for seed, names in enumerate((self._others, self._responses))
        )
        hashes = pl.DataFrame(height=frame.height).with_columns(rest=rest, response=response)
        return hashes.with_columns(row=pl.col("rest") ^ pl.col("response"))

    def are_new(self, source: Source, frame: pl.DataFrame) -> pl.Series:
        """Which rows no earlier file had. This remembers them all."""
        rows = self._hashes(frame).select("row")
        if source not in self._kept:
            above = [each["row"].to_numpy() for each in self._kept.values()]
            self._earlier, self._kept = np.sort(np.concatenate([self._earlier, *above]), kind="stable"), {}
        self._kept[source] = pl.concat([self._kept.get(source, rows.clear()), rows])
        places = (np.searchsorted(self._earlier, rows["row"].to_numpy(), side) for side in ("left", "right"))
        return pl.Series(np.equal(*places))

    def see(self, source: Source, frame: pl.DataFrame) -> None:
        rows = self._sampled(self._hashes(frame))
        self._kept[source] = pl.concat([self._kept.get(source, rows.clear()), rows])
        self._count += rows.height
        if self._count > MOST_ROWS:
            self._one_in *= 2
            self._kept = {source: self._sampled(rows) for source, rows in self._kept.items()}
            self._count = sum(rows.height for rows in self._kept.values())

    def _sampled(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows if self._one_in == 1 else rows.filter(pl.col("row").hash() % self._one_in == 0)

    def check(self) -> None:
        sources = list(self._kept)
        hashes = [each["row"].to_numpy() for each in self._kept.values()]
        if len(sources) < 2 or np.diff(np.sort(np.concatenate(hashes))).all():
            return
        files = np.repeat(np.arange(len(sources)), [len(each) for each in hashes])
        rows = pl.DataFrame({"row": np.concatenate(hashes), "file": files}).unique()
        shared = rows.with_columns(first=pl.col("file").min().over("row")).filter(
            pl.col("file") > pl.col("first")
        )
        pairs = (
            shared.group_by("first", "file")
            .len()
            .sort("len", "first", "file", descending=[True, False, False])
        )
        for first, second, count in pairs.head(MOST_PAIRS).iter_rows():
            one, other = self._kept[sources[first]], self._kept[sources[second]]
            is_copy = one["row"].sort().equals(other["row"].sort())
            if is_copy or _starts_within(one, other) or _starts_within(other, one) or self._agree(one, other):
                about = f"about {count * self._one_in:,}" if self._one_in > 1 else f"{count:,}"
                raise UnsettledError(
                    f"{sources[second].name} repeats {about} of the rows of {sources[first].name}, which "
                    'would count twice.\nLeave one file out. Or, with the path, set overlap = "drop" to '
                    'count such rows once, or overlap = "keep" if they are separate readings.'
                )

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
        return bool(is_enough and agreeing > comparable * (2 + chance) / 3)


def _starts_within(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Whether the first rows of one are a run in the other, and too rare for that to be chance."""
    start, rows = one["row"].head(RUN).to_numpy(), other["row"].to_numpy()
    if min(len(start), len(rows)) < RUN or one["response"].head(RUN).n_unique() < 3:
        return False
    is_run = (np.lib.stride_tricks.sliding_window_view(rows, RUN) == start).all(axis=1).any()
    return bool(is_run and len(rows) * np.prod([np.mean(rows == each) for each in set(start)]) < 1e-2)

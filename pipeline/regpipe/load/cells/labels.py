"""The distinct texts of a column, as they were typed."""

import polars as pl

from regpipe.load.source import detached, quoted

MOST = 1_000_000  # that are remembered
MERGED_EVERY = 8  # pieces, each of which stays in memory until then


class Levels:
    def __init__(self) -> None:
        self._seen = [pl.Series("text", dtype=pl.String)]

    @property
    def are_complete(self) -> bool:
        return len(self._seen[0]) < MOST

    def add(self, cells: pl.Series) -> None:
        if self.are_complete:
            self._seen.append(_distinct(cells).cast(pl.String))
            if len(self._seen) > MERGED_EVERY:
                self._seen = [detached(self.distinct().to_frame()).to_series()]

    def distinct(self) -> pl.Series:
        return _distinct(pl.concat(self._seen)).drop_nulls()


def _distinct(cells: pl.Series) -> pl.Series:
    """A third of the cost of `unique`."""
    return cells.gather(cells.hash().arg_unique())


def level_notices(name: str, levels: pl.Series) -> list[str]:
    notices = _twins(name, levels)
    if len(rounded := levels.filter(levels.str.contains(r"^\d[.,]\d+E\+\d\d$"))):
        notices.append(
            f"In {name}, {quoted(rounded.min())} looks like an ID that a spreadsheet has rounded, so "
            "different ones may have become one. Export the column as text."
        )
    return notices


def _twins(name: str, levels: pl.Series) -> list[str]:
    """A notice of the levels that were probably meant to be one."""
    if (levels.str.len_bytes() != levels.str.len_chars()).any():
        folded = levels.str.normalize("NFKC").str.to_lowercase()
    else:
        folded = levels.str.to_lowercase()
    folded = folded.str.replace_all(r"\s\s+", " ").str.strip_suffix(".")
    if folded.n_unique() == len(folded):
        return []
    alike = pl.DataFrame({"folded": folded, "text": levels}).filter(folded.is_duplicated())
    sets = alike.group_by("folded").agg(pl.col("text").sort()).sort("folded")["text"]
    shown = "; ".join(" and ".join(map(quoted, each[:4])) for each in sets.head(5))
    more = f"; and {len(sets) - 5:,} more" if len(sets) > 5 else ""
    return [
        f"In {name}, some values differ only in letter case, spacing or a full stop and were kept apart: "
        f"{shown}{more}."
    ]

"""Labels: the distinct ones of a column, and when two spellings are one key."""

import polars as pl

from regpipe.load.cells.text import as_text, distinct
from regpipe.load.source import AttentionNotice, detached, quoted
from regpipe.model.keys import plain_value

MOST = 1_000_000  # that are remembered, unless a join needs them all
MERGED_EVERY = 8  # pieces, each of which stays in memory until then


class DistinctTexts:
    """Each as it was typed, with the input that had it first."""

    def __init__(self, most: int = MOST) -> None:
        self._seen, self.most = [pl.DataFrame(schema={"text": pl.String, "input": pl.String})], most

    def add(self, cells: pl.Series, input_name: str) -> None:
        if self._seen[0].height < self.most:
            self._seen.append(
                as_text(distinct(cells)).to_frame("text").with_columns(input=pl.lit(input_name))
            )
            if len(self._seen) > MERGED_EVERY:
                self._seen = [detached(self.table())]

    def merge(self, later: "DistinctTexts") -> None:
        self._seen += later._seen
        self._seen = [detached(self.table())]

    def table(self) -> pl.DataFrame:
        seen = pl.concat(self._seen)
        return seen[seen["text"].hash().arg_unique()].drop_nulls().head(self.most)


def spelled_twice(*sides: pl.Series) -> pl.Series:
    """The values that some side spells in two ways. Those are different keys, and match only as typed."""
    values = (plain_value(distinct(text).drop_nulls()) for text in sides)
    return pl.concat([each.filter(each.is_duplicated()) for each in values])


def comparable(text: pl.Series, twice: pl.Series) -> pl.Series:
    """Keys as text that is equal where they are the same key."""
    values = plain_value(text)
    return text.zip_with(values.is_in(twice.implode()).fill_null(False), values)


def twin_notices(name: str, levels: pl.Series) -> list[str]:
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
        AttentionNotice(
            f"In {name}, some values differ only in letter case, spacing or a full stop and were kept apart: "
            f"{shown}{more}."
        )
    ]

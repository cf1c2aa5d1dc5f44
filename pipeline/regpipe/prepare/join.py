"""[[data.join]]: a look-up in a table that is held in memory. It never adds or drops a row."""

from collections.abc import Sequence

import polars as pl

from regpipe.errors import DataError
from regpipe.load import AttentionNotice
from regpipe.load.sheet.headers import LINE
from regpipe.load.views import FAULT
from regpipe.prepare.rows import KeyLink, Step, described, flagged, keys_of, rows


class Join(Step):
    def __init__(
        self,
        name: str,
        table: pl.DataFrame,
        brought: pl.DataFrame,
        links: Sequence[KeyLink],
        headers: Sequence[str],
        mark: str,
    ) -> None:
        """`brought` is what each row of `table` adds. The column `mark` flags rows without a match."""
        self._name, self._table, self._brought, self._links = name, table, brought, links
        self._headers, self.mark = headers, mark
        keys = keys_of(table, links, is_own=False)
        # One 64-bit hash for all the keys is looked up in a quarter of the time.
        index = keys.with_columns(hash=keys.hash_rows()).with_row_index("first")
        self._index = index.drop_nulls().select("hash", "first").unique("hash", keep="first")
        self._twice = index["hash"].is_duplicated()

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        hashes = keys_of(frame, self._links, is_own=True).hash_rows().to_frame("hash")
        first = hashes.join(self._index, on="hash", how="left", maintain_order="left")["first"].rechunk()
        for row in first.filter(self._twice.gather(first)).head(1) if self._twice.any() else ():
            raise DataError(
                f"{self._name} holds {self._key(row)} twice, first on line {self._table[LINE][row]}, so a "
                "look-up has two answers. Remove one, add a column to the join's on, or give the join a "
                "where."
            )
        self.tally.add(rows=frame.height, matched=first.count())
        frame = flagged(frame, [link.own for link in self._links if link.is_dated], [FAULT])
        return frame.hstack(
            [*self._brought.select(pl.all().gather(first)).get_columns(), first.is_null().alias(self.mark)]
        )

    def _key(self, row: int) -> str:
        return described(self._table, [link.other for link in self._links], self._headers, row)

    def count_kept(self, frame: pl.DataFrame) -> None:
        missed, own = frame[self.mark].arg_true(), [link.own for link in self._links]
        self.tally.add(missed=len(missed))
        if len(missed) and not self.tally.example:
            self.tally.example = described(frame, own, own, missed[0])

    def summary(self) -> list[str]:
        counts = self.tally.counts
        return [f"data.join ({self._name}): has a match for {counts['matched']:,} of {rows(counts['rows'])}"]

    def notices(self) -> list[str]:
        counts, example = self.tally.counts, self.tally.example
        if counts["rows"] and not counts["matched"]:
            theirs = self._key(0) if self._table.height else "no row"
            ours = f"The data has {example}, and it" if example else "It"
            raise DataError(f"No row has a match in {self._name}. {ours} has {theirs}. Check the join's on.")
        notice = f"{self._name} has no match for {rows(counts['missed'])}, where its columns are empty."
        return [AttentionNotice(f"{notice} The first has {example}.")] if counts["missed"] else []

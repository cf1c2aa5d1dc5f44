"""Which rows a fit cannot use, and why."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Flags


class Exclusions:
    """A row keeps the first reason that it is given."""

    def __init__(self, rows: int) -> None:
        self._reasons: list[str | None] = [None]
        self._codes = np.zeros(rows, np.uint32)

    def add(self, rows: Flags, reason: str) -> None:
        if rows.any():
            self._codes[rows & self.usable] = len(self._reasons)
            self._reasons.append(reason)

    def add_each(self, reasons: pl.Series) -> None:
        """A reason or null for every row."""
        given, rows = reasons.drop_nulls(), np.flatnonzero(reasons.is_not_null().to_numpy())
        distinct = given.unique(maintain_order=True)
        codes = given.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).to_numpy() + len(self._reasons)
        self._codes[rows] = np.where(before := self._codes[rows], before, codes)
        self._reasons += distinct.to_list()

    @property
    def usable(self) -> Flags:
        usable: Flags = self._codes == 0
        return usable

    def reasons(self) -> pl.Series:
        if len(self._reasons) == 1:
            return pl.repeat(None, len(self._codes), dtype=pl.String, eager=True)
        return pl.Series(self._reasons, dtype=pl.String).gather(self._codes)

    def counts(self) -> dict[str, int]:
        if len(self._reasons) == 1:
            return {}
        counts = np.bincount(self._codes, minlength=len(self._reasons)).tolist()
        return {
            reason: count for reason, count in zip(self._reasons, counts, strict=True) if reason and count
        }

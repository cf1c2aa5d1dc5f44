"""Which rows a fit cannot use, and why."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Flags


class Exclusions:
    """A row keeps the first reason that it is given."""

    def __init__(self, rows: int) -> None:
        self._reasons: list[str | None] = [None]
        self._codes = np.zeros(rows, np.uint16)

    def add(self, rows: Flags, reason: str) -> None:
        if rows.any():
            self._codes[rows & self.usable] = len(self._reasons)
            self._reasons.append(reason)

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

"""Times of day that run on past midnight, where the morning would be read as coming before the evening."""

import polars as pl

from regpipe.load.source import UnsettledError

HOUR = 3_600_000_000  # microseconds


class MidnightWatch:
    """Stops if, within groups, the times go forward but for steps across midnight."""

    def __init__(self, name: str, place: str, has_dates: bool) -> None:
        self._name, self._place, self._has_dates = name, place, has_dates
        self._last: pl.DataFrame | None = None  # of each group
        self._across = self._back = 0
        self._first = self._earliest = 24 * HOUR

    def see(self, times: pl.Series, keys: list[pl.Series]) -> None:
        group = pl.DataFrame(keys).hash_rows() if keys else pl.zeros(len(times), pl.UInt64, eager=True)
        rows = pl.DataFrame({"group": group, "time": times.cast(pl.Int64)}).drop_nulls()
        if rows.is_empty():
            return
        self._first = rows["time"][0] if self._last is None else self._first
        self._earliest = min(self._earliest, rows["time"].bottom_k(1)[0])
        rows = rows if self._last is None else pl.concat([self._last, rows])
        steps = rows.select(pl.col("time").diff().over("group")).to_series()
        self._across += int((steps < -17 * HOUR).sum())
        self._back += int(steps.is_between(-17 * HOUR, -1).sum())
        self._last = rows.unique("group", keep="last")

    def check(self, sql: str) -> None:
        are_whole_days = self._has_dates and self._first == self._earliest
        if self._across > self._back and not are_whole_days:
            raise UnsettledError(
                f"In {self._place}, {self._name} holds times of day that pass midnight, and no date.\nWith "
                'the path, set times = "overnight" if those before noon belong to the next day, or times = '
                '"clock" if only the time of day matters. For several days, give each time its date.'
            )

"""Times of day that run on past midnight, where the morning would be read as coming before the evening."""

from collections import Counter

import polars as pl

from regpipe.load.source import UnsettledError

HOUR = 3_600_000_000  # microseconds


class MidnightWatch:
    """Stops if, within groups, the times go one way but for steps across midnight."""

    def __init__(self, name: str, place: str, has_dates: bool) -> None:
        self._name, self._place, self._has_dates = name, place, has_dates
        self._last: pl.DataFrame | None = None  # of each group
        self._steps: Counter[tuple[bool, bool]] = Counter()  # by whether each goes back, and crosses midnight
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
        steps = steps.filter(steps != 0)
        # Every 8 hours from 08:00 crosses midnight too. From 06:00, it is the same three times each day.
        beside = [(steps - steps.shift(n)).abs() == 24 * HOUR for n in (-1, 1)]
        keeps_pace = (beside[0] & beside[1]).fill_null(False) & (self._first != self._earliest)
        is_across = (steps.abs() > 17 * HOUR) | (keeps_pace & (steps.abs() > 12 * HOUR))
        kinds = pl.DataFrame({"back": steps < 0, "across": is_across})
        self._steps.update({(back, across): n for back, across, n in kinds.group_by(pl.all()).len().rows()})
        self._last = rows.unique("group", keep="last")

    def check(self, sql: str) -> None:
        are_whole_days = self._has_dates and self._first == self._earliest
        steps = self._steps
        newest_first = steps[False, True] > steps[False, False] and steps[True, False] > 1
        if (steps[True, True] > steps[True, False] or newest_first) and not are_whole_days:
            raise UnsettledError(
                f"In {self._place}, {self._name} holds times of day that pass midnight, and no date.\nWith "
                'the path, set times = "overnight" if those before noon belong to the next day, or times = '
                '"clock" if only the time of day matters. For several days, give each time its date.'
            )

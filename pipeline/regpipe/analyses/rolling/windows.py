"""Where each window lies among its group's rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.analyses.rolling import DAY, Span
from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments
from regpipe.errors import ConfigError
from regpipe.model.ragged import Ragged

MOST_SPANS = 1_000_000


@dataclass(frozen=True)
class Windows:
    """By group, and oldest first. `spread.starts` point into the groups' rows, which windows share."""

    group: Ints
    spread: Segments

    @classmethod
    def of_rows(cls, rows: Segments, window: int, step: int) -> "Windows":
        layout = Ragged(np.maximum((rows.counts - window) // step + 1, 0))
        group = layout.owner
        starts = (rows.starts + (rows.counts - window) % step)[group] + _places(layout) * step
        return cls(group, Segments(rows.rows, starts, np.full(len(group), window)))

    @classmethod
    def of_spans(cls, rows: Segments, times: Ints, opens: Ints, closes: Ints) -> "Windows":
        """`times` are those of `rows.rows`. A span in which a group has no row gives it no window."""
        # Each row is in the spans from `first` up to, but not including, `past`.
        first, past = np.searchsorted(closes, times), np.searchsorted(opens, times)
        owner, count = Ragged(rows.counts).owner, len(closes) + 1
        first += owner * count
        past += owner * count
        new = np.maximum(first, np.r_[0, past[:-1]][: len(past)])
        layout = Ragged(np.maximum(past - new, 0))
        spans = new[layout.owner] + _places(layout)
        starts, ends = np.searchsorted(past, spans, "right"), np.searchsorted(first, spans, "right")
        return cls(spans // count, Segments(rows.rows, starts, ends - starts))

    def batches(self, most_rows: int) -> Iterator[tuple[Ints, Segments]]:
        """Some windows at a time, each with a copy of its row numbers: the groups, and the windows' rows."""
        batch = (np.cumsum(self.spread.counts) - 1) // most_rows
        for some in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
            layout = Ragged(self.spread.counts[some])
            places = self.spread.starts[some][layout.owner] + _places(layout)
            yield self.group[some], Segments.of(self.spread.rows[places], layout.lengths)


def spans(first: int, last: int, window: Span, step: Span) -> tuple[Ints, Ints]:
    """When each span opens and closes, oldest first. Times are microseconds since 1970."""
    # Months vary in length, so there may be a few more spans than their average gives.
    spare = 3 + 4 * DAY // step.length * bool(window.months)
    count = max(0, (last - first - window.length) // step.length + spare)
    if count > MOST_SPANS:
        raise ConfigError(
            f"rolling.step gives about {count:,} windows for each group, and the limit is {MOST_SPANS:,}. "
            "Take a longer step."
        )
    steps = np.arange(count)[::-1]
    ends = last - steps * step.microseconds
    opens = _months_before(ends, steps * step.months + window.months) - window.microseconds
    return opens[opens >= first], _months_before(ends, steps * step.months)[opens >= first]


def _months_before(times: Ints, months: Ints) -> Ints:
    """From the last day of a month, it is to the last day of another."""
    if not months.any():
        return times
    when = pl.Series(times).cast(pl.Datetime("us"))
    shift = (when == when.dt.month_end()).to_numpy() * DAY
    moved = (
        pl.Series(times + shift).cast(when.dtype).dt.offset_by("-" + pl.Series(months).cast(pl.String) + "mo")
    )
    earlier: Ints = moved.dt.epoch("us").to_numpy() - shift
    return np.maximum.accumulate(earlier)


def _places(layout: Ragged) -> Ints:
    places: Ints = np.arange(layout.size) - layout.starts[layout.owner]
    return places

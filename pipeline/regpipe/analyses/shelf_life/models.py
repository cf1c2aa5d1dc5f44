"""Q1E's three models from each batch's own line, and the time at which a confidence bound meets a limit."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Flags, Floats, Ints, defined
from regpipe.core.distributions import f_upper

MODELS = ("common", "common_slope", "separate")
ROUNDING = 1e-13


@dataclass(frozen=True)
class BatchLines:
    """A line for each batch, through its centre (`time`, `level`)."""

    time: Floats
    level: Floats
    slope: Floats
    weight: Floats  # of the rows behind `level`: their number, if there are no weights
    sxx: Floats  # the sum of squares of the times behind `slope`
    rss: Floats
    df: Floats


def chosen(
    own: BatchLines, study: Ints, alpha: float, pooled_mse: bool
) -> tuple[Ints, BatchLines, list[Floats]]:
    """For each batch: its study's place in `MODELS`, its line under that model, and the two p-values."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(study, values)[study], float)

    count, weight, sxx, rss = map(total, (np.ones(len(study)), own.weight, own.sxx, own.rss))
    slope, df = total(own.sxx * own.slope) / sxx, total(own.df)
    slopes_ss = total(own.sxx * (own.slope - slope) ** 2)
    parallel = BatchLines(own.time, own.level, slope, own.weight, sxx, rss + slopes_ss, df + count - 1)

    time, level = total(own.weight * own.time) / weight, total(own.weight * own.level) / weight
    later, higher = own.time - time, own.level - level
    all_sxx = sxx + total(own.weight * later**2)
    tilt = (sxx * slope + total(own.weight * later * higher)) / all_sxx
    levels_ss = sxx * (slope - tilt) ** 2 + total(own.weight * (higher - tilt * later) ** 2)
    common = BatchLines(time, level, tilt, weight, all_sxx, parallel.rss + levels_ss, df + 2 * (count - 1))
    separate = BatchLines(own.time, own.level, own.slope, own.weight, own.sxx, rss, df) if pooled_mse else own

    noise = ROUNDING**2 * (weight * level**2 + sxx * slope**2)

    def test(ss: Floats, rss: Floats, df: Floats) -> tuple[Floats, Flags]:
        """Results without scatter have no p-value, and differ if they do so at all."""
        p = defined((count > 1) & (rss > noise), f_upper(ss / (count - 1) / (rss / df), count - 1, df))
        return p, np.where(np.isnan(p), (count > 1) & (ss > noise), p < alpha)

    slopes_p, slopes_differ = test(slopes_ss, rss, df)
    levels_p, levels_differ = test(levels_ss, parallel.rss, parallel.df)
    model = np.where(slopes_differ, 2, levels_differ)
    options = zip(*(vars(each).values() for each in (common, parallel, separate)), strict=True)
    lines = BatchLines(*(np.choose(model, each) for each in options))
    return model, lines, [slopes_p, defined(~slopes_differ, levels_p)]


def crossing(lines: BatchLines, waist: Floats, flare: Floats, limit: Floats, side: int) -> Floats:
    """When the bound, √(waist² + flare² (t − time)²) from the line, first meets a limit; infinite if never.

    `side` is 1 for a lower limit and -1 for an upper one.
    """
    room, slope = side * (lines.level - limit), side * lines.slope
    root = np.sqrt(np.maximum((flare * room) ** 2 + waist**2 * (slope**2 - flare**2), 0))
    # Two forms of one root of a quadratic; each is used where it does not cancel.
    after = np.where(
        room * slope < 0,
        (room**2 - waist**2) / (root - room * slope),
        (room * slope + root) / (flare**2 - slope**2),
    )
    nears = (flare - slope) * np.sqrt(lines.sxx / lines.weight) > ROUNDING * np.abs(lines.level)
    life = np.where(nears & np.isfinite(room), np.maximum(lines.time + after, 0), np.inf)
    return np.where(room - slope * lines.time < np.hypot(waist, flare * lines.time), 0, life)

"""A response that repeats one reading."""

import numpy as np

from regpipe.core.arrays import Floats, floats
from regpipe.core.evidence.explanation import Scatter
from regpipe.core.evidence.outliers import without_stretch

SHORTEST_RUN = 3


def longest_run(scatter: Scatter, y: Floats) -> dict[str, Floats]:
    """`ties` counts the other rows that equal the row before. `change` is that of setting the run aside."""
    tied = (y[:, 1:] == y[:, :-1]) & (scatter.present[:, 1:] > 0)
    ties, length, last = np.count_nonzero(tied, axis=1), np.ones(len(y), np.intp), np.zeros(len(y), np.intp)
    change, place = np.full(scatter.q.shape[:2], np.nan), np.arange(1, y.shape[1])
    if (some := np.flatnonzero(ties)).size:
        since = place - np.maximum.accumulate(np.where(tied[some], 0, place), axis=1)
        last[some] = since.argmax(axis=1) + 1
        length[some] = since.max(axis=1) + 1
    ties -= length - 1
    by_chance = scatter.n * (ties / (scatter.n - length + 1)) ** (length - 1)
    first, end = floats(last - length + 1), floats(last)
    if (long := np.flatnonzero((length >= SHORTEST_RUN) & (by_chance < 0.01))).size:
        change[long] = without_stretch(scatter[long], first[long], end[long])
    return {"length": floats(length), "ties": floats(ties), "place": first, "end": end, "change": change}

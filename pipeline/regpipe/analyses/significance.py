"""How small a p-value must be to count, given how many were looked at."""

from collections.abc import Sequence

import numpy as np
import polars as pl

FALSE_DISCOVERY_RATE = 0.05
# With few groups or many real faults, the adjustment alone would flag more than 1% of the sound groups.
LARGEST_P = 0.002
LARGEST_P_IF_GROSS = 0.01


def cutoff(p_values: Sequence[pl.Series]) -> float:
    """The largest p-value that counts, by Benjamini and Hochberg's step-up rule; -1 if none does."""
    tests = sum(p.count() for p in p_values)
    small = np.sort(np.concatenate([p.filter(p <= FALSE_DISCOVERY_RATE).to_numpy() for p in p_values]))
    passing = small[small * tests <= FALSE_DISCOVERY_RATE * np.arange(1, len(small) + 1)]
    return min(float(passing.max(initial=-1)), LARGEST_P)

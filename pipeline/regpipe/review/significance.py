"""How small a p-value must be to count, given how many were looked at."""

import numpy as np
import polars as pl

FALSE_DISCOVERY_RATE = 0.05
# With few groups, or many real faults, the adjustment alone would let through more than 1% of sound groups.
LARGEST_P = 0.002


def cutoff(p_values: pl.Series) -> float:
    """The largest p-value that counts among these; -1 if none does."""
    p = p_values.to_numpy()
    small = np.sort(p[p <= FALSE_DISCOVERY_RATE])
    # Benjamini and Hochberg's step-up rule.
    passing = small[small * np.count_nonzero(p >= 0) <= FALSE_DISCOVERY_RATE * np.arange(1, len(small) + 1)]
    return min(float(passing.max(initial=-1)), LARGEST_P)

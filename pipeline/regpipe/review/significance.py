"""How small a p-value must be to count, given how many were looked at."""

import numpy as np
import polars as pl

from regpipe.tables.adjust import benjamini_hochberg

FALSE_DISCOVERY_RATE = 0.05
# With few groups, or many real faults, the adjustment alone would let through more than 1% of sound groups.
LARGEST_P = 0.002


def cutoff(p_values: pl.Series) -> float:
    """The largest of these p-values that counts; -1 if none does."""
    p = p_values.to_numpy()
    return float(np.max(p[(benjamini_hochberg(p) <= FALSE_DISCOVERY_RATE) & (p <= LARGEST_P)], initial=-1))

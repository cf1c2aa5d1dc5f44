"""P-values adjusted for how many there are."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Floats
from regpipe.model.fits import nulled


def benjamini_hochberg(p: Floats) -> Floats:
    """As R's `p.adjust(p, "BH")`: NaNs stay, and do not count."""
    order = np.argsort(p)[: len(p) - np.count_nonzero(np.isnan(p))]
    scaled = p[order] * (len(order) / np.arange(1, len(order) + 1))
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def with_p_adjusted(coefficients: pl.DataFrame) -> pl.DataFrame:
    p = pl.col("p_value")
    remaining = p.count() - pl.int_range(pl.len())
    adjusted = (
        coefficients.select("term", "p_value")
        .with_row_index("place")
        .drop_nulls()
        .sort(p, descending=True)
        .select("place", (p * (p.count() / remaining)).cum_min().over("term"))
    )
    values = np.full(coefficients.height, np.nan)
    values[adjusted["place"].to_numpy()] = adjusted["p_value"].to_numpy()
    return coefficients.select(pl.exclude("reference"), nulled(values).alias("p_adjusted"), "reference")

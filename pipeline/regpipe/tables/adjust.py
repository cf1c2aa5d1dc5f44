"""P-values adjusted for how many there are."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Floats, Ints, stable_order
from regpipe.core.blocks import Segments, blocks
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP


def benjamini_hochberg(p: Floats, family: Ints) -> Floats:
    """As R's `p.adjust(p, "BH")` within each family. NaNs stay, and do not count."""
    adjusted, sizes = np.empty(len(p)), np.bincount(family)
    for block in blocks(Segments.of(stable_order(family), sizes), np.flatnonzero(sizes), 1):
        rows, present = block.rows(), block.present()
        own = np.where(present, p[rows], np.nan)
        order = np.argsort(np.fmin(own, 2), axis=1)[:, ::-1]  # a NaN would slow the sort down
        scaled = np.take_along_axis(own, order, axis=1)
        scaled *= np.count_nonzero(own >= 0, axis=1)[:, None] / np.arange(block.size, 0, -1)
        np.put_along_axis(own, order, np.fmin.accumulate(scaled, axis=1), axis=1)
        adjusted[rows[present]] = own[present]
    return adjusted


def with_p_adjusted(coefficients: pl.DataFrame, sets: Ints) -> pl.DataFrame:
    """A family is one term in one set of groups. `sets` is by group."""
    term = coefficients["term"]
    family = term.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy().astype(np.intp)
    if sets.any():
        family = np.unique(family * len(sets) + sets[coefficients[GROUP].to_numpy()], return_inverse=True)[1]
    adjusted = nulled(benjamini_hochberg(coefficients["p_value"].to_numpy(), family))
    *before, reference = coefficients
    return pl.DataFrame([*before, adjusted.alias("p_adjusted"), reference])

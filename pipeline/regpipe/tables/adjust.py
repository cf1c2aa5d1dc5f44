"""P-values adjusted for how many there are."""

import numpy as np
import polars as pl

from regpipe.core.arrays import Floats, Ints
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP


def benjamini_hochberg(p: Floats, family: Ints) -> Floats:
    """As R's `p.adjust(p, "BH")` within each family. NaNs stay, and do not count."""
    known = np.flatnonzero(~np.isnan(p))
    order = known[np.argsort(-p[known])]
    order = order[np.argsort(family[order].astype(np.min_scalar_type(family.max(initial=0))), kind="stable")]
    family = family[order]
    sizes = np.bincount(family)
    rank = np.cumsum(sizes)[family] - np.arange(len(order))
    # Complex numbers compare by real part first, so the running minimum starts afresh in each family.
    scaled = np.empty(len(order), complex)
    scaled.real, scaled.imag = -family, p[order] * (sizes[family] / rank)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled).imag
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

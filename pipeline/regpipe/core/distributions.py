"""Tail areas and quantiles. Each is NaN where its degrees of freedom are not positive."""

import numpy as np
from scipy import special

from regpipe.core.arrays import Floats


def t_two_sided(t: Floats, df: Floats) -> Floats:
    p: Floats = 2 * special.stdtr(df, -np.abs(t))
    return p


def t_critical(level: float, df: Floats) -> Floats:
    distinct, position = np.unique(df, return_inverse=True)
    critical: Floats = -special.stdtrit(distinct, (1 - level) / 2)[position]
    return critical


def f_upper(f: Floats, df: Floats | float, df_residual: Floats | float) -> Floats:
    p: Floats = special.fdtrc(df, df_residual, f)
    return p


def chi_squared_upper(statistic: Floats, df: Floats) -> Floats:
    p: Floats = np.where(df == 1, special.erfc(np.sqrt(statistic / 2)), np.nan)  # 40 times as fast
    several = df > 1
    p[several] = special.chdtrc(df[several], statistic[several])
    return p


def normal_two_sided(z: Floats) -> Floats:
    p: Floats = special.erfc(np.abs(z) / np.sqrt(2))
    return p

"""A misfit as an explanation: how much of the scatter would go if the fit allowed for it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import special

from regpipe.core.arrays import Flags, Floats, Ints, Matrix, gram, in_order, matvec, vecmat
from regpipe.core.diagnostics import durbin_watson

RIDGE = 1e-10  # leaves alone a coefficient of which the rows that are kept say nothing


@dataclass(frozen=True, eq=False, repr=False)
class ByGroup:
    """Arrays whose first axis is the group, so that a dear step can be taken for a few groups alone."""

    def __getitem__(self, groups: Flags | Ints) -> Self:
        arrays = (getattr(self, each.name) for each in fields(self))
        return type(self)(*(None if each is None else each[groups] for each in arrays))


@dataclass(frozen=True, eq=False, repr=False)
class Scatter(ByGroup):
    q: Matrix  # the design's orthonormal columns
    residual: Floats  # weighted, and of length 1
    root_weight: Floats
    present: Floats
    n: Floats
    df: Floats
    least: Floats  # the variance that rounding the data explains, on the residuals' scale

    def in_order(self, order: Ints) -> "Scatter":
        rows = {
            name: np.take_along_axis(getattr(self, name), order, axis=1)
            for name in ("residual", "root_weight", "present")
        }
        return replace(self, q=in_order(self.q, order), **rows)

    def log_p(self, left: Floats, terms: Floats | float, log_tries: Floats | float) -> Floats:
        """The F test of further terms that leave this share, with Bonferroni's correction for the search."""
        df = self.df - terms
        left = np.clip(left, df * self.least, 1)
        # The tail's leading term stands in where it is plainly large, and where it would underflow.
        log_p = df / 2 * np.log(left)
        exact = np.flatnonzero((log_p + log_tries < 0) & (log_p > -600) & (terms != 2))  # for 2 it is all
        log_p[exact] = np.log(special.betainc(df[exact] / 2, (self.df - df)[exact] / 2, left[exact]))
        return np.where(df >= 1, np.minimum(log_p + log_tries, 0), np.nan)

    def refit(self, kept: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """On the kept rows alone: the change to the fit, along `q`, and every row's new residual."""
        change = solved(gram(self.q, kept), matvec(self.q, residual * kept))
        return change, residual - vecmat(change, self.q)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(ByGroup):
    left: Floats  # the share of the residual sum of squares
    terms: Floats  # the degrees of freedom that it takes
    log_p: Floats
    place: Floats  # of the worst row, or of a stretch's first
    end: Floats  # of a stretch's last row
    amount: Floats  # how far off those rows are, on the residuals' scale
    change: Floats  # to the fit, along `q`

    def improve(self, groups: Ints, other: "Explanation") -> None:
        """In place: `other`, which holds these groups, wherever it is the surer."""
        surer = other.log_p < np.nan_to_num(self.log_p[groups])
        for each in fields(self):
            getattr(self, each.name)[groups[surer]] = getattr(other, each.name)[surer]


def solved(square: Floats, products: Floats) -> Floats:
    """Normal equations, for columns no longer than 1."""
    solution = np.linalg.solve(square + RIDGE * np.eye(square.shape[1]), products[..., None])
    return np.asarray(solution[..., 0], np.float64)


def correlation(residual: Floats, present: Floats) -> Floats:
    """Of neighbouring rows, from Durbin and Watson's statistic."""
    return 1 - durbin_watson(residual, present) / 2

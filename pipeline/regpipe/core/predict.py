"""A fitted line, kept in the centred form in which it predicts without cancellation."""

from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Floats, defined, matmul, vecmat
from regpipe.core.covariance import Covariance
from regpipe.core.problem import Columns
from regpipe.core.solve import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    centre: Floats
    centred: Floats  # coefficients, with the response's centre in the intercept; NaN where aliased
    basis: Floats  # R⁻¹, with the relations in the aliased columns
    slack: Floats  # how far one row may stray from each relation

    @classmethod
    def of(cls, fit: Solution) -> "Predictor":
        centred = defined(fit.qr.kept, fit.centred)
        centred[:, 0] += fit.problem.y_centre
        slack = 10 * fit.qr.slack / np.sqrt(fit.problem.total_weight)[:, None]
        return cls(fit.problem.centre, centred, fit.qr.r_inverse + fit.qr.relations, slack)

    def predict(self, new: Columns, errors: Covariance | None) -> tuple[Floats, Floats]:
        """The fit and its standard error. NaN for a row that breaks a relation which held in the data."""
        x, aliased = new.less(self.centre), np.isnan(self.centred)
        fitted = vecmat(np.where(aliased, 0, self.centred), x)
        if aliased.any():
            allowed = self.slack[:, None] + 1e-9 * (np.abs(x).mT @ np.abs(self.basis))
            fitted[((np.abs(matmul(x.mT, self.basis)) > allowed) & aliased[:, None]).any(axis=2)] = np.nan
        if errors is None:
            return fitted, np.full_like(fitted, np.nan)
        error = errors.standard_error(matmul(x.mT, self.basis) * ~aliased[:, None])
        return fitted, defined(~np.isnan(fitted), error)

    def partial_columns(self, rows: Columns) -> Floats:
        """Each column with all the others regressed out: X (X'WX)⁻¹ eⱼ over that matrix's diagonal."""
        r_inverse = self.basis * ~np.isnan(self.centred)[:, None]
        q = r_inverse.mT @ rows.less(self.centre)
        partial: Floats = r_inverse @ q / (r_inverse**2).sum(axis=2, keepdims=True)
        return partial

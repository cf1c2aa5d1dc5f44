"""What R's `summary`, `confint`, `logLik` and `anova` say about a fit."""

import numpy as np

from regpipe.core.arrays import Floats, Ints, defined, dot, floats, inverse_or_zero, norm, vecmat, zeros
from regpipe.core.covariance import Covariance
from regpipe.core.distributions import f_upper, t_critical, t_two_sided
from regpipe.core.solve import Solution, solve

# In an exact fit t is infinite, and p is zero, for a term this many times larger than rounding.
BEYOND_ROUNDING = 1e3


def coefficients(fit: Solution, errors: Covariance, level: float) -> dict[str, Floats]:
    estimate = defined(fit.qr.kept, fit.estimate)
    std_error = defined(fit.qr.kept, errors.standard_error(fit.r_inverse))
    statistic = defined(std_error > 0, estimate / std_error)
    p_value = t_two_sided(statistic, errors.df[:, None])
    if (exact := std_error == 0).any():
        noise = norm(fit.r_inverse) * fit.rounding[:, None]
        p_value[exact & (np.abs(estimate) > BEYOND_ROUNDING * noise) & ~fit.constant[:, None]] = 0
    margin = std_error * t_critical(level, errors.df)[:, None]
    return {
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": p_value,
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


def goodness(fit: Solution) -> dict[str, Floats]:
    problem, n = fit.problem, fit.problem.n
    total_length = defined(~fit.constant, np.hypot(fit.explained_length, fit.residual_length))
    unexplained = (fit.residual_length / total_length) ** 2
    log_lik = -n * (np.log(fit.residual_length) + (np.log(2 * np.pi / n) + 1) / 2)
    if problem.weights is not None:
        log_lik += dot(np.log(problem.weights + (1 - problem.present)), problem.present) / 2
    return {
        "r_squared": (fit.explained_length / total_length) ** 2,
        "adj_r_squared": 1 - unexplained * (n - problem.intercept) / fit.df_residual,
        "sigma": fit.sigma,
        "df": fit.df_model,
        "df_residual": fit.df_residual,
        "log_lik": log_lik,
        "aic": 2 * (fit.rank + 1) - 2 * log_lik,
        "bic": np.log(n) * (fit.rank + 1) - 2 * log_lik,
        "deviance": fit.residual_length**2,
    }


def overall_test(fit: Solution, errors: Covariance, p_values: Floats) -> dict[str, Floats]:
    """That all terms but the intercept are zero. R⁻¹ is triangular, so that is: their effects are zero.

    For a single term it is that term's own test, whose p-value is in `p_values`.
    """
    first = int(fit.problem.intercept)
    if errors.meat is None:
        chi_squared = (fit.explained_length / fit.sigma) ** 2
    else:
        effects = fit.effects[:, first:] / fit.residual_length[:, None]
        kept = floats(fit.qr.kept[:, first:])
        chi_squared = _wald(effects, errors.meat[:, first:, first:], kept, fit.df_residual)
    statistic = defined(fit.residual_length > 0, chi_squared / fit.df_model)
    if p_values.shape[1] == first + 1:
        p_value = defined(~np.isnan(statistic), p_values[:, first])
    else:
        p_value = f_upper(statistic, fit.df_model, errors.df)
    p_value[(fit.sigma == 0) & (fit.explained_length > BEYOND_ROUNDING * fit.rounding)] = 0
    return {"statistic": statistic, "p_value": p_value}


def _wald(effects: Floats, meat: Floats, kept: Floats, df: Floats) -> Floats:
    """NaN where the covariance is singular, as it is with fewer clusters than terms."""
    meat = meat * df[:, None, None] + np.eye(kept.shape[1]) * (1 - kept)[:, None]
    variances, directions = np.linalg.eigh(np.nan_to_num(meat, posinf=0, neginf=0))
    along = vecmat(effects, directions)
    return defined(variances.min(axis=1, initial=1) > 1e-13, dot(along, along / variances) * df)


def sums_of_squares(fit: Solution, term_of_column: Ints, terms: int) -> dict[str, Floats]:
    """Sequential, by term: (groups, terms). The intercept's term is -1."""
    df, sumsq = zeros(len(fit.effects), terms), zeros(len(fit.effects), terms)
    effects, kept = fit.problem.in_sequence(fit.effects), floats(fit.qr.kept)
    for term in range(terms):
        own = slice(*term_of_column.searchsorted([term, term + 1]))
        df[:, term], sumsq[:, term] = dot(kept[:, own], kept[:, own]), dot(effects[:, own], effects[:, own])
    return {"df": df, "sumsq": sumsq}


def five_summaries(fit: Solution) -> dict[str, Floats]:
    """The means, standard deviations and correlation that give a straight line by hand."""
    if not fit.problem.intercept:
        fit = solve(fit.problem.with_intercept())
    problem, varies = fit.problem, fit.qr.kept[:, 1]
    length_x = inverse_or_zero(fit.qr.r_inverse[:, 1, 1], varies)
    length_y = np.hypot(fit.explained_length, fit.residual_length)
    divisor = np.sqrt(problem.total_weight * (problem.n - 1) / problem.n)
    return {
        "mean_x": problem.centre[:, 1],
        "mean_y": problem.y_centre,
        "sd_x": length_x / divisor,
        "sd_y": length_y / divisor,
        "r": defined(varies, fit.effects[:, 1] / length_y),
    }

"""Fits one block of groups, and works out the numbers of the result tables."""

from dataclasses import dataclass, field, replace

import numpy as np

from regpipe.core import diagnostics, inference
from regpipe.core.arrays import Floats, Ints, defined, floats
from regpipe.core.covariance import Covariance, covariance
from regpipe.core.huber import huber
from regpipe.core.influence import Influence, influence
from regpipe.core.predict import Predictor
from regpipe.core.problem import Problem
from regpipe.core.qr import QR
from regpipe.core.solve import Solution, solve


@dataclass(frozen=True)
class Options:
    standard_errors: str
    lags: int | None
    level: float
    terms: int
    one_predictor: bool
    huber: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class BlockStatistics:
    by_group: dict[str, Floats]
    by_column: dict[str, Floats]
    by_pair: dict[str, Floats]  # (groups, columns, columns)
    by_term: dict[str, Floats]
    by_row: dict[str, Floats]


@dataclass
class BlockFit:
    """What further tests of a block can start from. A Huber fit has only the solution."""

    solution: Solution
    influence: Influence = field(init=False)
    bend: diagnostics.Bend = field(init=False)
    unweighted: QR = field(init=False)  # spread is modelled on the predictors as they are, not as weighted
    repeats: diagnostics.Repeats = field(init=False)


@np.errstate(all="ignore")
def fit_block(
    problem: Problem, term_of_column: Ints, clusters: Ints | None, cells: np.ndarray | None, options: Options
) -> tuple[BlockFit, BlockStatistics]:
    """Without `cells`, it leaves out the diagnostics."""
    fit = solve(problem)
    if options.huber:
        return _huber_block(fit, options)
    kept = BlockFit(fit)
    rows = kept.influence = influence(fit)
    errors = covariance(fit, rows.hat, options.standard_errors, clusters, options.lags)
    by_column, by_pair = _estimates(fit, errors, options.level)
    return kept, BlockStatistics(
        by_group={
            **inference.goodness(fit),
            **inference.overall_test(fit, errors, by_column["p_value"]),
            **(inference.five_summaries(fit) if options.one_predictor else {}),
            **({} if cells is None else _diagnosed(kept, cells)),
            "residual_length": fit.residual_length,
            "rounding": fit.rounding,
            "df_tests": errors.df,
            "constant": floats(fit.constant),
        },
        by_column=by_column,
        by_pair=by_pair,
        by_term=inference.sums_of_squares(fit, term_of_column, options.terms),
        by_row={
            ".resid": fit.residual if problem.weights is None else fit.residual / problem.root_weight,
            ".hat": rows.hat,
            ".sigma": rows.sigma,
            ".cooksd": rows.cooksd,
            ".std_resid": rows.std_resid,
        },
    )


def _diagnosed(kept: BlockFit, cells: np.ndarray) -> dict[str, Floats]:
    fit, problem = kept.solution, kept.solution.problem
    kept.unweighted = fit.qr if problem.weights is None else replace(problem, weights=None).decomposed()[0]
    kept.bend, kept.repeats = diagnostics.reset(fit), diagnostics.repeats(fit, cells)
    return {
        "bp_p_value": diagnostics.breusch_pagan(fit, kept.unweighted.span),
        "reset_p_value": kept.bend.p_value,
        "durbin_watson": diagnostics.durbin_watson(fit.unit_residual, problem.present),
        "outlier_p_value": diagnostics.bonferroni_outlier(fit, kept.influence),
        "lack_of_fit_p_value": kept.repeats.p_value,
    }


def _estimates(
    fit: Solution, errors: Covariance, level: float
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The coefficients and what a prediction needs: by column, and by pair of columns."""
    line = Predictor.of(fit)
    by_column = {"centre": line.centre, "centred": line.centred, "slack": line.slack}
    by_pair = {"basis": line.basis} | ({} if errors.meat is None else {"meat": errors.meat})
    return inference.coefficients(fit, errors, level) | by_column, by_pair


def _huber_block(start: Solution, options: Options) -> tuple[BlockFit, BlockStatistics]:
    """The fit of the pseudo-values, without what only least squares defines."""
    found = huber(start)
    fit = solve(found.pseudo)
    df = fit.df_residual
    by_column, by_pair = _estimates(fit, Covariance(None, fit.residual_length, df, df), options.level)
    for name in ("std_error", "statistic", "p_value", "conf_low", "conf_high"):
        by_column[name][found.collapsed] = np.nan
    return BlockFit(fit), BlockStatistics(
        by_group={
            "df": fit.df_model,
            "df_residual": df,
            "df_tests": df,
            "rounding": fit.rounding,
            **(inference.five_summaries(start) if options.one_predictor else {}),
            "sigma": defined(start.df_residual > 0, found.scale),
            "residual_length": defined(~found.collapsed, fit.residual_length),
            "constant": floats(start.constant),
            "converged": floats(found.converged),
            "collapsed": floats(found.collapsed),
        },
        by_column=by_column,
        by_pair=by_pair,
        by_term={},
        by_row={
            ".resid": found.residual / start.problem.root_weight,
            ".std_resid": found.residual / found.scale[:, None],
            ".weight": found.weight,
        },
    )

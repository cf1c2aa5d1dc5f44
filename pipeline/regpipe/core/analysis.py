"""Everything that regpipe computes for one block of groups."""

from dataclasses import dataclass, replace

import numpy as np

from regpipe.core import diagnostics, evidence, inference
from regpipe.core.arrays import Floats, Ints, floats
from regpipe.core.covariance import covariance
from regpipe.core.influence import Influence, influence
from regpipe.core.predict import Line
from regpipe.core.problem import Problem
from regpipe.core.solve import Solution, solve


@dataclass(frozen=True)
class Options:
    standard_errors: str
    lags: int | None
    level: float
    terms: int
    one_predictor: bool
    for_findings: bool  # and only for those:
    in_time_order: bool
    has_factors: bool
    has_float32: bool


@dataclass(frozen=True)
class Analysis:
    by_group: dict[str, Floats]
    by_column: dict[str, Floats]
    by_pair: dict[str, Floats]  # (groups, columns, columns)
    by_term: dict[str, Floats]
    by_row: dict[str, Floats]


@np.errstate(all="ignore")
def analyse(problem: Problem, term_of_column: Ints, clusters: Ints | None, options: Options) -> Analysis:
    fit = solve(problem)
    rows = influence(fit)
    errors = covariance(fit, rows.hat, options.standard_errors, clusters, options.lags)
    line = Line.of(fit)
    return Analysis(
        by_group={
            **inference.goodness(fit),
            **inference.overall_test(fit, errors),
            **(inference.five_summaries(fit) if options.one_predictor else {}),
            **_scrutiny(fit, rows, options),
            "residual_length": fit.residual_length,
            "rounding": fit.rounding,
            "df_tests": errors.df,
            "constant": floats(fit.constant),
        },
        by_column={
            **inference.coefficients(fit, errors, options.level),
            "centre": line.centre,
            "centred": line.centred,
            "slack": line.slack,
        },
        by_pair={"basis": line.basis} | ({} if errors.meat is None else {"meat": errors.meat}),
        by_term=inference.sums_of_squares(fit, term_of_column, options.terms),
        by_row={
            ".resid": fit.residual if problem.weights is None else fit.residual / problem.root_weight,
            ".hat": rows.hat,
            ".sigma": rows.sigma,
            ".cooksd": rows.cooksd,
            ".std_resid": rows.std_resid,
        },
    )


def _scrutiny(fit: Solution, rows: Influence, options: Options) -> dict[str, Floats]:
    # Spread is modelled on the predictors as they are, not as weighted.
    unweighted = fit.qr if fit.problem.weights is None else replace(fit.problem, weights=None).decomposed()[0]
    bend = diagnostics.reset(fit)
    found = {
        "bp_p_value": diagnostics.breusch_pagan(fit, unweighted.q),
        "reset_p_value": bend.p_value,
        "durbin_watson": diagnostics.durbin_watson(fit.unit_residual, fit.problem.present),
        "outlier_p_value": diagnostics.bonferroni_outlier(fit, rows),
    }
    if not options.for_findings:
        return found
    grain = evidence.grain(fit, rows, options.has_float32)
    return found | {
        "grain": grain,
        "bend_share": bend.share,
        **evidence.outlier(fit, rows, grain),
        **evidence.several_outliers(fit, rows, grain),
        **evidence.lever(fit, rows, grain, options.has_factors),
        **evidence.spread(fit, rows, unweighted.q),
        **(evidence.runs(fit, found["durbin_watson"], bend) if options.in_time_order else {}),
    }

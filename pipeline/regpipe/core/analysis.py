"""Everything that regpipe computes for one block of groups."""

from dataclasses import dataclass

import numpy as np

from regpipe.core import inference
from regpipe.core.arrays import Floats, Ints, floats
from regpipe.core.covariance import covariance
from regpipe.core.diagnostics import diagnostics, leverage
from regpipe.core.influence import influence
from regpipe.core.predict import Line
from regpipe.core.problem import Problem
from regpipe.core.solve import solve


@dataclass(frozen=True)
class Options:
    standard_errors: str
    lags: int | None
    level: float
    terms: int
    one_predictor: bool
    in_time_order: bool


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
            **diagnostics(fit, rows, options.in_time_order),
            **leverage(fit, rows),
            "outlier_place": floats(rows.worst_row),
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

"""The `findings` table: all that is worth a look, with the groups ranked by how much they need one."""

from collections.abc import Sequence

import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.review import misfit, peers
from regpipe.review.significance import cutoff
from regpipe.review.wording import finding
from regpipe.schema.names import NOT_FITTED
from regpipe.tables.summary import Summary, with_keys

NOT_FITTED_URGENCY = 3.0


def findings(
    summary: Summary,
    model: ModelConfig,
    design: Design,
    others: Sequence[pl.DataFrame] = (),
    keys: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """`others` are the findings of checks and changes; `keys` then has the groups that are gone, too."""
    groups = misfit.with_p_values(summary.glance.hstack(summary.evidence.drop(GROUP)), model)
    df_tests = summary.evidence["df_tests"].gather(summary.coefficients[GROUP])
    slopes = peers.with_peers(summary.coefficients.with_columns(df_tests), design)
    # One family for all tests of all groups, so that a night without faults is silent 19 times in 20.
    limit = cutoff(pl.concat([*(groups[name] for name in misfit.P_VALUES), slopes["p"]]))
    found = pl.concat(
        [
            _not_fitted(groups, design),
            *others,
            *misfit.misfits(groups, design, model.weights is not None, limit),
            peers.unlike_others(slopes, limit.usual),
        ]
    )
    ranked = (
        found.with_columns(need=pl.col("urgency").max().over(GROUP), count=pl.len().over(GROUP))
        .sort("need", "count", GROUP, "urgency", descending=[True, True, False, True], maintain_order=True)
        .select(
            GROUP, "finding", "message", (pl.col(GROUP).rle_id().cast(pl.Int64) + 1).alias(".rank"), ".row"
        )
    )
    return with_keys(ranked, summary.keys if keys is None else keys)


def _not_fitted(groups: pl.DataFrame, design: Design) -> pl.DataFrame:
    no_fit = pl.col("status").is_in(NOT_FITTED)
    no_term_left = (pl.col("df") == 0) & bool(design.formula.terms)
    message = pl.format(
        "{}: {}. Check this group's rows.",
        pl.when(no_fit)
        .then(pl.lit("The group was not fitted"))
        .otherwise(pl.lit("No predictor could be fitted")),
        "note",
    )
    return groups.filter(no_fit | no_term_left).select(finding("not_fitted", message, NOT_FITTED_URGENCY))

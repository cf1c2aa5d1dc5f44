"""The estimates of the groups that have moved, over the kept runs. A run carries them, to render alone."""

from itertools import islice

import polars as pl

from regpipe.analyses.changes.numbering import number_groups, numbered, same_model
from regpipe.analyses.fleet import Fleet
from regpipe.model.groups import GROUP

MOST_RUNS = 30
COLUMNS = ("term", "estimate", "conf_low", "conf_high")


def history(fleet: Fleet, moved: pl.DataFrame) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Of each `.group` and `term` that has moved, oldest first; and the earlier runs' ids, newest first."""
    wanted, model, ids = moved.select(pl.col(GROUP).cast(pl.Int64), "term"), fleet.model, []
    tables = [
        fleet.coefficients.select(pl.col(GROUP).cast(pl.Int64), *COLUMNS).join(
            wanted, on=wanted.columns, how="semi"
        )
    ]
    for run in islice(fleet.around.earlier, MOST_RUNS):
        if not same_model(model, run.model) or not (groups := number_groups(fleet.keys, model, run)):
            break
        tables.append(
            numbered(run, "coefficients", groups[1], *COLUMNS).join(wanted, on=wanted.columns, how="semi")
        )
        ids.append(run.manifest.run_id)
    table = pl.concat((each.with_columns(runs_ago=ago) for ago, each in enumerate(tables)), how="diagonal")
    return table.sort(GROUP, -pl.col("runs_ago")), tuple(ids)

"""Finds this run's groups in an earlier one."""

import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.model.groups import GROUP
from regpipe.model.keys import retyped, spelled
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import beside_keys, result_keys


def same_model(a: ModelConfig, b: ModelConfig) -> bool:
    """Whether estimates and errors mean the same. Spacing, the order of a sum and `level` do not matter."""

    def meaning(model: ModelConfig) -> object:
        formula = model.parsed
        terms = (formula.response, formula.intercept, set(formula.terms), set(formula.offsets))
        errors = (model.standard_errors, model.cluster, model.lags)
        reference = {column: str(level) for column, level in model.reference.items()}
        return terms, model.parsed_weights, set(model.group_by), reference, errors

    return meaning(a) == meaning(b)


def number_groups(
    keys: pl.DataFrame, model: ModelConfig, previous: SavedRun
) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Both runs' groups under one numbering; and the previous run's keys, each with its number."""
    keys = keys.with_columns(pl.col(GROUP).cast(pl.Int64))
    names = dict(zip(model.group_by, result_keys(model.group_by), strict=True))
    if not names:
        return keys, keys
    before = previous.scan("glance").select(previous.keys).collect()
    # Last night's CSV can be tonight's Parquet file, with other types and so other spellings.
    for by_value in (any(keys.schema[key] != before.schema[own] for key, own in names.items()), False):
        now = pl.DataFrame({key: spelled(keys[key], by_value) for key in names})
        then = pl.DataFrame({key: spelled(before[own], by_value) for key, own in names.items()})
        if not by_value or (now.is_unique().all() and then.is_unique().all()):
            break
    now = now.with_columns(keys[GROUP])
    known = then.join(now, on=list(names), how="left", nulls_equal=True, maintain_order="left")[GROUP]
    before = before.with_columns(
        known.fill_null(known.is_null().cum_sum().cast(pl.Int64) + (keys.height - 1))
    )
    gone = before.filter(known.is_null()).select(GROUP, **names)
    columns = [retyped(gone[name], dtype) for name, dtype in keys.schema.items()]
    if any(each is None for each in columns):
        return None
    return pl.concat([keys, pl.DataFrame(columns)]), before


def numbered(run: SavedRun, table: str, before: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Those `columns` that the table has, with `.group` from `before`. ".range" stands for ".range:x" too."""
    rows, named = run.scan(table), {beside_keys(name, run.keys): name for name in columns}
    kept = [
        name for name in rows.collect_schema() if name not in run.keys and name.partition(":")[0] in named
    ]
    if run.keys:
        rows = rows.join(before.lazy(), on=run.keys, nulls_equal=True, maintain_order="left")
    else:
        rows = rows.join(before.lazy(), how="cross", maintain_order="left")
    return rows.select(GROUP, *kept).rename(named, strict=False).collect()

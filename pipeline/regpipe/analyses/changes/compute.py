"""Compares each estimate with the previous run's."""

from dataclasses import replace

import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.significance import cutoff
from regpipe.config.model import ModelConfig
from regpipe.core.distributions import t_two_sided
from regpipe.model.design import Design
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.keys import retyped, spelled
from regpipe.model.naming import INTERCEPT
from regpipe.runs.manifest import SAME_INPUT, Comparison
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import result_keys
from regpipe.tables.meaning import with_meaning
from regpipe.tables.part import Part

GONE_URGENCY = 2.0
COLUMNS = ("term", "estimate", "std_error", "p_value", "reference")


class Changes(Computation[None]):
    def in_partition(self, part: Part) -> Frames:
        return {"groups": part.keys.select(GROUP, constant=nulled(part.results.group("constant")))}

    def across(self, fleet: Fleet, own: Frames) -> Output:
        if (previous := fleet.around.previous) is None:
            return Output()
        compared = _compare(fleet, own["groups"], self.design, previous)
        now, then = (
            sorted(each.sha256 for each in account.inputs)
            for account in (fleet.around.account, previous.manifest.data)
        )
        comparison = Comparison(
            state="compared" if compared else "model_changed",
            previous_run=previous.manifest.run_id,
            same_input=now == then,
        )
        notices = [SAME_INPUT] * comparison.same_input
        return replace(compared or Output(), notices=notices, manifest={"comparison": comparison})


def _same_model(a: ModelConfig, b: ModelConfig) -> bool:
    """Whether estimates and errors mean the same. Spacing, the order of a sum and `level` do not matter."""

    def meaning(model: ModelConfig) -> object:
        formula = model.parsed
        terms = (formula.response, formula.intercept, set(formula.terms), set(formula.offsets))
        errors = (model.standard_errors, model.cluster, model.lags)
        reference = {column: str(level) for column, level in model.reference.items()}
        return terms, model.parsed_weights, set(model.group_by), reference, errors

    return meaning(a) == meaning(b)


def _compare(fleet: Fleet, own: pl.DataFrame, design: Design, previous: SavedRun) -> Output | None:
    """None if the model has changed, or the groups are now keyed by another kind of value."""
    model = fleet.model
    numbered = _number_groups(fleet.keys, model, previous) if _same_model(model, previous.model) else None
    if numbered is None:
        return None
    keys, before = numbered

    def estimates(coefficients: pl.DataFrame, fits: pl.DataFrame) -> pl.DataFrame:
        # What scale() and poly() learned from the group's rows sets the units of its coefficients.
        learned = [
            pl.col(name).arr.to_list() for name in sorted(fits.columns) if name.startswith(".constants:")
        ]
        basis = pl.concat_list(learned).list.eval(pl.element().round_sig_figs(9).round(12)) if learned else 0
        described = with_meaning(coefficients.select(GROUP, *COLUMNS), design)
        return described.join(
            fits.select(GROUP, df=".df_tests", basis=basis), on=GROUP, maintain_order="left"
        )

    now = estimates(fleet.coefficients, fleet.fits_table)
    now = now.with_columns(own["constant"].gather(now[GROUP]))
    of_fits = pl.selectors.by_name(*previous.keys, ".df_tests") | pl.selectors.starts_with(".constants:")
    then = estimates(
        _numbered(previous.scan("coefficients").select(*previous.keys, *COLUMNS), before),
        _numbered(previous.scan("fits").select(of_fits), before),
    )
    both = (
        now.drop_nulls("estimate")
        .with_row_index("order")
        .join(then.drop_nulls("estimate"), on=[GROUP, "term"], how="full", coalesce=True, suffix="_then")
        .sort(GROUP, "order", "term", nulls_last=True)
        .rename({"estimate_then": "previous"})
    )
    both = _with_change(both)
    gone = found("gone", keys.filter(pl.col(GROUP) >= fleet.keys.height).select(GROUP), GONE_URGENCY)
    table = both.select(GROUP, "term", "change", "previous", "estimate")
    return Output({"changes": table}, [_moved(both), gone], keys=keys)


def _with_change(both: pl.DataFrame) -> pl.DataFrame:
    """`change` is null where it cannot be judged: without errors, or where the term has changed its sense."""
    shift = pl.col("estimate") - pl.col("previous")
    error = (pl.col("std_error") ** 2 + pl.col("std_error_then") ** 2).sqrt()
    comparable = (pl.col("meaning") == pl.col("meaning_then")) & (pl.col("basis") == pl.col("basis_then"))
    share = (pl.col("std_error") / error) ** 2
    test = both.select(
        t=pl.when(comparable).then(shift / error),
        df=(1 / (share**2 / pl.col("df") + (1 - share) ** 2 / pl.col("df_then"))).fill_nan(1),  # Welch's
    )
    both = both.with_columns(p=nulled(t_two_sided(test["t"].to_numpy(), test["df"].to_numpy())))
    # In an exact fit, a term without a p-value is zero but for rounding.
    both_zero = (error == 0) & pl.col("p_value").is_null() & pl.col("p_value_then").is_null()
    both_zero &= (pl.col("term") != INTERCEPT) | (pl.col("constant") == 0)
    same = (shift.abs() <= 1e-9 * pl.col("previous").abs()) | both_zero.fill_null(False)
    return both.with_columns(
        change=pl.when(pl.col("previous").is_null())
        .then(pl.lit("new"))
        .when(pl.col("estimate").is_null())
        .then(pl.lit("gone"))
        .when((pl.col("p") <= cutoff(both["p"]).usual) & ~same)
        .then(pl.lit("moved"))
        .when(pl.col("p").is_not_null() | same)
        .then(pl.lit("steady"))
    )


def _moved(both: pl.DataFrame) -> Found:
    """One finding for a group: about its clearest slope, or else its intercept."""
    moved = (
        both.filter(pl.col("change") == "moved")
        .with_columns(others=pl.len().over(GROUP) - 1)
        .sort(pl.col("term") == INTERCEPT, "p", maintain_order=True)
        .unique(GROUP, keep="first")
    )
    relative = (pl.col("estimate") - pl.col("previous")).abs() / (
        pl.col("estimate").abs() + pl.col("previous").abs()
    )
    return found("moved", moved, 1 + relative / 2, term="term", alone=pl.col("others") == 0)


def _number_groups(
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


def _numbered(table: pl.LazyFrame, before: pl.DataFrame) -> pl.DataFrame:
    keys = [name for name in before.columns if name != GROUP]
    joined = (
        table.join(before.lazy(), on=keys, nulls_equal=True)
        if keys
        else table.join(before.lazy(), how="cross")
    )
    return joined.drop(keys).collect()

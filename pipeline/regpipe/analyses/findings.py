"""Findings as data, and the tables `findings` and `common`: worded, and ranked by the need for a look."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.analyses.standing_out import MANY, SET, SMALLEST_FLEET
from regpipe.analyses.wording import worded
from regpipe.core.arrays import Ints
from regpipe.model.groups import GROUP

# What a finding may say of itself besides its figures.
PARTICULARS = {".row": pl.Int64, ".term": pl.String, ".time": pl.String, ".until": pl.String}
PARTICULARS |= {".subject": pl.String}
SCHEMA = {GROUP: pl.Int64, "finding": pl.String, "message": pl.String, **PARTICULARS}
SCHEMA |= {".urgency": pl.Float64, ".audience": pl.String}
BEFORE_MISFITS = 1e6  # an urgency that no size reaches
COMMON_SHARE = 0.2  # of a fleet; from about here its quartiles hide a fault
AS_BEFORE = " The previous run found this too."


@dataclass(frozen=True, eq=False, repr=False)
class Found:
    """Findings of one kind: a row for each, with `.group`, `.urgency` and the figures of its message."""

    kind: str
    rows: pl.DataFrame


def found(
    kind: str,
    groups: pl.DataFrame,
    urgency: pl.Expr | float,
    **figures: pl.Expr | pl.Series | str | float,
) -> Found:
    """Urgency ranks the groups. It is a size over its threshold, or a multiple of `BEFORE_MISFITS`.

    As in Polars, bare text names a column. Figures or columns called `row`, `term`, `time` and `until` are
    kept in the table. `subject` tells a finding from others of its kind in the next run, and `audience`
    overrides the kind's.
    """
    rows = groups.with_columns((pl.col(GROUP) * 0.0 + urgency).fill_null(0).alias(".urgency"), **figures)
    kept = [name for name in (*PARTICULARS, ".audience") if name[1:] in rows.columns]
    return Found(kind, rows.with_columns(pl.col(name[1:]).alias(name) for name in kept))


def is_common(groups: pl.Expr, total: pl.Expr) -> pl.Expr:
    return groups >= pl.max_horizontal(MANY, COMMON_SHARE * total)


def shared(kind: str, members: pl.DataFrame, sets: Ints) -> Found:
    """What many groups of a set have, said once. Of a handful, only what is too slight for a finding.

    `members` has `.group`, and may have `slight`, `broken` and a shared date, `when`. A fault needs attention
    where most groups have it, and a gross one where many do.
    """
    usual = {"when": pl.lit(None, pl.String), "slight": pl.lit(False), "broken": pl.lit(True)}
    numbers = sets[members[GROUP].to_numpy()]
    members = members.with_columns(
        pl.Series(SET, numbers),
        pl.Series("total", np.bincount(sets)[numbers]),
        **{name: value for name, value in usual.items() if name not in members.columns},
    )
    groups, total, when = pl.col("groups"), pl.col("total"), pl.col("when")
    fleet = total >= SMALLEST_FLEET
    rows = (
        members.filter(fleet | pl.col("slight"))
        .group_by(SET, when)
        .agg(
            pl.col(GROUP).min(),
            total.first(),
            pl.col("slight", "broken").mean() > 0.5,
            groups=pl.len().cast(pl.Int64),
        )
        .filter(is_common(groups, total) | when.is_not_null() | ~fleet)
        .with_columns(
            dated=when.is_not_null(),
            attention=fleet & ((2 * groups >= total) & when.is_null() | pl.col("broken")),
        )
    )
    return Found(kind, rows)


def ranked(findings: Sequence[Found], ignored: Sequence[str], earlier: pl.DataFrame | None) -> pl.DataFrame:
    """`earlier` has the previous run's findings, by this run's group numbers. New findings come first."""
    urgency, new = pl.col(".urgency"), pl.col(".new").fill_null(True)
    table = pl.concat(
        [
            pl.DataFrame(schema=SCHEMA),
            *(_with_words(each) for each in findings if each.rows.height and each.kind not in ignored),
        ]
    )
    return (
        _with_new(table, earlier)
        .with_columns(
            pl.when(new).then("message").otherwise(pl.col("message") + AS_BEFORE),
            news=urgency.filter(new).max().over(GROUP).fill_null(-1),
            need=urgency.max().over(GROUP),
            count=pl.len().over(GROUP),
        )
        .sort(
            -pl.col("news"),
            -pl.col("need"),
            -pl.col("count").cast(int),
            GROUP,
            ~new,
            -urgency,
            maintain_order=True,
        )
        .with_columns((pl.col(GROUP).rle_id().cast(pl.Int64) + 1).alias(".rank"))
        .select(GROUP, "finding", "message", ".rank", *PARTICULARS, ".new", urgency, ".audience")
    )


def common(findings: Sequence[Found], ignored: Sequence[str]) -> pl.DataFrame:
    lead = pl.format("In {} of {} groups, ", "groups", "total")
    lead = pl.when(pl.col("total") > 1).then(lead).otherwise(pl.lit("In this fit, "))
    schema = {SET: pl.Int64, GROUP: pl.Int64, "finding": pl.String, "groups": pl.Int64, "message": pl.String}
    tables = [pl.DataFrame(schema=schema | {".attention": pl.Boolean})]
    tables += [
        each.rows.select(
            pl.col(SET, GROUP).cast(pl.Int64),
            pl.lit(each.kind).alias("finding"),
            "groups",
            (lead + worded(FINDINGS[each.kind].common, each.rows.schema)).alias("message"),
            pl.col("attention").alias(".attention"),
        )
        for each in findings
        if each.rows.height and each.kind not in ignored
    ]
    return pl.concat(tables).sort(SET, ~pl.col(".attention"), -pl.col("groups"), "message").drop(SET)


def _with_new(table: pl.DataFrame, earlier: pl.DataFrame | None) -> pl.DataFrame:
    if earlier is None:
        return table.with_columns(pl.lit(None, pl.Boolean).alias(".new"))
    same = [name for name in (GROUP, "finding", ".subject") if name in earlier.columns]
    before = earlier.select(same).unique().with_columns(pl.lit(False).alias(".new"))
    marked = table.join(before, on=same, how="left", nulls_equal=True, maintain_order="left")
    return marked.with_columns(pl.col(".new").fill_null(True))


def _with_words(findings: Found) -> pl.DataFrame:
    kind, rows = FINDINGS[findings.kind], findings.rows

    def given(name: str, default: str | None = None) -> pl.Expr:
        return pl.col(name) if name in rows.columns else pl.repeat(default, pl.len()).alias(name)

    return rows.select(
        pl.col(GROUP).cast(pl.Int64),
        pl.repeat(kind.name, pl.len()).alias("finding"),
        pl.when(pl.col(GROUP).is_not_null()).then(worded(kind.message, rows.schema)).alias("message"),
        *(given(name).cast(dtype) for name, dtype in PARTICULARS.items()),
        pl.col(".urgency").cast(pl.Float64),
        given(".audience", kind.audience.value),
    )

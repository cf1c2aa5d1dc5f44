"""Findings as data, and the `findings` table: worded, with the groups ranked by how much they need a look."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.analyses.wording import worded
from regpipe.model.groups import GROUP

# What a finding may say of itself besides its figures.
PARTICULARS = {".row": pl.Int64, ".term": pl.String, ".time": pl.String}


@dataclass(frozen=True)
class Found:
    """Findings of one kind: a row for each, with `.group`, `.urgency` and the figures of its message."""

    kind: str
    rows: pl.DataFrame


def found(
    kind: str, groups: pl.DataFrame, urgency: pl.Expr | float, **figures: pl.Expr | pl.Series | str | float
) -> Found:
    """Urgency ranks the groups; that of a misfit is from 0 to 1. As in Polars, bare text names a column.

    The figures `row`, `term` and `time` are kept in the table, and `audience` overrides the kind's.
    """
    rows = groups.with_columns((pl.col(GROUP) * 0.0 + urgency).fill_null(0).alias(".urgency"), **figures)
    kept = [name for name in (*PARTICULARS, ".audience") if name[1:] in figures]
    return Found(kind, rows.with_columns(pl.col(name[1:]).alias(name) for name in kept))


def ranked(findings: Sequence[Found], ignored: Sequence[str]) -> pl.DataFrame:
    urgency = pl.col(".urgency")
    return (
        pl.concat(map(_with_words, findings))
        .filter(~pl.col("finding").is_in(ignored))
        .with_columns(need=urgency.max().over(GROUP), count=pl.len().over(GROUP))
        .sort("need", "count", GROUP, urgency, descending=[True, True, False, True], maintain_order=True)
        .with_columns((pl.col(GROUP).rle_id().cast(pl.Int64) + 1).alias(".rank"))
        .select(GROUP, "finding", "message", ".rank", *PARTICULARS, urgency, ".audience")
    )


def _with_words(findings: Found) -> pl.DataFrame:
    kind, rows = FINDINGS[findings.kind], findings.rows

    def given(name: str, default: str | None = None) -> pl.Expr:
        return pl.col(name) if name in rows.columns else pl.repeat(default, pl.len()).alias(name)

    return rows.select(
        pl.col(GROUP).cast(pl.Int64),
        pl.repeat(kind.name, pl.len()).alias("finding"),
        pl.when(pl.col(GROUP).is_not_null()).then(worded(kind.message, rows.schema)).alias("message"),
        *(given(name).cast(dtype) for name, dtype in PARTICULARS.items()),
        ".urgency",
        given(".audience", kind.audience.value),
    )

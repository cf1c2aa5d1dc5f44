"""Says whether one fit would do for all groups."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from regpipe.analyses import TABLES
from regpipe.report.content import ReportSection
from regpipe.report.groups import NAME, group_name
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import p_clause, statistic
from regpipe.report.sections import SectionWriter
from regpipe.schema.names import beside_keys

MOST_SETS = 6


class PoolingSection(SectionWriter[None]):
    def opening(self) -> list[ReportSection]:
        if not self.run.has("pooling") or self.run.has("shelf_life"):  # which gives the same tests
            return []
        run, shape, table = self.run, self.subject.shape, self.run.table("pooling")
        within = run.set_keys
        names = {beside_keys(name, run.keys): name for name in TABLES["pooling"].columns}
        table = table.select(group_name(within), *(pl.col(c).alias(name) for c, name in names.items()))
        sentences = []
        for start in range(0, min(table.height, 2 * MOST_SETS), 2):
            if said := " ".join(_sentences(table.slice(start, 2), shape)):
                sentences.append(f"{table[NAME][start]}: {said[0].lower()}{said[1:]}" if within else said)
        if (more := table.height // 2 - MOST_SETS) > 0:
            sentences.append(f"The table “pooling” has these tests for {more:,} more.")
        return [ReportSection("across", "Across groups", sentences)] if sentences else []

    def gather(self, groups: pl.DataFrame) -> Mapping[int, Any]:
        return {}


def _sentences(table: pl.DataFrame, shape: ModelKind) -> list[str]:
    tests = {row["hypothesis"]: row for row in table.iter_rows(named=True)}
    tests = {name: row for name, row in tests.items() if row["p_value"] is not None}
    differ = {name: row["p_value"] < 1 - shape.model.level for name, row in tests.items()}
    evidence = {
        name: f"(F\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{statistic(row['statistic'])} "
        f"on {row['df']:,.0f} and {row['df_residual']:,.0f} df, {p_clause(row['p_value'])})"
        for name, row in tests.items()
    }
    slopes, fit = ("slopes", "line") if shape.has_slope else ("coefficients, intercepts aside,", "fit")
    if differ.get("slopes"):
        return [f"The groups’ {slopes} differ {evidence['slopes']}, so one {fit} would not do for all."]
    sentences = []
    if "slopes" in tests:
        sentences.append(f"The groups’ {slopes} do not clearly differ {evidence['slopes']}.")
    if "intercepts" in tests:
        levels = "Their intercepts" if sentences else "The groups’ intercepts"
        levels = levels if shape.formula.terms else "The groups’ means"
        if differ["intercepts"]:
            sentences.append(f"{levels} differ {evidence['intercepts']}, so each group needs its own level.")
        else:
            sentences.append(
                f"{levels} do not clearly differ {evidence['intercepts']}, so one {fit} might do for all."
            )
    return sentences

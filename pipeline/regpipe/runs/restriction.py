"""Cuts a saved run down to some groups, with nothing left that names the others or derives from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from regpipe.runs.manifest import Manifest
from regpipe.schema.account import Account
from regpipe.schema.names import result_keys

UNLIKE_OTHERS = (
    "The slope is far from those of the other groups. Check for a different unit, instrument or process here."
)
HIDDEN_RULE = "A check is not met. Its rule involves other groups, so ask the sender of this report for it."


@dataclass(frozen=True, eq=False)
class Restriction:
    groups: pl.DataFrame  # the key columns, as the tables about groups name them
    whole: Manifest

    def allows(self, table: str) -> bool:
        return table != "pooling"

    def table(self, name: str, whole: pl.LazyFrame) -> pl.LazyFrame:
        if not self.allows(name):
            return whole.clear()
        if name == "augmented":
            input_names = {column.name: column.input_name for column in self.whole.data.columns}
            return self._own(whole, [input_names[key] for key in self._group_by])
        own = self._own(whole, self.groups.columns)
        if name == "coefficients":
            return own.with_columns(p_adjusted=pl.lit(None, pl.Float64))
        if name == "checks":
            return own.filter(~pl.col("check").is_in(self._hidden_checks))
        return self._findings(own) if name == "findings" else own

    def manifest(self, scan: Callable[[str], pl.LazyFrame]) -> Manifest:
        """`scan` gives the restricted tables."""
        rows = scan("augmented")
        file = pl.col(".file") if ".file" in rows.collect_schema() else pl.lit(None).alias(".file")
        counts = (
            rows.select(".excluded", file)
            .cast(pl.String)
            .group_by(".excluded", ".file")
            .len()
            .collect(engine="streaming")
        )
        by_reason = _totals(counts, ".excluded")
        return self.whole.model_copy(
            update={
                "config": self._config(),
                "data": self._account(_totals(counts, ".file")),
                "predict_data": None,
                "rows_used": by_reason.pop(None, 0),
                "rows_excluded": by_reason,
                "groups": _totals(scan("glance").group_by("status").len().collect(), "status"),
                "notices": (),
                "timings": {},
            }
        )

    @property
    def _group_by(self) -> list[str]:
        return list(self.whole.config["model"].get("group_by", ()))

    @cached_property
    def _hidden_checks(self) -> list[str]:
        """A rule that mentions a group column may spell out other groups' names and limits."""
        keys = {key.casefold() for key in (*self._group_by, *result_keys(self._group_by), "p_adjusted")}
        return [
            check["name"]
            for check in self.whole.config.get("check", ())
            if keys & {column.casefold() for column in pl.sql_expr(check["require"]).meta.root_names()}
        ]

    def _own(self, table: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
        if not keys:
            return table if self.groups.height else table.clear()
        return table.join(
            self.groups.lazy(),
            left_on=[pl.col(key).cast(dtype) for key, dtype in zip(keys, self.groups.dtypes, strict=True)],
            right_on=[pl.col(key) for key in self.groups.columns],
            how="semi",
            nulls_equal=True,
            maintain_order="left",
        )

    def _findings(self, own: pl.LazyFrame) -> pl.LazyFrame:
        finding, message = pl.col("finding"), pl.col("message")
        hidden = pl.any_horizontal(
            False, *(message.str.contains(f'"{name}"', literal=True) for name in self._hidden_checks)
        )
        return own.with_columns(
            pl.when(finding == "unlike_others")
            .then(pl.lit(UNLIKE_OTHERS))
            .when((finding == "check") & hidden)
            .then(pl.lit(HIDDEN_RULE))
            .otherwise(message)
            .alias("message"),
            pl.col(".rank").rank("dense").cast(own.collect_schema()[".rank"]),
        )

    def _account(self, rows_by_file: dict[Any, int]) -> Account:
        """Of several files, only those with own rows: a file is often named after its group."""
        data, rows = self.whole.data, sum(rows_by_file.values())
        if len(data.inputs) == 1:
            rows_by_file = {data.inputs[0].name: rows}
        inputs = tuple(
            source.model_copy(update={"rows": rows_by_file[source.name]})
            for source in data.inputs
            if source.name in rows_by_file
        )
        return Account(inputs=inputs, columns=data.columns, rows_read=rows)

    def _config(self) -> dict[str, Any]:
        config = self.whole.config
        checks = [check for check in config.get("check", ()) if check["name"] not in self._hidden_checks]
        shared: dict[str, Any] = {
            key: config[key] for key in ("title", "model", "labels", "report") if key in config
        }
        return {**shared, "data": {}, "check": checks}


def _totals(counts: pl.DataFrame, column: str) -> dict[Any, int]:
    return dict(counts.group_by(column).agg(pl.col("len").sum()).sort(column).iter_rows())

"""Cuts a saved run down to some groups. Only what its description gives to owners gets through."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from regpipe.analyses import ANALYSES, FINDINGS, TABLES
from regpipe.config.model import ModelConfig
from regpipe.runs.manifest import Manifest
from regpipe.schema.account import Account
from regpipe.schema.analysis import OWNER, SET, TEAM, Analysis
from regpipe.schema.names import beside_keys

SHARED_KEYS = {
    "format_version",
    "run_id",
    "created",
    "as_of",
    "config_name",
    "trial",
    "versions",
    "keys",
    "comparison",
}
SHARED_SECTIONS = ("title", "model", "labels", "report", "findings")


def settings_of(analysis: Analysis, manifest: Manifest) -> Any:
    if analysis.setting is None or (saved := manifest.config.get(analysis.setting.key)) is None:
        return None
    return TypeAdapter(analysis.setting.type).validate_python(saved)


@dataclass(frozen=True, eq=False, repr=False)
class Restriction:
    groups: pl.DataFrame  # the key columns, as the tables about groups name them
    whole: Manifest
    model: ModelConfig
    everyone: pl.LazyFrame  # the whole `glance`

    def allows(self, table: str) -> bool:
        return table in TABLES and TABLES[table].audience != TEAM

    def table(self, name: str, whole: pl.LazyFrame) -> pl.LazyFrame:
        if not self.allows(name):
            return whole.clear()
        spec, keys = TABLES[name], self.groups.columns
        if name == "augmented":
            input_names = {column.name: column.input_name for column in self.whole.data.columns}
            keys = [input_names[key] for key in self.model.group_by]
        maker = next(each for each in ANALYSES if each.adds_to(name))
        own = self._in_own_sets(whole, maker) if spec.audience == SET else self._own(whole, keys)
        described = {beside_keys(each, keys): each for each in spec.columns}
        if spec.owners_rows:
            own = own.filter(spec.owners_rows(self._settings.get(maker.name)))
        own = own.with_columns(
            pl.lit(None, dtype).alias(column)
            for column, dtype in own.collect_schema().items()
            if column not in keys
            and (spec.audience_of(described.get(column, column)) or spec.has_inputs) not in (OWNER, SET, True)
        )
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
        return Manifest(
            **self.whole.model_dump(include=SHARED_KEYS),
            config=self._config(),
            data=self._account(_totals(counts, ".file"), by_reason),
            rows_used=by_reason.pop(None, 0),
            rows_excluded=by_reason,
            groups=_totals(scan("glance").group_by("status").len().collect(), "status"),
            notices=(),
            timings={},
        )

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """What an owner may see of each analysis's settings."""
        return {
            each.name: each.setting.for_owners(settings, self.model)
            for each in ANALYSES
            if each.setting and each.setting.for_owners and (settings := settings_of(each, self.whole))
        }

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

    def _in_own_sets(self, table: pl.LazyFrame, analysis: Analysis) -> pl.LazyFrame:
        """The rows of the sets in which every group is the owner's."""
        assert analysis.setting and analysis.setting.compare_within
        within = set(analysis.setting.compare_within(settings_of(analysis, self.whole), self.model))
        keys = [
            new for new, old in zip(self.groups.columns, self.model.group_by, strict=True) if old in within
        ]
        others = self.everyone.join(self.groups.lazy(), on=self.groups.columns, how="anti", nulls_equal=True)
        if not keys:
            return table if others.head(1).collect().is_empty() else table.clear()
        return table.join(others, on=keys, how="anti", nulls_equal=True, maintain_order="left")

    def _findings(self, own: pl.LazyFrame) -> pl.LazyFrame:
        kind, schema = pl.col("finding"), own.collect_schema()
        for each in ANALYSES:  # That there is such a finding at all derives from the set's other groups.
            if (kinds := [k.name for k in each.findings if k.audience == SET]) and settings_of(
                each, self.whole
            ):
                own = own.with_row_index(".place")
                kept = self._in_own_sets(own.filter(kind.is_in(kinds)), each)
                own = pl.concat([own.filter(~kind.is_in(kinds)), kept]).sort(".place").drop(".place")
        if ".audience" in schema:
            shown = pl.col(".audience") != TEAM.value
        else:  # The first release did not say. A message can quote settings, so none of those may be hidden.
            whole = [
                each
                for each in ANALYSES
                if list(settings_of(each, self.whole) or ()) == self._settings.get(each.name, [])
            ]
            shown = kind.is_in([k.name for each in whole for k in each.findings if k.audience == OWNER])
        instead = kind.replace_strict({name: each.for_owners for name, each in FINDINGS.items()}, default="")
        return own.with_columns(
            pl.when(shown).then("message").otherwise(instead),
            pl.when(shown).then(pl.selectors.by_name(".term", ".subject", require_all=False)),
            pl.col(".rank").rank("dense").cast(schema[".rank"]),
        )

    def _account(self, rows_by_file: dict[Any, int], rows_by_reason: dict[Any, int]) -> Account:
        """Of several files, only those with own rows: a file is often named after its group.

        A checksum would show when the other groups' rows change, and let a guess at them be tested.
        """
        data, rows = self.whole.data, sum(rows_by_file.values())
        if len(data.inputs) == 1:
            rows_by_file = {data.inputs[0].name: rows}
        inputs = tuple(
            source.model_copy(update={"rows": rows_by_file[source.name], "lines": (), "sha256": ""})
            for source in data.inputs
            if source.name in rows_by_file
        )
        return Account(
            inputs=inputs,
            columns=data.columns,
            rows_read=rows,
            id_column=data.id_column,
            censored=data.censored,
            reasons=tuple(each for each in data.reasons if each in rows_by_reason),
        )

    def _config(self) -> dict[str, Any]:
        config = {key: value for key, value in self.whole.config.items() if key in SHARED_SECTIONS}
        for each in ANALYSES:
            if each.setting and each.name in self._settings:
                config[each.setting.key] = to_jsonable_python(self._settings[each.name], exclude_none=True)
        return config | {"data": {}}


def _totals(counts: pl.DataFrame, column: str) -> dict[Any, int]:
    return dict(counts.group_by(column).agg(pl.col("len").sum()).sort(column).iter_rows())

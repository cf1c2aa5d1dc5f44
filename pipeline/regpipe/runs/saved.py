"""A run folder, opened for reading."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import ValidationError

from regpipe.analyses import ANALYSES, TABLES
from regpipe.config.model import ModelConfig
from regpipe.errors import DataError
from regpipe.runs import checksums
from regpipe.runs.manifest import FORMAT_VERSION, Manifest
from regpipe.runs.restriction import Restriction, settings_of
from regpipe.schema.analysis import Analysis
from regpipe.schema.names import result_keys


@dataclass(frozen=True, eq=False)
class SavedRun:
    folder: Path
    manifest: Manifest
    restriction: Restriction | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        run = cls(folder, _read_manifest(folder))
        if checksums.is_archive_copy(folder) and (altered := checksums.altered_sources(folder)):
            raise _damaged(folder, f"{altered[0]} is missing or does not match its checksum")
        rows = {}
        for table, spec in TABLES.items():
            try:
                if spec.required or run.has(table):
                    rows[table] = run.scan(table).select(pl.len()).collect().item()  # reads only the footers
            except (OSError, pl.exceptions.PolarsError):
                raise _damaged(folder, f"{table}.parquet is missing or cannot be read") from None
        data = run.manifest.data
        if rows["augmented"] != (kept := data.rows_read - data.removed_by_where - data.removed_by_empty_cell):
            raise _damaged(folder, f"augmented.parquet has {rows['augmented']:,} rows of {kept:,}")
        return run

    @property
    def partial(self) -> bool:
        """True for one owner's view: nothing about the other groups may be shown."""
        return self.restriction is not None

    def restricted_to(self, groups: pl.DataFrame) -> Self:
        """The run as if it held only these groups. `groups` has the columns `keys`."""
        restriction = Restriction(groups.select(self.keys), self.manifest, self.model, self.scan("glance"))
        view = replace(self, restriction=restriction)
        return replace(view, manifest=restriction.manifest(view.scan))

    @cached_property
    def model(self) -> ModelConfig:
        return ModelConfig.model_validate(self.manifest.config["model"])

    def settings_of(self, analysis: Analysis) -> Any:
        return settings_of(analysis, self.manifest)

    @cached_property
    def quieted(self) -> set[str]:
        """See `Setting.quiets`."""
        quieting = (each for each in ANALYSES if each.setting and each.setting.quiets)
        return {warning for each in quieting for warning in each.quieted(self.settings_of(each))}

    @cached_property
    def keys(self) -> list[str]:
        """The group columns as the tables about groups name them."""
        return list(self.manifest.keys or result_keys(self.model.group_by))

    @property
    def table_names(self) -> list[str]:
        """Those of its tables that are meant for users."""
        return [name for name, spec in TABLES.items() if not spec.internal and self.has(name)]

    def has(self, table: str) -> bool:
        if self.restriction and not self.restriction.allows(table):
            return False
        return (self.folder / f"{table}.parquet").exists()

    @property
    def set_keys(self) -> list[str]:
        """`compare_within`, as the tables name its columns."""
        return [self.keys[self.model.group_by.index(key)] for key in self.model.compare_within]

    def scan(self, table: str) -> pl.LazyFrame:
        path = self.folder / f"{table}.parquet"
        files = sorted(path.glob("[!.]*.parquet")) if path.is_dir() else [path]
        whole = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        return self.restriction.table(table, whole) if self.restriction else whole

    def save_manifest(self) -> None:
        (self.folder / "run.json").write_text(self.manifest.model_dump_json(indent=2) + "\n", "utf-8")

    def table(self, table: str) -> pl.DataFrame:
        return self.scan(table).collect()

    def rows(self) -> pl.LazyFrame:
        """`augmented`, cut to the model's columns under the config's names, the added columns, and `.id`."""
        named = {column.name: pl.col(column.input_name) for column in self.manifest.data.columns}
        named |= {".id": pl.col(name)} if (name := self.manifest.data.id_column) else {}
        added = pl.selectors.by_name(*TABLES["augmented"].columns, require_all=False)
        return self.scan("augmented").select(added - pl.selectors.by_name(*named, require_all=False), **named)


def _read_manifest(folder: Path) -> Manifest:
    try:
        text = (folder / "run.json").read_bytes()
        version = json.loads(text)["format_version"]
        if version != FORMAT_VERSION:
            raise DataError(
                f"The run in {folder} has format version {version}, and this regpipe reads version "
                f'{FORMAT_VERSION}. Open it with the regpipe that its run.json names under "versions".'
            )
        return Manifest.model_validate_json(text)
    except FileNotFoundError:
        raise DataError(f"{folder} is not a complete run: it has no run.json.") from None
    except (ValidationError, ValueError, KeyError, TypeError):
        raise _damaged(folder, "run.json cannot be read") from None


def _damaged(folder: Path, fault: str) -> DataError:
    return DataError(f"The run in {folder} is damaged: {fault}. Restore it from a copy, or run again.")

"""A run folder, opened for reading."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from regpipe.config.model import Check, ModelConfig
from regpipe.names import result_keys
from regpipe.runs.manifest import Manifest


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    manifest: Manifest
    partial: bool = False  # true for one owner's view: nothing about the other groups may be shown

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, Manifest.model_validate_json((folder / "run.json").read_bytes()))

    @cached_property
    def model(self) -> ModelConfig:
        return ModelConfig.model_validate(self.manifest.config["model"])

    @cached_property
    def checks(self) -> list[Check]:
        return [Check.model_validate(check) for check in self.manifest.config.get("check", ())]

    @cached_property
    def keys(self) -> list[str]:
        """The group columns as the tables about groups name them."""
        return result_keys(self.model.group_by)

    def has(self, table: str) -> bool:
        return (self.folder / f"{table}.parquet").exists()

    def scan(self, table: str) -> pl.LazyFrame:
        path = self.folder / f"{table}.parquet"
        return pl.scan_parquet(sorted(path.iterdir()) if path.is_dir() else path, glob=False)

    def table(self, table: str) -> pl.DataFrame:
        return self.scan(table).collect()

    def rows(self) -> pl.LazyFrame:
        """`augmented`, cut to the model's columns under the config's names, and the added columns."""
        named = {column.name: pl.col(column.input_name) for column in self.manifest.data.columns}
        return self.scan("augmented").select(
            pl.col(r"^\.(row|file|fitted|resid|hat|sigma|cooksd|std_resid|excluded)$"), **named
        )

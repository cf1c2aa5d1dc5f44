"""Where tasks leave frames for each other: in memory, in a folder, or on S3."""

import io
import shutil
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.engine.s3 import objects_under, polars_options
from regpipe.errors import MachineError
from regpipe.tables.files import LASTING, write_table

# Readers want one stretch of a sorted file, and skip the row groups outside it.
ROW_GROUP = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class MemoryStore:
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)

    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        self.frames[name] = frame

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        return pl.concat([self.frames[name] for name in names]).lazy()


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        """Whole or not at all, since a task can be killed and run again. A lasting frame is packed well."""
        # The folder is not made here: a task that outlives its run must not bring it back.
        partial = self.folder / f"{uuid.uuid4()}.partial"
        write_table(frame, partial, **_packing(lasting))
        partial.replace(self._file(name))

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_parquet([self._file(name) for name in names], glob=False, hive_partitioning=False)

    def move_out(self, name: str, file: Path) -> None:
        """Turns a frame into a Parquet file of the run."""
        shutil.move(self._file(name), file)

    def make(self, name: str) -> "FolderStore":
        (self.folder / name).mkdir(parents=True)
        return FolderStore(self.folder / name)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _file(self, name: str) -> Path:
        return self.folder / f"{name.replace('/', '-')}.parquet"


@dataclass(frozen=True)
class BucketStore:
    url: str

    def __str__(self) -> str:
        return self.url

    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        content = io.BytesIO()
        frame.write_parquet(content, **_packing(lasting))
        with self._objects() as objects:
            objects.put(f"{name}.parquet", content.getbuffer())

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        urls = [f"{self.url}/{name}.parquet" for name in names]
        return pl.scan_parquet(urls, glob=False, hive_partitioning=False, **polars_options())

    def move_out(self, name: str, file: Path) -> None:
        with self._objects() as objects, file.open("wb") as stream:
            stream.writelines(objects.get(f"{name}.parquet").stream())

    def make(self, name: str) -> "BucketStore":
        return BucketStore(f"{self.url}/{name}")

    def remove(self) -> None:
        with self._objects() as objects:
            for page in objects.list():
                objects.delete([each["path"] for each in page])

    def _objects(self) -> AbstractContextManager[Any]:
        opening = f"Cannot use compute.scratch ({self.url}): "
        return objects_under(self.url, "A compute.scratch on S3", MachineError, opening)


SharedStore = FolderStore | BucketStore
Store = MemoryStore | SharedStore


def _packing(lasting: bool) -> dict[str, Any]:
    return LASTING if lasting else {"compression": "lz4", "row_group_size": ROW_GROUP}

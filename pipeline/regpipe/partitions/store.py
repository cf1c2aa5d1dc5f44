"""Where tasks leave frames for each other: in memory, in a folder, or on S3."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from regpipe.errors import MachineError, require_extra

# Readers want one stretch of a sorted file, and skip the row groups outside it.
ROW_GROUP = 20_000


class Store(Protocol):
    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        """Whole or not at all, since a task can be killed and run again. A lasting frame is packed tighter."""

    def scan(self, names: Sequence[str]) -> pl.LazyFrame: ...

    def move_out(self, name: str, file: Path) -> None:
        """Turns a frame into a Parquet file of the run."""


@dataclass(frozen=True)
class MemoryStore:
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)

    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        self.frames[name] = frame

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        return pl.concat([self.frames[name] for name in names]).lazy()

    def move_out(self, name: str, file: Path) -> None:
        write_table(self.frames[name], file)


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def put(self, name: str, frame: pl.DataFrame, lasting: bool = False) -> None:
        # The folder is not made here: a task that outlives its run must not bring it back.
        partial = self.folder / f"{uuid.uuid4()}.partial"
        write_table(frame, partial, **_packing(lasting))
        partial.replace(self._file(name))

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_parquet([self._file(name) for name in names], glob=False, hive_partitioning=False)

    def move_out(self, name: str, file: Path) -> None:
        shutil.move(self._file(name), file)

    def reset(self) -> None:
        self.remove()
        self.folder.mkdir(parents=True)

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
        frame.write_parquet(f"{self.url}/{name}.parquet", credential_provider=None, **_packing(lasting))

    def scan(self, names: Sequence[str]) -> pl.LazyFrame:
        urls = [f"{self.url}/{name}.parquet" for name in names]
        return pl.scan_parquet(urls, glob=False, hive_partitioning=False, credential_provider=None)

    def move_out(self, name: str, file: Path) -> None:
        with file.open("wb") as stream:
            stream.writelines(self._objects().get(f"{name}.parquet").stream())

    def reset(self) -> None:
        self.remove()

    def remove(self) -> None:
        objects = self._objects()
        from obstore.exceptions import BaseError

        try:
            for page in objects.list():
                objects.delete([each["path"] for each in page])
        except (BaseError, FileNotFoundError) as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            raise MachineError(f"Cannot use compute.scratch ({self.url}): {cause}") from None

    def _objects(self) -> Any:
        require_extra("s3", "obstore", "A compute.scratch on S3")
        from obstore.store import S3Store

        return S3Store.from_url(self.url, retry_config={"max_retries": 3})


def write_table(frame: pl.DataFrame, file: Path, **packing: Any) -> None:
    try:
        frame.write_parquet(file, **packing)
    except pl.exceptions.ComputeError as error:
        # Polars reports a full disk as a fault of its Parquet writer.
        raise MachineError(f"Cannot write {file}: {str(error).splitlines()[0]}") from None


def _packing(lasting: bool) -> dict[str, Any]:
    return {} if lasting else {"compression": "lz4", "row_group_size": ROW_GROUP}

"""Where an archive copy goes: a folder, or S3. Neither ever replaces a file."""

import hashlib
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from regpipe.config import Config
from regpipe.config.delivery import ArchiveConfig
from regpipe.engine.s3 import objects_under
from regpipe.errors import DeliveryError
from regpipe.runs import checksums, durable

# A conditional write must be one request, which is held in memory.
LARGEST_SINGLE_REQUEST = 32 * 2**20


class Store(Protocol):
    @property
    def location(self) -> str: ...

    def sha256(self, name: str) -> str | None:
        """None if there is no such file."""

    def create(self, name: str, source: Path) -> None:
        """Writes a file that is not there yet, whole or not at all."""


def open_store(archive: ArchiveConfig, config: Config) -> Store:
    """Makes no connection."""
    folder = archive.folder(config.folder)
    return FolderStore(folder) if folder else BucketStore(archive.to.rstrip("/"))


@dataclass(frozen=True)
class FolderStore:
    root: Path

    @property
    def location(self) -> str:
        return str(self.root)

    def sha256(self, name: str) -> str | None:
        return checksums.sha256(self.root / name) if (self.root / name).exists() else None

    def create(self, name: str, source: Path) -> None:
        target = self.root / name
        partial = durable.partial_name(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(source, partial)
            if checksums.sha256(partial) != checksums.sha256(source):
                raise DeliveryError(f"the copy of {source} differs from it. Check the archive's disk.")
            if target.exists():
                raise DeliveryError(f"{target} appeared while it was being copied.")
            durable.move(partial, target)
        finally:
            partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class BucketStore:
    location: str

    def __post_init__(self) -> None:
        with self._objects():  # so that a missing extra shows before anything is sent
            pass

    def sha256(self, name: str) -> str | None:
        with self._objects() as objects:
            try:
                stored = objects.get(name)
            except FileNotFoundError:
                return None
            digest = hashlib.sha256()
            for chunk in stored.stream():
                digest.update(chunk)
            return digest.hexdigest()

    def create(self, name: str, source: Path) -> None:
        with self._objects() as objects:
            if source.stat().st_size <= LARGEST_SINGLE_REQUEST:
                objects.put(name, source, mode="create")
            elif self.sha256(name) is None:
                objects.put(name, source, max_concurrency=4, chunk_size=LARGEST_SINGLE_REQUEST // 2)
            else:
                raise DeliveryError(f"{self.location}/{name} is there already.")

    def _objects(self) -> AbstractContextManager[Any]:
        return objects_under(self.location, "An archive on S3", DeliveryError)

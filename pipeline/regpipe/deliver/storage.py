"""Where an archive copy goes: a folder, or S3. Neither ever replaces a file."""

import hashlib
import shutil
import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from regpipe.config.delivery import ArchiveConfig
from regpipe.engine import s3
from regpipe.errors import DeliveryError
from regpipe.runs import checksums, durable

PURPOSE = "An archive on S3"
# A conditional write must be one request, which is held in memory.
LARGEST_SINGLE_REQUEST = 32 * 2**20


class Archive(Protocol):
    @property
    def location(self) -> str: ...

    def rehearse(self) -> str:
        """Stores nothing, and says what that proved."""

    def sha256(self, name: str) -> str | None:
        """None if there is no such file."""

    def create(self, name: str, source: Path) -> None:
        """Writes a file that is not there yet, whole or not at all."""


def open_archive(archive: ArchiveConfig, start: Path) -> Archive:
    """Makes no connection."""
    if folder := archive.folder(start):
        return FolderArchive(folder)
    s3.require(PURPOSE)
    return BucketArchive(archive.to.rstrip("/"))


def check_writable(folder: Path) -> None:
    """Of a folder that need not be there yet. Leaves nothing behind."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise DeliveryError(f"nothing can be written in {nearest}: {error.strerror}.") from None


@dataclass(frozen=True)
class FolderArchive:
    root: Path

    @property
    def location(self) -> str:
        return str(self.root)

    def rehearse(self) -> str:
        check_writable(self.root)
        return f"{self.root} can be written to."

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
class BucketArchive:
    location: str

    def rehearse(self) -> str:
        with self._objects() as objects:
            next(iter(objects.list(chunk_size=1)), None)
        return f"{self.location} can be listed. Only a run can prove the right to write there."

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
        return s3.objects_under(self.location, PURPOSE, DeliveryError)

"""Where an archive copy goes: a folder, or S3. Neither ever replaces a file."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from regpipe.config import Config
from regpipe.config.delivery import ArchiveConfig
from regpipe.errors import DeliveryError, require_extra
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


class BucketStore:
    def __init__(self, url: str) -> None:
        require_extra("s3", "obstore", "An archive on S3")
        from obstore.store import S3Store

        self.location = url
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        # Not as `client_options`, which would discard AWS_ALLOW_HTTP and the proxy settings.
        patience: dict[str, Any] = {"timeout": os.environ.get("AWS_TIMEOUT", "120s")}
        with self._errors_explained():
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
                checksum_algorithm="SHA256",  # so the server refuses what was damaged on the way
                **patience,
                retry_config={
                    "max_retries": 4,
                    "retry_timeout": timedelta(minutes=2),
                    "backoff": {"init_backoff": timedelta(seconds=0.5)},
                },
            )

    def sha256(self, name: str) -> str | None:
        with self._errors_explained():
            try:
                stored = self._store.get(name)
            except FileNotFoundError:
                return None
            digest = hashlib.sha256()
            for chunk in stored.stream():
                digest.update(chunk)
            return digest.hexdigest()

    def create(self, name: str, source: Path) -> None:
        with self._errors_explained():
            if source.stat().st_size <= LARGEST_SINGLE_REQUEST:
                self._store.put(name, source, mode="create")
            elif self.sha256(name) is None:
                self._store.put(name, source, max_concurrency=4, chunk_size=LARGEST_SINGLE_REQUEST // 2)
            else:
                raise DeliveryError(f"{self.location}/{name} is there already.")

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            # Below its first paragraph, the library's message is a dump of Rust structures.
            cause = " ".join(str(error).split("\n\n")[0].split())
            raise DeliveryError(
                f"{cause}\nCheck that the bucket exists, and the AWS_* variables for its keys and region."
            ) from None

"""Where a run's partitions lie, and how the next run finds those that a kill left behind."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from regpipe.config import Config
from regpipe.errors import MachineError
from regpipe.partitions.store import BucketStore, FolderStore

IN_USE = "in-use"


@contextmanager
def open_store(config: Config, own_scratch: Path) -> Iterator[FolderStore | BucketStore]:
    """Empty on entry and gone on exit."""
    _clear_abandoned(config)
    place = _shared_place(config, config.output_dir) or FolderStore(own_scratch / "partitions")
    place.remove()
    try:
        # A cluster can still be running a task of a killed run, which must not write among this run's files.
        yield place.make(uuid.uuid4().hex)
    finally:
        with suppress(OSError, MachineError):  # the next run tries again
            place.remove()


@contextmanager
def passing_folder(config: Config) -> Iterator[Path]:
    """An output folder for a command that keeps nothing."""
    with tempfile.TemporaryDirectory(prefix=f"{_name(config.file)}-") as folder, _lock(Path(folder)):
        yield Path(folder)


def _clear_abandoned(config: Config) -> None:
    for mark in Path(tempfile.gettempdir()).glob(f"{_name(config.file)}-*/{IN_USE}"):
        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError, MachineError), _lock(mark.parent).acquire(blocking=False):
            if place := _shared_place(config, mark.parent.resolve()):
                place.remove()
            shutil.rmtree(mark.parent)


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / IN_USE, fallback_to_soft=False)


def _shared_place(config: Config, output_dir: Path) -> FolderStore | BucketStore | None:
    """This job's part of `compute.scratch`. One machine has no use for S3, and keeps to its own disk."""
    if not (scratch := config.compute.scratch):
        return None
    if not scratch.startswith("s3://"):
        return FolderStore(config.folder / Path(scratch).expanduser() / _name(output_dir))
    return BucketStore(f"{scratch.rstrip('/')}/{_name(output_dir)}") if config.compute.scheduler else None


def _name(path: Path) -> str:
    return f"regpipe-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]}"

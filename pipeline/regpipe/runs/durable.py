"""File operations that a kill or a power cut leaves either done or undone."""

import errno
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path


def sync(path: Path, forget: bool = False) -> None:
    """Flushes a file, or a folder's list of names, to the disk. `forget` then takes it out of the cache."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if forget:
            with suppress(AttributeError, OSError):  # mere advice, which not every system takes
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot
            raise
    finally:
        os.close(descriptor)


@contextmanager
def syncing(folder: Path) -> Iterator[None]:
    """Flushes the folder's files while they are being written, so that `move` has little left to wait for."""
    done = threading.Event()

    def keep_up() -> None:
        sizes: dict[Path, int] = {}
        while not done.wait(0.05):
            for path in folder.glob("**/*.*"):
                with suppress(FileNotFoundError, PermissionError):  # moved, or held by its writer
                    if sizes.get(path) != (size := path.stat().st_size):
                        sizes[path] = size
                        # No stage reads a copy, and the system writes much faster into memory that it reuses.
                        sync(path, forget=path.suffix == ".csv")

    with ThreadPoolExecutor(1) as thread:
        flushed = thread.submit(keep_up)
        try:
            yield
        finally:
            done.set()
    flushed.result()  # the system reports a failed write only once


def move(source: Path, target: Path) -> None:
    """Renames a file or a folder once all of it is on the disk."""
    for path in (*source.rglob("*"), source):
        sync(path)
    source.replace(target)
    sync(target.parent)


def partial_name(target: Path) -> Path:
    """Where `target` is written first. It is always the same, so a second try clears up after the first."""
    return target.with_name(f".{target.name}.partial")


def write(target: Path, content: bytes) -> None:
    partial = partial_name(target)
    try:
        partial.write_bytes(content)
        move(partial, target)
    finally:
        partial.unlink(missing_ok=True)

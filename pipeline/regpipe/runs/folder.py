"""An output folder, locked for writing. All unfinished work lies in one subfolder that is ours alone."""

from __future__ import annotations

import errno
import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from regpipe.config import Config
from regpipe.errors import BusyError, ConfigError, MachineError
from regpipe.runs import checksums, durable
from regpipe.runs.history import ID_PATTERN, LATEST, History

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun

LOCK = Path(".regpipe", "lock")
WORK = Path(".regpipe", "work")
RENDERED = "rendered"


@dataclass(frozen=True, eq=False, repr=False)
class Draft:
    """A run in the making."""

    output: OutputFolder
    run_id: str
    created: datetime
    path: Path
    scratch: Path

    def publish(self) -> Path:
        folder = self.output.folder
        # Made first, so that a full disk stops us before anything shows.
        pointer = _point_at(self.run_id, folder / WORK / LATEST)
        durable.move(self.path, folder / self.run_id)
        pointer.replace(folder / LATEST)
        durable.sync(folder)
        return folder / self.run_id


@dataclass(eq=False, repr=False)
class Replacement:
    """New files for a saved run. They are written to `path`, and end up in `destination`."""

    path: Path
    destination: Path


class OutputFolder(History):
    @contextmanager
    def draft(self) -> Iterator[Draft]:
        latest = self.folder / LATEST
        if latest.exists() and not _pointed_at(latest):
            raise ConfigError(
                f"{latest} is in the way of regpipe's link to the newest run. Move or rename it."
            )
        now = datetime.now(UTC)
        with self.temporary("draft") as path, self.temporary("scratch") as scratch:
            yield Draft(self, self.next_id(now), now, path, scratch)

    @contextmanager
    def replacing(self, run: SavedRun) -> Iterator[Replacement]:
        """Files that would alter an archive copy, or a folder elsewhere, go to `rendered/<run id>`."""
        with self.temporary("replacement") as path:
            replacement = Replacement(path, run.folder)
            yield replacement
            files = sorted(path.iterdir())
            if run.folder.parent != self.folder or _would_alter_archive(files, run.folder):
                replacement.destination = self.folder / RENDERED / run.manifest.run_id
                replacement.destination.mkdir(parents=True, exist_ok=True)
            for file in files:
                durable.move(file, replacement.destination / file.name)

    def prune(self) -> None:
        for folder in self.expired():
            # Renamed first: a kill must not leave half a run under a run's name.
            with self.temporary("pruned") as trash:
                folder.rename(trash / folder.name)

    @contextmanager
    def temporary(self, name: str) -> Iterator[Path]:
        """A folder that goes at the end of the block or, after a kill, at the start of the next run."""
        path = self.folder / WORK / name
        path.mkdir(parents=True)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def clear_remains(self) -> None:
        work = self.folder / WORK
        # A run that was killed between its two renames is complete, and lacks only the link.
        if (run_id := _pointed_at(work / LATEST)) and (self.folder / run_id).is_dir():
            (work / LATEST).replace(self.folder / LATEST)
        with suppress(FileNotFoundError):
            shutil.rmtree(work)


@contextmanager
def open_output(config: Config) -> Iterator[OutputFolder]:
    output = OutputFolder(config)
    output.check_owner()  # before the lock too, or a stranger could make the owner's run exit 6
    with _locked(output.folder):
        output.check_owner()
        output.clear_remains()
        try:
            yield output
        finally:
            with suppress(OSError):
                output.clear_remains()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # The kernel drops this lock when its holder dies. A marker file would go stale.
    lock = FileLock(folder / LOCK, blocking=False, fallback_to_soft=False)
    try:
        (folder / LOCK).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BusyError(
            f"Another run of regpipe is using {folder}. Wait for it to end, or give --output-dir."
        ) from None
    except (FileExistsError, NotADirectoryError):
        raise ConfigError(f"The output folder {folder} cannot be made: a file is in its way.") from None
    except OSError as error:
        raise MachineError(f"Cannot write to the output folder {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _point_at(run_id: str, pointer: Path) -> Path:
    """A relative link, so the output folder can move; a text file where there are no links."""
    try:
        if os.name != "nt":  # Windows cannot rename a link to a folder over another
            pointer.symlink_to(run_id)
            return pointer
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
    durable.write(pointer, f"{run_id}\n".encode())
    return pointer


def _pointed_at(pointer: Path) -> str | None:
    """The run id in a pointer of ours."""
    name = ""
    if pointer.is_symlink():
        name = pointer.readlink().name
    elif pointer.is_file() and pointer.stat().st_size < 100:
        name = pointer.read_text("ascii", "replace").strip()
    return name if ID_PATTERN.fullmatch(name) else None


def _would_alter_archive(files: list[Path], folder: Path) -> bool:
    return checksums.is_archive_copy(folder) and any(
        (folder / file.name).exists() and not filecmp.cmp(file, folder / file.name, shallow=False)
        for file in files
    )

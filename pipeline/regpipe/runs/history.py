"""The complete runs in an output folder. Reading them needs no lock."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.config import Config
from regpipe.errors import ConfigError, DataError
from regpipe.runs import checksums, receipts
from regpipe.runs.manifest import FORMAT_VERSION

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun

# With microseconds, two jobs that cron starts together can share an archive.
ID_FORMAT = "%Y%m%dT%H%M%S.%fZ"
ID_PATTERN = re.compile(r"[0-9]{8}T[0-9]{6}\.[0-9]{6}Z")
LATEST = "latest"


@dataclass(frozen=True)
class Entry:
    """The little of `run.json` that tidying a folder needs."""

    folder: Path
    config_name: str
    known_format: bool
    trial: bool
    sections: frozenset[str]  # of its config; [email] counts only with addresses in `to`
    verdict: tuple[str, bool] | None  # the headline, and whether it calls for attention


@dataclass(frozen=True, eq=False, repr=False)
class History:
    config: Config

    @property
    def folder(self) -> Path:
        return self.config.output_dir

    def own(self) -> Iterator[Entry]:
        """This config's runs, newest first."""
        return (entry for entry in self._entries() if entry.config_name == self.config.file.name)

    def check_owner(self) -> None:
        if not any(self.own()) and (other := next(self._entries(), None)):
            raise ConfigError(
                f"{self.folder} holds the runs of {other.config_name}, and a folder belongs to one config. "
                f"Give {self.config.file.name} its own output.dir, or move those runs away."
            )

    def next_id(self, now: datetime) -> str:
        """Sorts after every earlier id, even if the clock was set back."""
        for folder in self._run_folders():
            with suppress(ValueError, OverflowError):
                newest = datetime.strptime(folder.name, ID_FORMAT).replace(tzinfo=UTC)
                return max(now, newest + timedelta(microseconds=1)).strftime(ID_FORMAT)
        return now.strftime(ID_FORMAT)

    def baselines(self) -> Iterator[SavedRun]:
        """The sound runs that are not trials, newest first."""
        for entry in self.own():
            if not entry.trial:
                with suppress(DataError):
                    yield _open(entry.folder)

    def baseline(self) -> SavedRun | None:
        return next(self.baselines(), None)

    def find(self, run: str | None) -> SavedRun:
        """The newest run, the one with this id, or the one in this folder."""
        if run and run != LATEST and not ID_PATTERN.fullmatch(run):
            if run.startswith("s3://"):
                raise ConfigError(f"Download the archived run first: aws s3 sync {run} FOLDER")
            if (path := Path(run).expanduser()).is_dir():
                return _open(path.resolve())
        self.check_owner()
        for entry in self.own():
            if run in (None, LATEST, entry.folder.name):
                return _open(entry.folder)
        if run and Path(run).is_dir():
            return _open(Path(run).resolve())
        if run and ID_PATTERN.fullmatch(run):
            for parent in (
                self.folder,
                self.config.archive and self.config.archive.folder(self.config.folder),
            ):
                if parent and (parent / run).is_dir():
                    return self._checked(_open(parent / run))
        if not run or run == LATEST:
            raise ConfigError(
                f"There is no run in {self.folder} yet. Make one: regpipe run {self.config.file}"
            )
        newest = ", ".join(entry.folder.name for entry in islice(self.own(), 3))
        hint = f" The newest: {newest}." if newest else ""
        raise ConfigError(f'There is no run "{run}" in {self.folder}, and no folder of that name.{hint}')

    def awaits(self, entry: Entry, keeper: str) -> bool:
        """Whether the run has yet to reach one of `receipts.KEEPERS`. A new archive takes old runs too."""
        if entry.trial and not (entry.folder / receipts.FILE).exists():
            return False  # nobody has asked to deliver it
        wanted = keeper in entry.sections or (keeper == "archive" and self.config.archive)
        return bool(wanted) and _owes(entry, keeper)

    def unsent_before(self, run_id: str, destination: str) -> list[Path]:
        """The runs just before this one of which the destination's readers should have heard, and did not."""
        earlier = (entry for entry in self.own() if entry.folder.name < run_id and not entry.trial)
        unsent = takewhile(lambda entry: destination in entry.sections and _owes(entry, destination), earlier)
        return [entry.folder for entry in unsent]

    def expired(self) -> list[Path]:
        """The runs past `keep`. Trials never push out a real run, so the baseline stays."""
        if (keep := self.config.output.keep) is None:
            return []
        runs = [e for e in self.own() if e.known_format and not checksums.is_archive_copy(e.folder)]
        kept = {*runs[:keep], *[entry for entry in runs if not entry.trial][:keep]}
        past = (entry for entry in runs if entry not in kept)
        return [e.folder for e in past if not any(self.awaits(e, keeper) for keeper in receipts.KEEPERS)]

    def _checked(self, run: SavedRun) -> SavedRun:
        if run.manifest.config_name != self.config.file.name:
            raise ConfigError(
                f"{run.folder} is a run of {run.manifest.config_name}, not of {self.config.file.name}."
            )
        return run

    def _run_folders(self) -> list[Path]:
        names = self.folder.iterdir() if self.folder.is_dir() else ()
        return sorted((p for p in names if ID_PATTERN.fullmatch(p.name) and not p.is_symlink()), reverse=True)

    def _entries(self) -> Iterator[Entry]:
        for folder in self._run_folders():
            # What cannot be read as a run is not known to be ours, so it is left alone.
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                saved = json.loads((folder / "run.json").read_bytes())
                if saved["run_id"] == folder.name:
                    known = saved["format_version"] == FORMAT_VERSION
                    config = saved.get("config", {})
                    readers = (config.get("email") or {}).get("to")
                    sections = {name for name, section in (config | {"email": readers}).items() if section}
                    verdict = (
                        (str(saved["verdict"]), bool(saved["needs_attention"]))
                        if saved.get("verdict")
                        else None
                    )
                    yield Entry(
                        folder,
                        saved["config_name"],
                        known,
                        bool(saved.get("trial")),
                        frozenset(sections),
                        verdict,
                    )


def _owes(entry: Entry, destination: str) -> bool:
    if checksums.is_archive_copy(entry.folder):
        return False
    try:
        return receipts.Receipts.read(entry.folder).owes(destination)
    except DataError:
        return True


def _open(folder: Path) -> SavedRun:
    # Imported late: a second run must be turned away before the numeric libraries have loaded.
    from regpipe.runs.saved import SavedRun

    return SavedRun.open(folder)

"""A delivery under way: what the destinations work with, what they did, and what they could not do."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.engine.console import Console
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.errors import DeliveryError, RegpipeError
from regpipe.runs.history import History
from regpipe.runs.receipts import Receipts

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun


@dataclass
class Outcome:
    done: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, what_failed: str) -> Iterator[None]:
        """Notes whatever goes wrong, a bug included: one failed destination must not stop the others."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # of Polars
                raise
            if (failure := f"{what_failed}: {_cause(error)}") not in self.failures:
                self.failures.append(failure)

    def conclude(self, console: Console) -> None:
        console.say(*self.done)
        console.warn(*self.notices)
        if self.failures:
            raise DeliveryError("\n".join(self.failures))


@dataclass
class Delivery:
    run: SavedRun
    history: History
    receipts: Receipts
    scratch: Path
    workers: Workers
    progress: Progress
    outcome: Outcome
    afterwards: list[Callable[[], None]] = field(default_factory=list)  # once every destination is tried

    @property
    def folder(self) -> Path:
        """Where the config's relative paths start."""
        return self.history.config.folder

    def save_receipts(self) -> None:
        # A full disk must not stop the messages.
        with self.outcome.attempt("What was sent could not be recorded, so it may be sent again"):
            self.receipts.save(self.run.folder)

    def catch_up(self, destination: str, done: str, send: Callable[[Path], None]) -> None:
        """Sends the earlier runs that still wait for a destination that keeps them."""
        for entry in self.history.own():
            if entry.folder != self.run.folder and self.history.awaits(entry, destination):
                with self.outcome.attempt(f"The earlier run {entry.folder.name} was not {done}"):
                    send(entry.folder)

    def missed(self, destination: str) -> list[str]:
        """Tonight's changes are measured from the last run, so its findings must not go unseen."""
        unsent = self.history.unsent_before(self.run.folder.name, destination)
        expired = self.history.expired() if unsent else []
        return [
            f"Run {folder.name}, which output.keep now removes."
            if folder in expired
            else f"To get it: {self._command(folder)}"
            for folder in unsent
        ]

    def how_to_finish(self) -> str:
        return f"Once that is mended, this sends what is left: {self._command(self.run.folder)}"

    def _command(self, run_folder: Path) -> str:
        config = self.history.config
        words = ["regpipe", "deliver", str(config.file), "--run", run_folder.name]
        if run_folder.parent != config.located(config.file).output_dir:
            words += ["--output-dir", str(run_folder.parent)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def some(names: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _cause(error: BaseException) -> str:
    if isinstance(error, RegpipeError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}"

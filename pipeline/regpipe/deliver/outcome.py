"""What a delivery did, and what it could not do."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from regpipe.config import Config
from regpipe.errors import RegpipeError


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
        except Exception as error:
            if (failure := f"{what_failed}: {_cause(error)}") not in self.failures:
                self.failures.append(failure)


def deliver_command(config: Config, run_folder: Path) -> str:
    words = ["regpipe", "deliver", str(config.file), "--run", run_folder.name]
    if run_folder.parent != config.located(config.file).output_dir:
        words += ["--output-dir", str(run_folder.parent)]
    return shlex.join(words)


def how_to_finish(config: Config, run_folder: Path) -> str:
    return f"Once that is mended, this sends what is left: {deliver_command(config, run_folder)}"


def some(names: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _cause(error: Exception) -> str:
    if isinstance(error, RegpipeError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}"

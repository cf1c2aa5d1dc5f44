"""Results go to stdout, and messages to stderr."""

import re
import sys
from dataclasses import dataclass
from typing import TextIO

from regpipe.engine.progress import Progress

# Keys and cells are quoted in messages, and must not be able to steer the terminal.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, eq=False, repr=False)
class Console:
    quiet: bool = False

    @property
    def progress(self) -> Progress:
        return Progress(visible=not self.quiet and sys.stderr.isatty())

    def say(self, *lines: str) -> None:
        if not self.quiet:
            self._print(lines, sys.stdout)

    def warn(self, *lines: str) -> None:
        """Something is wrong, so this is shown under --quiet too."""
        self._print(lines, sys.stderr)

    def _print(self, lines: tuple[str, ...], stream: TextIO) -> None:
        self.progress.clear()
        for line in lines:
            print(CONTROL.sub(lambda found: repr(found[0])[1:-1], line), file=stream, flush=True)

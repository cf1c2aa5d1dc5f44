"""One line of progress on a terminal, and nothing anywhere else."""

import sys
from dataclasses import dataclass

CLEAR_LINE = "\r\x1b[K"


@dataclass(frozen=True)
class Progress:
    visible: bool = False

    def show(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._write(f"{activity} {done:,} of {total:,}" if total > 1 else activity)

    def clear(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        if self.visible:
            print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

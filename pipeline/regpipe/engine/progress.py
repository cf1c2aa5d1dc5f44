"""How far a run has got: one line on a terminal, and the time that each stage took."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

CLEAR_LINE = "\r\x1b[K"


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    visible: bool = False

    def show(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._write(f"{activity} {done:,} of {total:,}" if total > 1 else activity)

    def clear(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        if self.visible:
            print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)


@dataclass(frozen=True, eq=False, repr=False)
class Stopwatch:
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - start, 3)

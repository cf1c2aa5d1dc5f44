"""Turns whatever stops a command into a few plain lines and an exit code."""

import errno
import signal
import traceback
from types import FrameType

from regpipe.errors import RegpipeError


class Stopped(BaseException):
    """A signal asked the run to end. Like KeyboardInterrupt, it passes handlers of ordinary errors."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


def stop_cleanly_on_signals() -> None:
    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number)

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # nohup means it
            signal.signal(number, stop)


def describe(error: BaseException) -> tuple[str, int]:
    match error:
        case RegpipeError() | Stopped():
            return str(error), error.exit_code
        case KeyboardInterrupt():
            return "Interrupted.", 128 + signal.SIGINT
        case MemoryError():
            return "The machine ran out of memory. Lower compute.memory, so that the data is partitioned.", 1
        case OSError():
            where = f" ({error.filename})" if error.filename else ""
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = "Free some space, or set output.keep." if full else "Check the disk and its permissions."
            return f"Cannot read or write a file: {error.strerror or error}{where}. {advice}", 1
    trace = "".join(traceback.format_exception(error))
    return f"{trace}This is a bug in regpipe. Please report it with the lines above.", 1

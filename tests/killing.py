"""Kills a run at a chosen line of its delivery."""

import os
import signal
import sys
import threading
from pathlib import Path

from regpipe import deliver
from regpipe.runs import durable, receipts

WATCHED = (str(Path(deliver.__file__).parent), durable.__file__, receipts.__file__)


def count_lines(file):
    """Has this process add a byte to `file` for each line of delivery that it runs."""
    tally = os.open(file, os.O_WRONLY | os.O_CREAT)
    _on_each_line(lambda: os.write(tally, b"."))


def kill_after(lines, seconds):
    """The delay lets SIGKILL land inside a library's call too, such as a commit."""

    def count():
        nonlocal lines
        lines -= 1
        if lines == 0:
            if not seconds:
                os.kill(os.getpid(), signal.SIGKILL)
            threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL)).start()

    _on_each_line(count)


def _on_each_line(act):
    started = False

    def in_frame(frame, event, argument):
        if event == "line":
            act()
        return in_frame

    def on_call(frame, event, argument):
        nonlocal started
        started = started or frame.f_code is deliver.deliver.__code__
        return in_frame if started and frame.f_code.co_filename.startswith(WATCHED) else None

    sys.settrace(on_call)

"""A wrong length inside a Parquet or Arrow file can make Polars ask for terabytes, and abort when refused.

Python's own signal handlers would run too late, and a second process would slow every sound file. So the
reading has a thread of its own, and a C handler of SIGABRT, which runs in the thread that aborts, reports the
fault and then keeps that thread asleep.
"""

import ctypes
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_one_at_a_time = threading.Lock()  # a process has one handler
_outcomes: list[Future[Any]] = []


def _on_abort(number: int) -> None:
    if not _outcomes[-1].done():
        _outcomes[-1].set_exception(OSError("it gives a length that cannot be right"))
    threading.Event().wait()


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_on_abort)


def surviving(read: Callable[[], T]) -> T:
    """What `read` gives, or `OSError` where it would abort the process."""
    if os.name != "posix":
        return read()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(read())
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)

    install = ctypes.CDLL(None).signal
    install.argtypes, install.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    with _one_at_a_time:
        _outcomes[:] = [outcome]
        usual = install(signal.SIGABRT, ctypes.cast(_HANDLER, ctypes.c_void_p))
        threading.Thread(target=run, daemon=True).start()
        try:
            return outcome.result()
        finally:
            _outcomes[:] = []
            install(signal.SIGABRT, usual)

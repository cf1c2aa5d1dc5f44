"""Runs NumPy work on a bounded number of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Answer = TypeVar("Answer")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """BLAS would split long sums among its own threads, and their last bits would depend on how many."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


def in_threads(function: Callable[[Task], Answer], tasks: Sequence[Task], threads: int) -> list[Answer]:
    with serial_blas():
        if threads == 1 or len(tasks) < 2:
            return [function(task) for task in tasks]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, tasks))

"""Runs tasks in this process, in spawned processes, or on a cluster, behind one `map`."""

import atexit
import gc
import operator
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from regpipe.engine.cluster import Cluster, connect
from regpipe.engine.limits import default_memory, release_memory, usable_workers
from regpipe.errors import MachineError, RegpipeError

if TYPE_CHECKING:
    from regpipe.config.whole import ComputeConfig

Task = TypeVar("Task")
Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False, repr=False)
class Workers:
    """Without an executor, tasks run here, one after another."""

    count: int = 1
    executor: Executor | None = None
    cluster: Cluster | None = None
    memory: int = field(default_factory=default_memory)  # bytes, for one task on the tables
    frees_memory: bool = False  # after each task

    def map(self, function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[Answer]:
        """Answers in the tasks' order. Only a few tasks are made ahead, so memory stays flat."""
        function = partial(_then_release, function) if self.frees_memory else function
        if self.executor is None:
            yield from map(function, tasks)
            return
        pending: deque[Future[Answer]] = deque()
        try:
            for task in tasks:
                pending.append(self.executor.submit(function, task))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except RegpipeError:
            futures.wait(pending)  # or they would write on while scratch is cleared
            raise

    def run(self, function: Callable[[], Answer]) -> Answer:
        return next(self.map(operator.call, [function]))


def _then_release(function: Callable[[Task], Answer], task: Task) -> Answer:
    answer = function(task)
    release_memory()
    return answer


@contextmanager
def start_workers(compute: "ComputeConfig", rendering: bool = True) -> Iterator[Workers]:
    """On one machine only rendering uses processes, and even an idle pool starts one to watch over it."""
    from regpipe.config.whole import MIN_MEMORY  # not at the top: a worker that draws needs no config

    if compute.scheduler:
        with connect(compute.scheduler) as cluster:
            memory = compute.memory or cluster.memory_per_task or default_memory()
            yield Workers(cluster.threads, cluster.executor, cluster, max(memory, MIN_MEMORY))
    else:
        count = usable_workers(compute.workers, compute.memory)
        with local_processes(count) if rendering else nullcontext(Workers(count)) as workers:
            yield replace(workers, memory=compute.memory or max(workers.memory, MIN_MEMORY))


@contextmanager
def local_processes(count: int) -> Iterator[Workers]:
    """Processes start with the first task."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    if os.name == "nt":
        count = min(count, 61)  # ProcessPoolExecutor refuses more there
    if count == 1:
        yield Workers()
        return
    # A child forked after Polars has started its threads hangs.
    pool = ProcessPoolExecutor(count, get_context("spawn"), _start_worker)
    try:
        yield Workers(count, pool)
    except BrokenProcessPool:
        raise MachineError(
            "A worker process was killed, most likely for lack of memory. Lower compute.workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"
    gc.set_threshold(200_000)  # see `cli.startup`
    atexit.register(gc.freeze)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the parent acts on it
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)

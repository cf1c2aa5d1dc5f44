"""The processors and memory that this process may use, a container's limits included."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
MEMORY_SHARE = 0.5
# Resident bytes while a report is rendered: of the process that holds the run, and of each that draws pages.
MAIN_PROCESS, PAGE_PROCESS = 900_000_000, 300_000_000


def default_workers(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups(root, membership, "cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def usable_workers(workers: int | None, memory: int | None) -> int:
    """As many as are asked for, or as the processors allow, while the memory budget holds them."""
    affordable = ((memory or default_memory()) - MAIN_PROCESS) // PAGE_PROCESS
    return max(1, min(workers or default_workers(), affordable))


def bound_threads(workers: int | None, memory: int | None = None) -> None:
    """Polars and BLAS size their thread pools once, from the environment, as they are imported."""
    if workers or "POLARS_MAX_THREADS" not in os.environ:
        os.environ["POLARS_MAX_THREADS"] = str(usable_workers(workers, memory))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


@cache
def reuse_freed_memory() -> None:
    """glibc gives freed arrays back at once, and every page of the next one costs a fault.

    Once it has seen a block of up to 32 MiB freed, it keeps twice as much at hand (mallopt(3)).
    """
    bytes(32_000_000)


def release_memory() -> None:
    """glibc keeps what NumPy has freed, in each thread's own heap, until it is asked to give it back."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def default_memory(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroups(root, membership, "memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return int(MEMORY_SHARE * min(limits))


def _cgroups(root: Path, membership: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, under cgroup v2 and v1: any of them can bind."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (root / (controller if controllers else "") / each for each in (path, *path.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """No limit is written as "max" or -1."""
    words = [
        word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()
    ]
    return [int(word) for word in words if word.isdigit()]

"""How many threads and processes a run uses, and how much memory it counts on."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from regpipe.engine.limits import default_memory, default_workers, usable_workers

GB = 10**9
CORES = len(os.sched_getaffinity(0))
MACHINE = psutil.virtual_memory().total

# Runs a command, then prints the size of the libraries' thread pools.
WATCHED = """
import atexit, json
from regpipe.cli.commands import main

def tell():
    import polars, threadpoolctl
    blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    print(json.dumps({"polars": polars.thread_pool_size(), "blas": max(blas)}))

atexit.register(tell)
main()
"""


@pytest.fixture
def container(tmp_path):
    def container(membership, files):
        for name, text in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return tmp_path, tmp_path / "self"

    return container


@pytest.mark.parametrize(
    ("membership", "files", "workers", "memory"),
    [
        ("0::/", {"cpu.max": "50000 100000", "memory.max": str(GB)}, 1, GB),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "max"}, min(2, CORES), MACHINE),
        ("0::/", {"cpu.max": "max 100000", "memory.max": str(2 * MACHINE)}, CORES, MACHINE),
        # A systemd slice binds the service inside it.
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/memory.max": str(GB), "a/b/memory.max": "max"}, 1, GB),
        # With cgroup v1, a container sees its own group as the root, under the host's name for it.
        (
            "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n1:name=systemd:/docker/1f",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(GB),
            },
            1,
            GB,
        ),
        ("5:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, CORES, MACHINE),
    ],
)
def test_the_defaults_respect_a_containers_limits(container, membership, files, workers, memory):
    place = container(membership, files)
    assert (default_workers(*place), default_memory(*place)) == (workers, memory // 2)


def test_a_machine_without_control_groups(tmp_path):
    place = tmp_path / "absent", tmp_path / "absent"
    assert (default_workers(*place), default_memory(*place)) == (CORES, MACHINE // 2)


def test_a_small_budget_holds_fewer_workers():
    assert [usable_workers(64, memory) for memory in (GB // 2, 2 * GB, 100 * GB)] == [1, 3, 64]


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_bounds_the_threads_and_processes(job, workers):
    job.feed({f"Site {number}": 2 for number in range(70)}, rows=4)
    job.configure(
        report={"formats": ["pdf"], "max_groups": 17}, compute={"workers": workers, "memory": "8GB"}
    )
    command = [sys.executable, "-c", WATCHED, *job.command("run", "--quiet")[1:]]
    env = os.environ | {"POLARS_MAX_THREADS": "16", "OPENBLAS_NUM_THREADS": "16"}
    drawing = set()
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                drawing |= {child.pid for child in run.children() if "spawn_main" in str(child.cmdline())}
            time.sleep(0.05)
        assert (run.returncode, json.load(run.stdout)) == (0, {"polars": workers, "blas": 1})
    assert len(drawing) in ([0] if workers == 1 else range(1, workers + 1))

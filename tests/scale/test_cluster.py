"""A real Dask scheduler and workers, on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest
from distributed import Client
from obstore.store import S3Store
from pypdf import PdfReader

from jobs import PATIENCE, wait_until
from partitioned import assert_same_run, awkward_rows, forced, impatient, tables
from servers import LOOPBACK, s3_environment

pytestmark = pytest.mark.slow

# Without the dashboard Dask still serves HTTP at the dashboard's address.
PRIVATE = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")

# Loaded by a worker: it dies as it finishes the scratch file that a test names, and may hash in another way.
PRELOAD = """
import os, signal, sys
from pathlib import Path

def watch(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(".partial"):
        try:
            os.rmdir(Path(os.environ["TRAPS"], Path(arguments[1]).stem))
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)

if "OTHER_HASHES" in os.environ:
    import polars

    hash_rows = polars.DataFrame.hash_rows
    hash_rows.__defaults__ = (7, *hash_rows.__defaults__[1:])  # the seed
"""


@dataclass
class Cluster:
    folder: Path
    env: dict
    running: ExitStack
    processes: list = field(default_factory=list)

    def __post_init__(self):
        (self.folder / "traps").mkdir()
        (self.folder / "trap.py").write_text(PRELOAD)
        self.scheduler = self._start("scheduler", "--port", "0")
        self.client = self.running.enter_context(
            Client(scheduler_file=str(self.folder / "scheduler.json"), set_as_default=False, timeout=PATIENCE)
        )
        self.address = json.loads((self.folder / "scheduler.json").read_text())["address"]

    @property
    def workers(self):
        return self.client.nthreads()

    def add_workers(self, count, threads=1, **env):
        expected = len(self.workers) + count
        options = (
            "--no-nanny",
            "--nthreads",
            str(threads),
            "--memory-limit",
            "4GB",
            "--local-directory",
            ".",
        )
        started = [self._start("worker", *options, "--preload", "trap.py", **env) for _ in range(count)]
        self.client.wait_for_workers(expected, timeout=PATIENCE)
        return started

    @contextmanager
    def with_worker(self, **env):
        before = len(self.workers)
        (worker,) = self.add_workers(1, **env)
        try:
            yield
        finally:
            worker.kill()
            wait_until(lambda: len(self.workers) == before)

    def finished_tasks(self):
        """By worker."""
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def _start(self, *command, **env):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *PRIVATE, "--scheduler-file", "scheduler.json"],
            cwd=self.folder,
            env=self.env | {"TRAPS": str(self.folder / "traps")} | env,
            stderr=subprocess.DEVNULL,
        )
        self.running.enter_context(process)
        self.running.callback(process.kill)
        self.processes.append(process)
        return process


@contextmanager
def start_cluster(folder, s3_server, **settings):
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with ExitStack() as running:
        yield Cluster(folder, env | s3_environment(s3_server) | settings, running)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, s3_server):
    with start_cluster(tmp_path_factory.mktemp("dask"), s3_server) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers, with new ones for any that an earlier test killed."""
    shared_cluster.add_workers(2 - len(shared_cluster.workers), threads=2)
    return shared_cluster


@pytest.fixture
def job(job):
    awkward_rows().write_csv(job.folder / "data.csv")
    return job.configure(model={"formula": "y ~ x + kind", "group_by": "site", "weights": "w"})


def in_memory(job):
    job.configure(output={"dir": "whole"})()
    folder = job.latest
    job.configure(output={"dir": "out"})
    return folder


def test_nothing_listens_beyond_loopback(cluster):
    alive = [psutil.Process(process.pid) for process in cluster.processes if process.poll() is None]
    assert {each.laddr.ip for process in alive for each in process.net_connections()} == {LOOPBACK}


@pytest.mark.parametrize("env", [{}, forced(100)], ids=["one partition", "many"])
def test_a_shared_folder_gives_the_tables_of_a_fit_in_memory(job, cluster, env):
    expected, before = in_memory(job), cluster.finished_tasks()
    job.configure(compute={"scheduler": cluster.address, "scratch": "shared"})(env=env)
    assert_same_run(expected, job.latest)
    assert list((job.folder / "shared").iterdir()) == []
    busy = [count > before[worker] for worker, count in cluster.finished_tasks().items()]
    assert all(busy) if env else any(busy)


@pytest.mark.slow
@pytest.mark.parametrize("example", ["assay_runs", "stability"])
def test_the_laboratorys_jobs_give_the_same_tables(job, cluster, example):
    project = Path(__file__).parents[2]
    settings = tomllib.loads((project / "configs" / f"{example}.toml").read_text("utf-8"))
    job.configure(**settings | {"data": {"path": str(project / "data" / f"{example}.csv")}})
    job.configure(output={"dir": "here"})()
    expected = job.latest
    job.configure(output={"dir": "there"}, compute={"scheduler": cluster.address, "scratch": "shared"})
    job(env=forced(20))
    assert_same_run(expected, job.latest)


def test_further_fits_travel_to_the_workers(job, cluster):
    job.configure(
        model=job.settings["model"] | {"order_by": "day", "rivals": ["y ~ log(x)"]},
        monitor={"baseline": "day < '2028-09-01'"},
        rolling={"window": "3y"},
    )
    expected = in_memory(job)
    job.configure(compute={"scheduler": cluster.address, "scratch": "shared"})(env=forced(400))
    assert_same_run(expected, job.latest)


def test_a_worker_shapes_the_rows_as_one_machine_does(job, cluster):
    (job.folder / "sites.csv").write_text("site,area\nLeeds,2\nYork,4\n")
    job.feed().configure(
        data={"path": "data.csv", "join": [{"path": "sites.csv", "on": "site"}]},
        columns={"density": "y / area", "age": "current_date - DATE '2026-01-01'"},
        exclude=[{"where": "x = age", "reason": "Flood"}],
        model={"formula": "density ~ x", "group_by": ["site"]},
    )("fit", "--as-of", "2026-01-04")
    expected = job.latest
    job.configure(compute={"scheduler": cluster.address, "scratch": "shared"})
    job("fit", "--as-of", "2026-01-04", "--output-dir", job.folder / "there", env=forced(20))
    assert_same_run(expected, (job.folder / "there" / "latest").resolve())
    assert json.loads((expected / "run.json").read_text())["rows_excluded"] == {"Flood": 2}


def test_s3_gives_the_tables_of_a_fit_in_memory(job, cluster, bucket):
    objects = S3Store(bucket.removeprefix("s3://"))
    objects.put("data.csv", job.folder / "data.csv")
    (job.folder / "data.csv").unlink()
    expected = in_memory(job.configure(data={"path": f"{bucket}/data.csv"}))
    job.configure(compute={"scheduler": cluster.address, "scratch": f"{bucket}/a é"})

    def keys():
        return [each["path"] for each in objects.list().collect()]

    with job.started(env=forced(100)) as killed:
        wait_until(lambda: any("/rows/" in key for key in keys()) or killed.poll() is not None)
    assert len(keys()) > 1
    job(env=forced(500))
    assert_same_run(expected, job.latest)
    wait_until(
        lambda: not any(cluster.client.run(lambda dask_worker: dask_worker.state.executing_count).values())
    )
    job(env=forced(2000))  # a task of the killed run may have written on through the run that followed it
    assert keys() == ["data.csv"]


def test_the_workers_draw_the_same_pages(job, cluster):
    job.configure(
        report={"formats": ["html", "pdf"], "max_groups": 18}, model={"formula": "y ~ x", "group_by": "site"}
    )
    job.configure(compute={"workers": 1})()
    html, pages = (job.latest / "report.html").read_bytes(), len(PdfReader(job.latest / "report.pdf").pages)
    before = sum(cluster.finished_tasks().values())
    job.configure(compute={"scheduler": cluster.address})("render")
    assert sum(cluster.finished_tasks().values()) > before
    assert (job.latest / "report.html").read_bytes() == html
    assert len(PdfReader(job.latest / "report.pdf").pages) == pages


@pytest.mark.parametrize("while_writing", ["model-3", "fitted-2", "augmented-4"])
def test_a_worker_killed_mid_run_changes_nothing(job, cluster, while_writing):
    expected = in_memory(job)
    (cluster.folder / "traps" / while_writing).mkdir()
    job.configure(compute={"scheduler": cluster.address})(env=forced(100))
    assert len(cluster.workers) == 1
    assert_same_run(expected, job.latest)


def in_three_files(job):
    rows = awkward_rows()
    rows[:300].write_csv(job.folder / "part1.csv")
    rows[300:1400].write_parquet(
        job.folder / "part2 é%41#.parquet", row_group_size=100, compression="uncompressed"
    )
    rows[1400:].write_csv(job.folder / "part3.csv", separator=";", decimal_comma=True)
    (job.folder / "sites.csv").write_text("site,area\n1,2\n2,4\n")
    joined = {"join": [{"path": "sites.csv", "on": "site"}], "where": "x < 9"}
    return job.configure(data={"path": "part*", "keys": "as-typed"} | joined)


def parts_of(folder):
    return len(list((folder / "augmented.parquet").iterdir()))


def test_shares_on_s3_give_the_run_of_one_machine(job, cluster, bucket):
    objects = S3Store(bucket.removeprefix("s3://"))
    data = in_three_files(job).settings["data"]
    for file in job.folder.glob("part*"):
        objects.put(file.name, file)
    expected = in_memory(job.configure(data=data | {"path": f"{bucket}/part*"}))
    job.configure(compute={"scheduler": cluster.address, "scratch": f"{bucket}/s"})(env=forced(10**5))
    assert_same_run(expected, job.latest)
    assert parts_of(job.latest) > 1
    assert len(objects.list().collect()) == 3


def test_a_worker_killed_in_a_share_changes_nothing(job, cluster):
    expected = in_memory(in_three_files(job))
    (cluster.folder / "traps/model-0-1").mkdir()
    job.configure(compute={"scheduler": cluster.address})(env=forced(100))
    assert len(cluster.workers) == 1
    assert_same_run(expected, job.latest)


def test_a_worker_that_hashes_in_another_way_cuts_no_group_in_two(job, tmp_path_factory, s3_server):
    expected = in_memory(in_three_files(job))
    with start_cluster(tmp_path_factory.mktemp("dask"), s3_server) as cluster:
        cluster.add_workers(1)
        cluster.add_workers(1, OTHER_HASHES="1")
        job.configure(compute={"scheduler": cluster.address})(env=forced(10**5))
    for name in ("glance", "augmented"):
        assert tables(job.latest)[name].equals(tables(expected)[name])


def test_a_fault_in_the_data_reads_as_it_does_on_one_machine(job, cluster):
    (job.folder / "data.csv").write_text("site,x,kind,w,y\na,1,a,1,1\na,2,a,1,1.8O\na,3,a,1,2\n")
    alone = job(exits=3).stderr
    assert job.configure(compute={"scheduler": cluster.address})(exits=3).stderr == alone


@pytest.mark.parametrize("key", ["data.path", "compute.scratch"])
def test_a_path_that_workers_cannot_see_is_named(job, cluster, monkeypatch, key):
    monkeypatch.chdir(job.folder)
    here = "/proc/self/cwd"  # another folder for each process
    job.configure(
        data={"path": f"{here}/data.csv" if key == "data.path" else "data.csv"},
        compute={"scheduler": cluster.address, "scratch": f"{here}/s" if key == "compute.scratch" else "s"},
    )
    assert re.search(rf"worker tcp://\S+ cannot see .*{here}.*{key}", job(exits=1).stderr)
    assert not job.runs


def test_a_bucket_that_one_worker_cannot_reach_is_named(job, cluster, bucket, closed_port):
    job.configure(compute={"scheduler": cluster.address, "scratch": bucket})
    with cluster.with_worker(AWS_ENDPOINT_URL=f"http://{LOOPBACK}:{closed_port}"):
        assert f"cannot see the scratch space {bucket}" in job(exits=1).stderr


def test_a_missing_bucket_is_named(job, cluster, bucket):
    job.configure(compute={"scheduler": cluster.address, "scratch": f"{bucket}-absent"})
    assert "Cannot use compute.scratch" in job(exits=1).stderr


@pytest.mark.parametrize("package", ["regpipe", "polars"])
def test_a_worker_with_another_version_is_named(job, cluster, tmp_path, package):
    (installed := tmp_path / f"site/{package}-0.0.1.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 0.0.1\n")
    with cluster.with_worker(PYTHONPATH=str(installed.parent)):
        stderr = job.configure(compute={"scheduler": cluster.address})(exits=1).stderr
    assert re.fullmatch(rf"The worker tcp://\S+ has {package} 0\.0\.1, and this machine has .*\n", stderr)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


def test_an_unreachable_scheduler_is_named(job, closed_port, smtp):
    address = f"tcp://{LOOPBACK}:{closed_port}"
    stderr = job.configure(compute={"scheduler": address}, email=smtp.settings())(
        exits=1, prepare=impatient
    ).stderr
    assert stderr.startswith(f"The Dask scheduler at {address} did not answer") and stderr.count("\n") == 1
    assert address in smtp.mails[0].text


def test_delivering_later_needs_no_cluster(job, closed_port, smtp):
    job("run", "--no-deliver")
    job.configure(compute={"scheduler": f"tcp://{LOOPBACK}:{closed_port}"}, email=smtp.settings())("deliver")
    assert len(smtp.mails) == 1


def test_a_cluster_that_falls_apart_ends_the_run(job, tmp_path_factory, s3_server):
    settings = {"DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT": "1s"}
    with start_cluster(tmp_path_factory.mktemp("dask"), s3_server, **settings) as cluster:
        cluster.add_workers(1)
        (cluster.folder / "traps/fitted-1").mkdir()
        job.configure(compute={"scheduler": cluster.address})
        assert "has lost all its workers" in job(env=forced(300), exits=1).stderr
        assert "has no workers" in job(exits=1).stderr

        cluster.add_workers(1)
        cluster.client.close()
        with job.started(env=forced(2)) as run:
            wait_until(lambda: any(job.output.glob(".regpipe/work/scratch/*/*/rows-0.parquet")))
            cluster.scheduler.kill()
            assert run.wait(PATIENCE) == 1
            assert (
                run.stderr.read() == f"The connection to the Dask scheduler at {cluster.address} was lost.\n"
            )
    assert not job.runs

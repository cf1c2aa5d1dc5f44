"""Peak memory of `regpipe run` on tables larger than its budget, and one Dask worker against two.

Needs about 20 GB in the temporary folder. Other sizes, in millions of rows, can be given as arguments.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import psutil

MILLION = 1_000_000
GROUPS = 100_000
BUDGET = "2GB"
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
CONFIG = """\
data.path = "{data}"
model.formula = "y ~ x"
model.group_by = ["meter"]
compute.memory = "{budget}"
"""


@dataclass(frozen=True)
class Measured:
    peak_mb: float
    seconds: dict[str, float]  # by stage
    wall: float  # seconds from the start of the process to its end
    busy: float  # processor seconds of the whole machine, over the same time

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


def readings(million: int) -> pl.DataFrame:
    """Every meter's rows are spread over the whole table, as in a log."""
    random = np.random.default_rng(million)
    meter, x = random.integers(0, GROUPS, MILLION), random.uniform(0, 100, MILLION)
    frame = pl.DataFrame({"meter": meter, "x": x, "y": meter % 7 + 2 * x + random.normal(size=MILLION)})
    return frame.select(pl.format("M{}", "meter").alias("meter"), pl.col("x", "y").round(4))


def write_data(file: Path, millions: int) -> None:
    parts = pl.concat([readings(million).lazy() for million in range(millions)])
    parts.sink_csv(file) if file.suffix == ".csv" else parts.sink_parquet(file)


def peak_bytes(run: psutil.Popen) -> int:
    """Summed over the process and all that it starts, so shared libraries count once for each."""
    peak = 0
    while run.poll() is None:
        with suppress(psutil.Error):
            family = [run, *run.children(recursive=True)]  # slow, so only twice a second
            for _ in range(25):
                time.sleep(0.02)
                peak = max(peak, sum(each.memory_info().rss for each in family))
    return peak


def busy_seconds() -> float:
    return (times := psutil.cpu_times()).user + times.system


def measure(data: Path, settings: str = "", watched: bool = True) -> Measured:
    with tempfile.TemporaryDirectory(dir=data.parent) as folder:
        config = Path(folder, "meters.toml")
        config.write_text(CONFIG.format(data=f"../{data.name}", budget=BUDGET) + settings)
        started, busy = time.perf_counter(), busy_seconds()
        run = psutil.Popen([sys.executable, "-m", "regpipe", "run", "--quiet", str(config)])
        peak = peak_bytes(run) if watched else 0
        run.wait()
        wall, busy = time.perf_counter() - started, busy_seconds() - busy
        if run.returncode:
            raise SystemExit(f"regpipe exited {run.returncode}")
        manifest = json.loads(Path(folder, "reports/meters/latest/run.json").read_bytes())
    return Measured(peak / 1e6, manifest["timings"], wall, busy)


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[str]:
    """A scheduler and workers of one thread each, on loopback."""
    from distributed import Client

    file = folder / f"scheduler-{workers}.json"
    file.unlink(missing_ok=True)  # an earlier cluster's
    commands = [["scheduler", "--port", "0"]]
    commands += [["worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)]] * workers
    with ExitStack() as running:
        for command in commands:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *LOOPBACK, "--scheduler-file", str(file)],
                env=os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                stderr=subprocess.DEVNULL,
            )
            running.enter_context(process)
            running.callback(process.kill)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=120)
        yield json.loads(file.read_bytes())["address"]


def stages(measured: Measured) -> str:
    by_stage = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in measured.seconds.items())
    return f"{measured.total:.1f} s ({by_stage})"


def peaks(folder: Path, sizes: Sequence[int]) -> None:
    for form in ("parquet", "csv"):
        found = []
        for millions in sizes:
            write_data(data := folder / f"meters.{form}", millions)
            found.append(measured := measure(data))
            data.unlink()
            peak = f"peak {measured.peak_mb:,.0f} MB of {BUDGET}"
            print(f"{millions}M rows from {form}: {peak}; {stages(measured)}")
        print(f"Peak at {sizes[-1]}M rows: {found[-1].peak_mb / found[0].peak_mb:.2f}x that at {sizes[0]}M")


def one_worker_against_two(folder: Path, millions: int) -> None:
    """The ratio is that of the stages in `run.json`, from reading to the report, at the best of three runs.

    The workers have done a small job before, so their imports are not in it. Nothing is held to a core:
    the client, the scheduler and the workers' own helper threads use whatever the machine has free.
    """
    write_data(folder / "meters.parquet", millions)
    write_data(folder / "first.parquet", 2)
    for million in range(millions):
        readings(million).write_csv(folder / f"part-{million}.csv")
    inputs = {"one Parquet file": "meters.parquet", f"{millions} CSV files": "part-*.csv"}
    for what, name in inputs.items():
        print(f"{millions}M rows from {what}:")
        one, two = (on_a_cluster(folder / name, workers) for workers in (1, 2))
        gains = ", ".join(f"{stage} {one.seconds[stage] / two.seconds[stage]:.2f}x" for stage in one.seconds)
        print(f"  Two workers are {one.total / two.total:.2f}x as fast as one ({gains})")
        bound = min(2, psutil.cpu_count() * one.wall / one.busy)
        print(f"  From start to exit {one.wall / two.wall:.2f}x; these cores allow about {bound:.2f}x")


def on_a_cluster(data: Path, workers: int) -> Measured:
    with cluster(data.parent, workers) as address:
        settings = f'compute.scheduler = "{address}"\noutput.tables = []\n'
        measure(data.with_name("first.parquet"), settings)
        best = min((measure(data, settings, watched=False) for _ in range(3)), key=lambda each: each.total)
    print(f"  {workers} worker{'s' * (workers > 1)}: {stages(best)}; {best.busy / best.wall:.2f} cores busy")
    return best


def main(sizes: Sequence[int] = (15, 60)) -> None:
    with tempfile.TemporaryDirectory() as folder:
        peaks(Path(folder), sizes)
        one_worker_against_two(Path(folder), sizes[0])


if __name__ == "__main__":
    main([int(millions) for millions in sys.argv[1:]] or (15, 60))

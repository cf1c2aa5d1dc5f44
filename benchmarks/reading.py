"""The reader against `polars.read_csv`, and how its time and memory grow with the rows."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.config.data import DataConfig
from regpipe.prepare import open_table
from regpipe.schema.roles import Roles

MILLION = 1_000_000
GROUPS = 10_000
BATCH_BYTES = 100_000_000  # about what a memory budget of 2 GB allows
ALL = 10**12
ROLES = Roles.of(keys=["site"], numbers=["y"], predictors=["x"])


def write_data(file: Path, millions: int) -> None:
    random = np.random.default_rng(0)
    with file.open("wb") as stream:
        for part in range(millions):
            x = random.uniform(0, 100, MILLION)
            y = 2 * x + random.normal(size=MILLION)
            frame = pl.DataFrame({"site": random.integers(0, GROUPS, MILLION), "x": x, "y": y})
            frame = frame.select(pl.format("site {}", "site").alias("site"), pl.col("x", "y").round(4))
            frame.write_csv(stream, include_header=part == 0)


def load(file: Path, batch_bytes: int = BATCH_BYTES) -> int:
    table = open_table(DataConfig(path=(file.name,)), ROLES, file.parent, file.parent, batch_bytes)
    return sum(batch.height for batch in table.batches())


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def time_and_peak(file: Path, batch_bytes: int) -> tuple[float, float]:
    """Seconds and MB, in a process of its own. Linux's VmHWM, unlike getrusage, starts afresh there."""
    taken = min(seconds(lambda: load(file, batch_bytes)) for _ in range(2))
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return taken, int(peak[1]) / 1000 if peak else float("nan")


def growth(measured: Iterator[tuple[float, float]]) -> str:
    (time_before, peak_before), (taken, peak) = next(measured), next(measured)
    return f"{taken:.2f} s ({taken / time_before:.1f}x), peak {peak:.0f} MB ({peak / peak_before:.2f}x)"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "1M.csv"), Path(folder, "10M.csv")
        write_data(small, 1)
        write_data(large, 10)
        for name, clock in (("wall", time.perf_counter), ("CPU", time.process_time)):
            pairs = [
                (seconds(lambda: load(small), clock), seconds(lambda: pl.read_csv(small), clock))
                for _ in range(15)
            ]
            ours, theirs = map(min, zip(*pairs, strict=True))
            print(f"1M rows, {name} time: {ours:.3f} s, {ours / theirs:.1f}x polars.read_csv (target: 3x)")
        write_data(larger := Path(folder, "20M.csv"), 20)
        jobs = [(small, ALL), (large, ALL), (large, BATCH_BYTES), (larger, BATCH_BYTES)]
        for file in (large, larger):
            pl.scan_csv(file).sink_parquet(parquet := file.with_suffix(".parquet"))
            jobs.append((parquet, BATCH_BYTES))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            measured = pool.map(time_and_peak, *zip(*jobs, strict=True))
            print(f"10M rows against 1M, in memory: {growth(measured)} (target: in proportion)")
            print(f"20M rows against 10M, in batches from CSV: {growth(measured)} (target: flat memory)")
            print(f"20M rows against 10M, in batches from Parquet: {growth(measured)} (target: flat memory)")


if __name__ == "__main__":
    main()

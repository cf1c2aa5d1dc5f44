"""The reader against `polars.read_csv`, and how its time and memory grow with the rows."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.config.data import DataConfig
from regpipe.load import open_table
from regpipe.roles import Roles

MILLION = 1_000_000
GROUPS = 10_000
BATCH_BYTES = 100_000_000  # about what a memory budget of 2 GB allows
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


def load(file: Path) -> int:
    table = open_table(DataConfig(path=(file.name,)), ROLES, file.parent, file.parent, BATCH_BYTES)
    return sum(batch.height for batch in table.batches())


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_and_peak(file: Path) -> tuple[float, float]:
    """Seconds and MB, in a process of its own. Linux's VmHWM, unlike getrusage, starts afresh there."""
    taken = min(seconds(lambda: load(file)) for _ in range(2))
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return taken, int(peak[1]) / 1000 if peak else float("nan")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "1M.csv"), Path(folder, "10M.csv")
        write_data(small, 1)
        write_data(large, 10)
        pairs = [(seconds(lambda: load(small)), seconds(lambda: pl.read_csv(small))) for _ in range(15)]
        ours, theirs = map(min, zip(*pairs, strict=True))
        print(f"Reading 1M rows: {ours:.3f} s, {ours / theirs:.1f}x polars.read_csv (target: within 3x)")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            (time_1, peak_1), (time_10, peak_10) = pool.map(time_and_peak, (small, large))
        print(f"Reading 10M rows: {time_10:.2f} s, {time_10 / time_1:.1f}x the time of 1M")
        print(f"Peak memory at 10M rows: {peak_10:.0f} MB, {peak_10 / peak_1:.1f}x that at 1M")


if __name__ == "__main__":
    main()

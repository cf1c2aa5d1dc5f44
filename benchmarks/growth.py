"""How the time and memory of `regpipe.fit` grow with the job."""

import tracemalloc
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from workloads import MILLION, best_time, table, three_tables

import regpipe

# Rows, groups and predictors; and the options of the fit.
BASE = (MILLION, 10_000, 2)
JOBS = {
    "1M rows, 10,000 groups, 2 predictors": (BASE, {}),
    "10× the rows": ((10 * MILLION, 10_000, 2), {}),
    "10× the groups": ((MILLION, 100_000, 2), {}),
    "10× the rows and groups": ((10 * MILLION, 100_000, 2), {}),
    "10× the predictors": ((MILLION, 10_000, 20), {}),
    "weights": (BASE, {"weights": "1 / x1"}),
    "a factor of 5 levels": (BASE, {"formula": "y ~ x1 + x2 + few"}),
    "a factor of 50,000 levels, 5 in each group": (BASE, {"formula": "y ~ x1 + x2 + many"}),
    "HC3 errors": (BASE, {"standard_errors": "HC3"}),
    "clustered errors": (BASE, {"standard_errors": "cluster", "cluster": "few"}),
    "Newey-West errors": (BASE, {"standard_errors": "newey-west", "lags": 4}),
}


def with_findings(frame: pl.DataFrame, formula: str = "y ~ x1", **options: object) -> object:
    result = regpipe.fit(frame, formula, "g", **options)
    return result.coefficients, result.glance, result.augmented, result.findings


def levels() -> None:
    for (rows, groups), work in product(((100_000, 100), (MILLION, 100)), (three_tables, with_findings)):
        frame, took = table(rows, groups, 1), []
        for count in (20, 200):
            level = pl.Series("level", np.random.default_rng(2).integers(0, count, rows))
            took.append(best_time(partial(work, frame.with_columns(level), "y ~ x1 + factor(level)"), 5)[0])
        size = f"{groups} groups of {rows // groups:,}, {work.__name__}"
        print(f"200 levels, {size}: {took[1]:.2f} s, {took[1] / took[0]:.1f}× 20 levels")


def findings() -> None:
    for groups, options in ((10_000, {}), (200_000, {}), (10_000, {"order_by": "day"})):
        frame = table(MILLION, groups, 1).with_columns(day=pl.int_range(pl.len()).over("g"))
        plain, more = (
            best_time(partial(each, frame, **options), 7)[0] for each in (three_tables, with_findings)
        )
        size = f"{groups:,} groups{' in time order' * bool(options)}"
        print(f"Findings too, {size}: {more:.2f} s, {more / plain:.2f}×")


def main() -> None:
    levels()
    findings()
    print("| job | time | memory |\n| --- | --- | --- |")
    base = None
    for label, (size, options) in JOBS.items():
        frame = table(*size)
        few = pl.Series("few", list("abcde")).gather(np.random.default_rng(2).integers(0, 5, frame.height))
        frame = frame.with_columns(few, many=pl.col("g") + few)
        work = partial(three_tables, frame, **options)
        seconds = best_time(work, 3)[0]
        tracemalloc.start()  # counts NumPy's arrays, which are most of it, and not Polars' frames
        work()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        cells = f"{seconds / base[0]:.1f}× | {megabytes / base[1]:.1f}×" if base else None
        print(f"| {label} | {cells or f'{seconds:.2f} s | {megabytes:.0f} MB'} |", flush=True)
        base = base or (seconds, megabytes)

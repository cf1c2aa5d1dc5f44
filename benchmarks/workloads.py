"""The data that the fitting benchmarks use, and how they time."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import regpipe

MILLION = 1_000_000
PEERS = Path(__file__).with_name("peers")


def table(rows: int, groups: int, predictors: int, skewed: bool = False) -> pl.DataFrame:
    """Shuffled rows with text keys. Skewed sizes are log-normal: the largest group has thousands of rows."""
    random, smallest = np.random.default_rng(1), predictors + 3
    shares = random.lognormal(sigma=1.5, size=groups)
    extra = random.multinomial(rows - smallest * groups, shares / shares.sum())
    group = random.permutation(np.repeat(np.arange(groups), smallest + extra if skewed else rows // groups))
    x = random.uniform(0, 100, (predictors, len(group)))
    y = (
        50
        + random.normal(2, 0.3, groups)[group] * x[0]
        + x[1:].sum(axis=0)
        + random.normal(0, 10, len(group))
    )
    columns = {"g": group, "y": y} | {f"x{number}": each for number, each in enumerate(x, 1)}
    return pl.DataFrame(columns).with_columns(pl.format("meter {}", "g").alias("g"))


def predictors_of(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name.startswith("x")]


def three_tables(frame: pl.DataFrame, formula: str = "", **options: object) -> tuple[pl.DataFrame, ...]:
    result = regpipe.fit(frame, formula or f"y ~ {' + '.join(predictors_of(frame))}", "g", **options)
    return result.coefficients, result.glance, result.augmented


def best_time(work: Callable[[], object], repeats: int = 3) -> tuple[float, object]:
    """The shortest time, since other work on the machine can only add to it; and the work's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def require_agreement(name: str, coefficients: pl.DataFrame, slopes: pl.DataFrame, groups: int) -> None:
    both = slopes.join(coefficients.filter(term="x1"), on="g")
    gap = ((both["slope"] - both["estimate"]).abs() / (both["estimate"].abs() + 1)).max()
    if both.height != groups or not gap < 1e-6:
        raise SystemExit(f"{name} disagrees with regpipe: {both.height} of {groups} groups, gap {gap}")

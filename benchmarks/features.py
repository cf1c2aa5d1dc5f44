"""What each feature costs, as a ratio to the plain fit of the same 1M rows in 10,000 groups."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from workloads import MILLION, best_time, table

import regpipe

ROWS, GROUPS, LOOPED_GROUPS = MILLION, 10_000, 200
FORMULA = "y ~ x1 + x2"
TABLES = ("coefficients", "glance", "augmented")


@dataclass(frozen=True)
class Feature:
    name: str
    settings: dict[str, object]  # what turns it on
    tables: tuple[str, ...] = ()  # that it adds
    target: float | None = None
    plain: dict[str, object] = field(default_factory=dict)  # what both it and its plain fit are given
    rows: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame  # from `g`, `y`, `x1`, `x2` and `day`


def as_runs(frame: pl.DataFrame) -> pl.DataFrame:
    """Each run has 16 standards at 8 levels, and 84 unknowns in pairs. A third have a standard 40% off."""
    day, level = pl.col("day"), pl.col("day") // 2
    truth = 2.5 ** pl.when(day < 16).then(level).otherwise(level % 7 + 0.5)
    noise = pl.Series(np.random.default_rng(0).normal(1, 0.03, frame.height))
    spoilt = (day == 9) & (pl.col("g").rank("dense") % 3 == 0)
    return frame.select(
        "g",
        sample=pl.format("S{}", level),
        x=pl.when(day < 16).then(truth),
        known=truth,
        y=(0.2 + truth) * noise * (1 + 0.4 * spoilt),
    )


def as_studies(frame: pl.DataFrame) -> pl.DataFrame:
    """10,000 studies of 4 batches with 25 results each."""
    month, noise = pl.col("day") // 4, pl.Series(np.random.default_rng(0).normal(0, 0.5, frame.height))
    return frame.select("g", lot=pl.col("day") % 4, month=month, y=100 - month / 5 + noise)


def as_meters(frame: pl.DataFrame) -> pl.DataFrame:
    """Each meter is near one of 200 stations, whose daily weather this writes to a file."""
    station = pl.format("W{}", pl.col("g").rank("dense") % 200)
    meters = frame.with_columns(station=station, date=(pl.col("day") + 20_000).cast(pl.Date))
    weather = meters.select("station", "date").unique(maintain_order=True)
    weather.with_columns(temp_f=np.random.default_rng(0).uniform(20, 70, weather.height).round(1)).write_csv(
        WEATHER
    )
    return meters


def calibration(name: str, right: str, target: float | None, **settings: object) -> Feature:
    """The plain fit is told the unknowns' concentrations, so that it too has 100 rows a run."""
    plain = {"formula": f"y ~ {right}".replace("x", "known"), "weights": "1 / known^2"}
    own = {"formula": f"y ~ {right}", "weights": "1 / x^2"}
    own |= {"calibration": {"sample": "sample", "accept": "ich-m10", "refit": False} | settings}
    return Feature(name, own, ("recoveries", "unknowns", "calibration"), target, plain, as_runs)


IN_TIME = {"order_by": "day"}
WEATHER = Path(tempfile.gettempdir(), f"regpipe-weather-{os.getpid()}.csv")
DEGREE_DAYS = {
    "join": {"path": WEATHER, "on": ["station", "date"]},
    "columns": {"hdd": "greatest(65 - temp_f, 0)"},
    "formula": "y ~ x1 + hdd",
}
FEATURES = [
    Feature("a join on two keys, and a derived column", DEGREE_DAYS, (), 1.5, rows=as_meters),
    Feature(
        "monitoring, a third of the rows", {"monitor": {"baseline": "day < 67"}}, ("monitor",), 1.5, IN_TIME
    ),
    Feature("two rivals", {"rivals": ["y ~ x1", "y ~ x1 + log(x2)"]}, ("rivals",), 3),
    Feature("Huber", {"method": "huber"}, (), 10),
    Feature("rolling, 7 windows of 40 rows", {"rolling": {"window": 40}}, ("rolling",), None, IN_TIME),
    Feature(
        "rolling, 61 windows of 40 rows", {"rolling": {"window": 40, "step": 1}}, ("rolling",), None, IN_TIME
    ),
    calibration("calibration, a weighted line", "x", 3),
    calibration("calibration with refit", "x", 5, refit=True),
    calibration("calibration with intervals by inversion", "x", None, interval="inversion"),
    calibration("calibration, a weighted quadratic", "x + I(x^2)", None),
    Feature(
        "shelf life, 10,000 studies of 4 batches",
        {"shelf_life": {"batch": "lot", "lower": 95}},
        ("shelf_life", "batches"),
        2,
        {"formula": "y ~ month", "group_by": ["g", "lot"]},
        as_studies,
    ),
]


def seconds(frame: pl.DataFrame, tables: tuple[str, ...], settings: dict[str, object]) -> float:
    def work() -> list[pl.DataFrame]:
        result = regpipe.fit(frame, **{"formula": FORMULA, "group_by": "g"} | settings)
        return [getattr(result, name) for name in tables]

    return best_time(work)[0]


def huber_loop(frame: pl.DataFrame) -> float:
    """Seconds for statsmodels' RLM at its defaults, scaled up from some groups; splitting them is free."""
    groups = frame.partition_by("g")
    arrays = [(g["y"].to_numpy(), sm.add_constant(g["x1", "x2"].to_numpy())) for g in groups[:LOOPED_GROUPS]]

    def work() -> list[tuple[object, ...]]:
        fits = (sm.RLM(y, x).fit() for y, x in arrays)
        return [(fit.params, fit.bse, fit.pvalues, fit.conf_int(), fit.resid, fit.weights) for fit in fits]

    return best_time(work)[0] * len(groups) / len(arrays)


def main() -> None:
    fleet = table(ROWS, GROUPS, 2).with_columns(day=pl.int_range(pl.len()).over("g"))
    print("| feature | plain fit | with it | ratio | target |\n| --- | --- | --- | --- | --- |")
    took = {}
    for each in FEATURES:
        frame = each.rows(fleet)
        plain = seconds(frame, TABLES, each.plain)
        own = took[each.name] = seconds(frame, TABLES + each.tables, each.plain | each.settings)
        target = f"{each.target:g}×" if each.target else ""
        print(f"| {each.name} | {plain:.2f} s | {own:.2f} s | {own / plain:.1f}× | {target} |", flush=True)
    WEATHER.unlink()
    print(
        f"\nHuber is {huber_loop(fleet) / took['Huber']:.0f} times as fast as a loop over statsmodels' RLM."
    )


if __name__ == "__main__":
    main()

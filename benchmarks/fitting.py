"""regpipe beside its peers for `regpipe.fit` on a frame."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
import polars_ds
import polars_ols  # noqa: F401 - adds `least_squares` to expressions
from peers import duckdb_script
from workloads import MILLION, PEERS, best_time, predictors_of, require_agreement, table, three_tables

WORKLOADS = {
    "10,000 groups, 1 predictor": (MILLION, 10_000, 1, False),
    "10,000 groups, 5 predictors": (MILLION, 10_000, 5, False),
    "10,000 skewed groups, 1 predictor": (MILLION, 10_000, 1, True),
    "10,000 skewed groups, 5 predictors": (MILLION, 10_000, 5, True),
    "200,000 groups, 1 predictor": (MILLION, 200_000, 1, False),
    "200,000 skewed groups, 1 predictor": (MILLION, 200_000, 1, True),
    "200,000 groups, 5 predictors, 2M rows": (2 * MILLION, 200_000, 5, False),
    "200,000 skewed groups, 5 predictors, 2M rows": (2 * MILLION, 200_000, 5, True),
}

Timed = tuple[float, pl.DataFrame]  # seconds; and `g` with its first `slope`


def with_polars_ds(frame: pl.DataFrame) -> Timed:
    report = polars_ds.lin_reg_report(*predictors_of(frame), target="y", add_bias=True).alias("report")
    seconds, terms = best_time(lambda: frame.group_by("g").agg(report).explode("report").unnest("report"), 3)
    return seconds, terms.filter(features="x1").select("g", slope="beta")


def with_polars_ols(frame: pl.DataFrame) -> Timed:
    fit = pl.col("y").least_squares.ols(*predictors_of(frame), add_intercept=True, mode="statistics")
    seconds, fits = best_time(lambda: frame.group_by("g").agg(fit.alias("fit")).unnest("fit"), 3)
    return seconds, fits.select("g", slope=pl.col("coefficients").list.first())


def with_duckdb(frame: pl.DataFrame) -> Timed:
    seconds, (lines, _) = best_time(partial(duckdb_script.from_frame, frame))
    return seconds, lines


def with_r(peer: str, frame: pl.DataFrame) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        data, slopes = Path(folder, "data.csv"), Path(folder, "slopes.csv")
        frame.write_csv(data)
        return float(output("Rscript", PEERS / "fit_in_r.R", peer, data, slopes)), pl.read_csv(slopes)


# Each peer, and the most groups that it is given. Its time for a sample is scaled up by the number of groups.
FRAME_PEERS: dict[str, tuple[Callable[[pl.DataFrame], Timed], int]] = {
    "polars-ds": (with_polars_ds, 20_000),
    "data.table": (partial(with_r, "data.table"), 20_000),
    "polars-ols": (with_polars_ols, 20_000),
    "dplyr+broom": (partial(with_r, "broom"), 200),
    "DuckDB": (with_duckdb, 200_000),
}


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def sample(frame: pl.DataFrame, groups: int) -> pl.DataFrame:
    return frame.filter(pl.col("g").str.strip_prefix("meter ").cast(int) < groups)


def main() -> None:
    print("regpipe.fit, and how many times as long each peer takes (* from a sample of the groups)\n")
    print(
        f"| work | regpipe | {' | '.join(FRAME_PEERS)} |", "| --- " * (len(FRAME_PEERS) + 2) + "|", sep="\n"
    )
    for label, (rows, groups, predictors, skewed) in WORKLOADS.items():
        frame = table(rows, groups, predictors, skewed)
        cells, times = [], []
        for name, (peer, most) in FRAME_PEERS.items():
            if name == "DuckDB" and predictors > 1:
                cells.append("")
                continue
            # Timed afresh beside each peer, since the speed of a shared machine drifts.
            ours, (coefficients, *_) = best_time(partial(three_tables, frame), 3)
            times.append(ours)
            seconds, slopes = peer(sample(frame, given := min(groups, most)))
            require_agreement(name, coefficients, slopes, given)
            ratio = seconds * groups / given / ours
            cells.append(f"{ratio:,.{2 if ratio < 1 else 1 if ratio < 100 else 0}f}×{'*' * (given < groups)}")
        print(f"| {label} | {min(times):.2f} s | {' | '.join(cells)} |", flush=True)

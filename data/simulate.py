"""Writes the two made-up examples beside this file. No figure in them was measured."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
random = np.random.default_rng(10)


def assay_run(day: int) -> pl.DataFrame:
    """On day 3 the top standard is spoilt, and on day 5 the low controls."""
    rows = [("Blank", "standard", 0, 1)]
    rows += [(f"STD-{n}", "standard", c, 1) for n, c in enumerate((1, 2, 5, 20, 100, 400, 800, 1000), 1)]
    rows += [(f"QC-{name}", "QC", c, 1) for name, c in (("low", 3), ("mid", 300), ("high", 750))] * 2
    amounts = (0.4, *random.lognormal(4, 1.2, 3), 1600, 2400)
    rows += [(f"P{day}{n:02}", "unknown", c, 10 if c > 2000 else 1) for n, c in enumerate(amounts, 1)] * 2
    run = pl.DataFrame(rows, {"sample": str, "type": str, "conc": float, "dilution": int}, orient="row")
    spoilt = {3: ("STD-8", 0.62), 5: ("QC-low", 1.3)}.get(day, ("", 1))
    ratio = (0.002 + random.normal(0.0105, 0.0002) * pl.col("conc") / pl.col("dilution")) * pl.Series(
        random.normal(1, 0.025, run.height) * np.where(run["sample"] == spoilt[0], spoilt[1], 1)
    )
    return run.select(
        pl.lit(f"Day {day}").alias("run"),
        "sample",
        "type",
        pl.when(pl.col("type") != "unknown").then("conc"),
        "dilution",
        ratio=ratio.round_sig_figs(5),
    )


def stability() -> pl.DataFrame:
    """The syrup's third lot degrades faster than the others."""
    rows = []
    for product, lots, loss in (("Tablets", "T1 T2 T3", 0.09), ("Syrup", "S1 S2 S3", 0.13)):
        for lot in lots.split():
            start, rate = random.normal(100.3, 0.6), loss * (1.5 if lot == "S3" else 1)
            for month in (0, 3, 6, 9, 12, 18):
                assay = round(start - rate * month + random.normal(0, 0.3), 1)
                impurity = round(0.08 + rate * month / 9 + random.normal(0, 0.012), 3)
                rows.append((product, "assay", lot, month, assay, 95.0, 105.0))
                rows.append((product, "impurity", lot, month, impurity, None, 0.5))
    return pl.DataFrame(rows, ["product", "attribute", "lot", "month", "result", "low", "high"], orient="row")


pl.concat(map(assay_run, range(1, 7))).write_csv(HERE / "assay_runs.csv")
stability().write_csv(HERE / "stability.csv")

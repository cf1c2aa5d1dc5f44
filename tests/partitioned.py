"""Data with every awkward kind of group, and the comparison of two runs' tables."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from regpipe.engine import cluster
from regpipe.partitions.budget import FORCED_ROWS
from regpipe.runs.saved import SavedRun


def forced(rows):
    return {FORCED_ROWS: str(rows)}


def impatient():
    """Shortens the wait for a cluster that is known not to answer."""
    cluster.PATIENCE = 1


def awkward_rows(night=0, rows=1_500):
    """Shuffled rows of 40 sites. Site 1 bends, 2 is steep, 3 moves by night, and 4 goes after the first."""
    random = np.random.default_rng(night)
    site, x = random.integers(0, 40, rows), random.uniform(1, 10, rows)
    site[:3] = [50, 51, 51]  # too few rows to fit
    slope = 2 + 40 * (site == 2) + 5 * night * (site == 3)
    frame = pl.DataFrame(
        {
            "site": site,
            "side": random.choice(["east", "west"], rows, p=[0.9, 0.1]),
            "kind": np.where(site == 5, "b", random.choice(["a", "b", "é"], rows)),
            "day": np.datetime64("2026-01-01") + random.permutation(rows),
            "x": x,
            "y": slope * x + 3 * (site == 1) * x**2 + random.normal(size=rows),
            "w": random.integers(0, 20, rows),
            "remark": random.choice(["", "seen, twice", "=1+1"], rows),
        }
    )
    number = pl.col("site")
    return frame.filter((number != 4) | (night == 0)).with_columns(
        site=number.cast(pl.String).replace({"0": None, "7": "007", "8": "7", "9": "NA"}),
        y=pl.when(pl.int_range(pl.len()) % 37 != 5, number != 6).then("y"),
    )


def tables(folder):
    run = SavedRun.open(folder)
    return {path.stem: run.table(path.stem) for path in folder.glob("*.parquet")}


def assert_same_run(one, other):
    """Bit for bit, but for `pooling`, whose sums run over the groups in another order."""
    ours, theirs = tables(one), tables(other)
    assert ours.keys() == theirs.keys()
    for name, table in ours.items():
        assert_frame_equal(table, theirs[name], check_exact=name != "pooling", rel_tol=1e-9, abs_tol=0)
    for copy in one.glob("*.csv"):
        assert copy.stem == "pooling" or copy.read_bytes() == (other / copy.name).read_bytes(), copy.name
    counts = ("rows_used", "rows_excluded", "groups", "notices", "data")
    first, second = (
        SavedRun.open(folder).manifest.model_dump(include=set(counts)) for folder in (one, other)
    )
    assert first == second

"""Two nights of 2,000 groups of 60 rows, 20 of them faulty. As a script, it prints rates over 20 seeds."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

GROUPS, ROWS = 2_000, 60
KINDS = ("curvature", "unequal_spread", "outlier", "influence", "autocorrelation", "unlike_others")
FAULTS = {group * 97 + 5: KINDS[group % len(KINDS)] for group in range(20)}
MOVED = range(1_990, 1_995)  # on the second night
CONFIG = """
data.path = "data.parquet"
model = { formula = "y ~ x", group_by = "g", order_by = "t" }
report.formats = []
output = { dir = "out", tables = [] }
"""


def night(seed, number):
    """Each group has its own line and noise level, the same on both nights. The rows are fresh."""
    process, random = np.random.default_rng(seed), np.random.default_rng([seed, number])
    level, slope = process.normal(10, 3, GROUPS), process.normal(2, 0.2, GROUPS)
    sigma = process.uniform(0.7, 1.4, GROUPS)
    x, noise = random.uniform(0, 10, (GROUPS, ROWS)), random.normal(size=(GROUPS, ROWS))
    for group, kind in FAULTS.items():
        match kind:
            case "curvature":  # the ends lie 4 standard deviations off the middle
                noise[group] += 4 * ((x[group] - 5) / 5) ** 2
            case "unequal_spread":  # from a sixth of the usual noise to 3.4 times it
                noise[group] *= np.exp(0.3 * (x[group] - 6))
            case "outlier":
                noise[group, 17] = 8
            case "influence":
                x[group, 17], noise[group, 17] = 60, -30
            case "autocorrelation":
                for row in range(1, ROWS):
                    noise[group, row] += 0.8 * noise[group, row - 1]
            case "unlike_others":  # 7.5 times the spread of the slopes
                slope[group] = 3.5
    slope[MOVED] += 0.6 * (number == 2)
    y = level[:, None] + slope[:, None] * x + sigma[:, None] * noise
    g, t = np.divmod(np.arange(x.size), ROWS)
    return pl.DataFrame({"g": g, "t": t, "x": x.ravel(), "y": y.ravel()})


def outcomes(seed, folder):
    """For each night: the faults that got the finding of their kind, and the sound groups that got any."""
    (folder / "job.toml").write_text(CONFIG)
    for number in (1, 2):
        night(seed, number).write_parquet(folder / "data.parquet")
        subprocess.run([sys.executable, "-m", "regpipe", "run", "-q", folder / "job.toml"], check=True)
        found = pl.read_parquet(folder / "out/latest/findings.parquet")
        pairs = set(found.select(pl.col("g").cast(int), "finding").iter_rows())
        planted = FAULTS | (dict.fromkeys(MOVED, "moved") if number == 2 else {})
        caught = [kind for group, kind in planted.items() if (group, kind) in pairs]
        yield caught, {group for group, _ in pairs} - set(planted)


if __name__ == "__main__":
    seeds = range(20)
    with tempfile.TemporaryDirectory() as name:
        runs = [list(outcomes(seed, Path(tempfile.mkdtemp(dir=name)))) for seed in seeds]
    for number, nights in enumerate(zip(*runs, strict=True), 1):
        faults = [sum(kind != "moved" for kind in caught) / len(FAULTS) for caught, _ in nights]
        false = [len(flagged) / (GROUPS - len(FAULTS)) for _, flagged in nights]
        print(f"Night {number}: faults caught {np.mean(faults):.1%} (worst seed {min(faults):.0%}); ", end="")
        print(f"sound groups flagged {np.mean(false):.2%} (worst seed {max(false):.2%})")
    planted = Counter([*FAULTS.values()] * 2 + ["moved"] * len(MOVED))
    for kind, count in Counter(kind for run in runs for caught, _ in run for kind in caught).items():
        print(f"  {kind}: {count / planted[kind] / len(seeds):.1%}")

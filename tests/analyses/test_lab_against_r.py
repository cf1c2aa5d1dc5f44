"""Random calibration runs and stability studies, against the plain R in tests/r.

REGPIPE_LAB_GROUPS=30 tries that many groups of each kind.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regpipe

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")]
GROUPS = int(os.environ.get("REGPIPE_LAB_GROUPS", 2))
LEVELS = np.array([1, 2, 5, 10, 20, 40, 70, 100.0])
SHAPES = {
    "line": lambda x: 0.3 + 2 * x,
    "falling": lambda x: 300 - 2 * x,
    "flattening": lambda x: 0.3 + 2 * x - 0.006 * x**2,
    "hook": lambda x: 0.3 + 2 * x - 0.012 * x**2,
    "power": lambda x: 0.01 + 3 * x**0.8,
}
M10, INVERSION = {"accept": "ich-m10", "refit": True}, {"interval": "inversion"}
CURVES = [
    ("line", "y ~ x", None, {"limits": "din"}),
    ("falling", "y ~ x", None, {"limits": "din"} | INVERSION),
    ("line", "y ~ x", None, {"accept": "ich-m10", "refit": False}),
    ("line", "y ~ x", "1 / x^2", M10 | INVERSION),
    ("line", "y ~ x", "1 / x", INVERSION),
    ("line", "y ~ 0 + x", "1 / y^2", M10),
    ("falling", "y ~ x", "w", INVERSION),
    ("line", "y ~ x", "w / x", {}),
    ("flattening", "y ~ x + I(x^2)", "1 / x^2", M10),
    ("flattening", "y ~ poly(x, 2)", "1 / y", INVERSION),
    ("falling", "y ~ scale(x)", None, {}),
    ("hook", "y ~ x + I(x^2)", None, {"accept": "ich-m10", "refit": False}),
    ("power", "log(y) ~ log(x)", None, M10 | INVERSION),
    ("power", "log10(y) ~ log10(x) + I(log10(x)^2)", None, INVERSION),
    ("power", "y ~ x + sqrt(x)", "1 / y^2", INVERSION),
    ("flattening", "y ~ I(x / (x + 200))", "1 / y^2", {}),
]


def calibration_run(random, run, shape, spoilt):
    """Standards in duplicate with a blank, controls, and unknowns from below the range to above it."""
    unknown = np.repeat([0.7, 1.5, 12, 60, 115], [1, 2, 3, 1, 2])
    truth = np.r_[0, LEVELS, LEVELS[::2], 1.5, 1.5, 30, 30, 80, 80, unknown]
    kind = np.repeat(["standard", "QC", "unknown"], [13, 6, len(unknown)])
    noise = random.normal(0, 0.003 if shape == "falling" else 0.03, len(truth))
    noise += spoilt * (random.random(len(truth)) < 0.12) * random.uniform(-0.4, 0.6, len(truth))
    frame = pl.DataFrame(
        {
            "run": run,
            "type": kind,
            "sample": [f"S{each}" for each in truth],
            "x": np.where(kind == "unknown", np.nan, truth),
            "y": SHAPES[shape](truth) * (1 + noise),
            "w": random.uniform(0.5, 2, len(truth)),
            "dilution": np.where(truth == 12, 10, 1),
        },
        nan_to_null=True,
    )
    return frame[random.permutation(frame.height)]


def study(random, product):
    lots, slope = random.integers(1, 6), random.choice([-0.3, -0.1, 0, 0.15])
    apart, fanned = random.choice([0, 2]), random.choice([0, 0, 0.1])
    low, high = [(95.0, None), (None, 104.0), (96.0, 105.0), (99.5, None)][random.integers(4)]
    frames = []
    for lot in range(lots):
        month = np.tile([0, 3, 6, 9, 12, 18, 24, 36][: random.integers(3, 9)], random.integers(1, 3))
        y = (
            random.normal(100, apart)
            + random.normal(slope, fanned) * month
            + random.normal(0, 0.5, len(month))
        )
        frames.append(
            pl.DataFrame({"lot": f"L{lot}", "month": month, "y": y, "w": random.uniform(0.5, 2, len(y))})
        )
    limits = {"low": pl.lit(low, pl.Float64), "high": pl.lit(high, pl.Float64)}
    return pl.concat(frames).with_columns(product=pl.lit(product, pl.Int64), **limits)


def assert_as_in_r(script, cases, tables, group_by, folder):
    for number, table in enumerate(tables):
        table.write_csv(folder / f"{number}.csv")
    asked = [case | {"data": str(folder / f"{number}.csv")} for number, case in enumerate(cases)]
    (folder / "cases.json").write_text(json.dumps(asked))
    script = Path(__file__).parents[1] / "r" / script
    subprocess.run(["Rscript", script, folder / "cases.json", folder / "answers.json"], check=True)
    for case, table, answers in zip(
        cases, tables, json.loads((folder / "answers.json").read_text()), strict=True
    ):
        result = regpipe.fit(
            table, group_by=group_by, **{k: v for k, v in case.items() if k != "fits_blanks"}
        )
        for name, columns in answers.items():
            for column, expected in columns.items():
                close = [
                    pytest.approx(e, rel=1e-7, abs=1e-10) if type(e) in (int, float) else e for e in expected
                ]
                assert getattr(result, name)[column].to_list() == close, (case, name, column)


def test_calibration(tmp_path):
    random = np.random.default_rng(1)
    shared = {"controls": "type = 'QC'", "sample": "sample", "dilution": "dilution"}
    cases = [
        {"formula": formula, "weights": weights, "calibration": shared | settings}
        | {"fits_blanks": "log" not in formula and "x" not in (weights or "")}
        for _, formula, weights, settings in CURVES
    ]
    tables = [
        pl.concat(calibration_run(random, run, shape, "accept" in settings) for run in range(GROUPS))
        for shape, _, _, settings in CURVES
    ]
    assert_as_in_r("calibration.R", cases, tables, "run", tmp_path)


def test_shelf_life(tmp_path):
    random, shared = np.random.default_rng(2), {"batch": "lot", "lower": "low", "upper": "high"}
    cases = [
        {"formula": "y ~ month", "shelf_life": shared},
        {"formula": "log(y) ~ month", "shelf_life": shared | {"pooled_mse": False}},
        {"formula": "y ~ month", "weights": "w", "shelf_life": shared},
    ]
    tables = [pl.concat(study(random, product) for product in range(5 * GROUPS)) for _ in cases]
    assert_as_in_r("shelf_life.R", cases, tables, ["product", "lot"], tmp_path)

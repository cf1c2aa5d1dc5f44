"""A group's answer depends on its own rows alone, in any order and in any units."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from regpipe.core import blocks
from regpipe.model import waves

MODELS = [
    {"formula": "y ~ x"},
    {"formula": "y ~ 0 + x + z"},
    {"formula": "y ~ poly(x, 2) + scale(z)", "weights": "w"},
    {"formula": "y ~ x * f"},
    {"formula": "y ~ x + factor(lot) + z", "weights": "w"},
    {"formula": "y ~ x + z", "standard_errors": "HC3"},
    {"formula": "y ~ x + z", "standard_errors": "cluster", "cluster": "firm"},
    {"formula": "y ~ x + z", "standard_errors": "newey-west"},
]
models = pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(model.values()))


def groups(seed, sizes):
    random = np.random.default_rng(seed)
    g = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, z, noise, w = random.uniform(1, 9, (4, len(g)))
    f, firm = random.choice(list("abc"), len(g)), random.integers(0, 9, len(g))
    columns = {"g": g, "x": x, "z": z, "y": x * g + z + noise, "w": w, "f": f, "firm": firm}
    return pl.DataFrame(columns | {"t": random.permutation(len(g)), "lot": random.integers(0, 12, len(g))})


def tables(frame, model, only=pl.lit(True), **options):  # noqa: B008
    result = regpipe.fit(frame, group_by="g", order_by="t", **model, **options)
    found = (result.coefficients.drop("p_adjusted"), result.glance, result.anova, result.augmented.sort("t"))
    return [each.filter(only).drop(".row", strict=False) for each in found]


@models
def test_other_groups_change_no_bit(model):
    sizes = [1, 2, 5, 9, 16, 17, 60, 300]
    frame = groups(1, sizes * 4).with_columns(y=pl.when(pl.col("g") == 12).then(1e300).otherwise("y"))
    together = tables(frame, model)
    for group in range(len(sizes)):
        alone = tables(frame.filter(g=group), model)
        for found, expected in zip(together, alone, strict=True):
            assert_frame_equal(found.filter(g=group), expected, check_exact=True)


def test_threads_change_no_bit():
    frame = groups(2, [7] * 30_000 + [150_000])
    for one, several in zip(*(tables(frame, MODELS[1], workers=count) for count in (1, 3)), strict=True):
        assert_frame_equal(one, several, check_exact=True)


@models
def test_blocks_and_waves_of_any_size_change_no_bit(model, monkeypatch):
    frame = groups(5, [3, 9, 9, 10, 18, 19, 20, 70] * 5)
    whole = tables(frame, model)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 400)
    monkeypatch.setattr(waves, "CELLS_FOR_A_THREAD", 1_000)
    for found, expected in zip(tables(frame, model), whole, strict=True):
        assert_frame_equal(found, expected, check_exact=True)


@models
def test_row_order_changes_nothing(model):
    frame = groups(3, [14, 40, 41])
    for found, expected in zip(tables(frame.reverse(), model), tables(frame, model), strict=True):
        assert_frame_equal(found, expected, rel_tol=1e-10, abs_tol=1e-13)


@pytest.mark.parametrize("seed", range(8))
def test_units_and_shifts_change_only_the_estimates_units(seed):
    random = np.random.default_rng(seed)
    # Sixteenths, shifted by whole numbers and scaled by powers of two, are still exact.
    frame = groups(seed, [12, 50]).with_columns((pl.col("x", "y", "z") * 16).round() / 16)
    (x_unit, y_unit), (x_shift, y_shift) = (
        2.0 ** random.integers(-200, 200, 2),
        random.integers(10**12, size=2),
    )
    moved = frame.with_columns(x=(pl.col("x") + x_shift) * x_unit, y=(pl.col("y") + y_shift) * y_unit)
    model = {"formula": "y ~ x + z", "standard_errors": ["classical", "HC3"][seed % 2]}
    before, after = tables(frame, model), tables(moved, model)
    slopes = [each[0].filter(term="x").select("estimate", "std_error") for each in (before, after)]
    assert_frame_equal(slopes[0], slopes[1] * (x_unit / y_unit), rel_tol=1e-11, abs_tol=0)
    unitless = {
        1: ["r_squared", "statistic", "bp_p_value", "reset_p_value", "durbin_watson", "outlier_p_value"],
        3: [".hat", ".cooksd", ".std_resid"],
    }
    for table, names in unitless.items():
        assert_frame_equal(before[table][names], after[table][names], rel_tol=1e-9, abs_tol=1e-12)


def test_a_weight_of_two_estimates_as_a_repeated_row():
    frame = groups(4, [20, 30]).with_columns(w=pl.col("w").floor().cast(int))
    repeated = frame[np.repeat(np.arange(frame.height), frame["w"])]
    weighted, plain = (
        regpipe.fit(frame, "y ~ x + f", "g", weights="w"),
        regpipe.fit(repeated, "y ~ x + f", "g"),
    )
    assert weighted.coefficients["estimate"].to_list() == pytest.approx(
        plain.coefficients["estimate"], rel=1e-12
    )

"""Awkward groups and rows. Through (1, 1), (2, 3), (3, 2) and (4, 6) the line is y = −0.5 + 1.4 x."""

import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

import regpipe
from regpipe.errors import ConfigError, DataError

GOOD = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 6]}


def frame(**columns):
    return pl.DataFrame(columns, strict=False)


def beside_a_good_group(formula="y ~ x", min_rows=1, **columns):
    both = pl.concat([frame(g="bad", **columns), frame(g="good", **GOOD)], how="diagonal_relaxed")
    result = regpipe.fit(both, formula, "g", min_rows=min_rows)
    assert result.coefficients.filter(g="good")["estimate"].to_list() == approx([-0.5, 1.4])
    for table in (result.coefficients, result.glance, result.augmented, result.anova):
        numbers = table.select(pl.selectors.float().exclude("x", "y"))
        assert all(column.is_finite().all() for column in numbers)
    return result.glance.row(0, named=True), result.coefficients.filter(g="bad")


def test_empty():
    glance, coefficients = beside_a_good_group(x=[1, None], y=[None, 2])
    assert (glance["status"], glance["nobs"], glance["n_excluded"], coefficients.height) == ("empty", 0, 2, 0)


def test_too_few_rows():
    glance, coefficients = beside_a_good_group(x=[1, 2, 3], y=[1, 2, 4], min_rows=4)
    assert (glance["status"], coefficients.height) == ("skipped", 0)
    assert "min_rows (4)" in glance["note"]


def test_saturated():
    glance, coefficients = beside_a_good_group(x=[1, 3], y=[2, 8])
    assert (glance["status"], glance["sigma"], glance["p_value"]) == ("saturated", None, None)
    assert coefficients.select("estimate", "std_error").rows() == [(approx(-1), None), (approx(3), None)]


def test_a_constant_predictor():
    glance, coefficients = beside_a_good_group(x=[0.1] * 3, y=[1, 2, 6])
    assert (glance["status"], glance["sd_x"], glance["r"]) == ("aliased", 0, None)
    assert coefficients["estimate"].to_list() == [approx(3), None]


def test_a_constant_response():
    glance, coefficients = beside_a_good_group(x=[1, 2, 4], y=[0.1] * 3)
    assert (glance["status"], glance["r_squared"], glance["p_value"]) == ("ok", None, None)
    assert coefficients.select("estimate", "p_value").rows() == [(approx(0.1), None), (0, None)]


def test_an_exact_fit_has_no_diagnostics_of_its_rounding():
    glance, coefficients = beside_a_good_group(x=list(range(9)), y=[0.1 * x for x in range(9)])
    assert (glance["sigma"], glance["r_squared"], glance["outlier_p_value"]) == (0, 1, None)
    assert coefficients["p_value"].to_list() == [None, 0]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_fahrenheit_beside_celsius_is_aliased(dtype):
    celsius = np.random.default_rng(1).uniform(15, 25, 30)
    data = frame(c=celsius, f=celsius * 1.8 + 32, y=np.arange(30)).cast(dtype)
    assert regpipe.fit(data, "y ~ c + f").coefficients["estimate"].is_null().to_list() == [False, False, True]


def test_every_excluded_row_stays_and_says_why():
    data = frame(
        x=[*np.exp(GOOD["x"]), None, math.e, 0, -1, math.inf, math.e, math.e],
        y=[*GOOD["y"], 1, None, 1, 1, 1, 2, 2],
        w=[1] * 9 + [0, None],
    )
    rows = regpipe.fit(data, "y ~ log(x)", weights="w").augmented[4:]
    assert rows.select(".row", ".excluded", ".fitted", ".resid", ".hat").rows() == [
        (5, "x is missing", None, None, None),
        (6, "y is missing", approx(0.9), None, None),
        (7, "log(x) is infinite", None, None, None),
        (8, "log(x) is undefined", None, None, None),
        (9, "x is infinite", None, None, None),
        (10, "the weight is zero", approx(0.9), approx(1.1), None),
        (11, "w is missing", approx(0.9), approx(1.1), None),
    ]


def test_a_negative_weight_skips_its_group():
    data = frame(g=[1] * 4 + [2] * 4, x=GOOD["x"] * 2, y=GOOD["y"] * 2, w=[1] * 7 + [-1])
    result = regpipe.fit(data, "y ~ x", "g", weights="w")
    assert result.glance["status"].to_list() == ["ok", "skipped"]
    assert result.augmented[".excluded"].to_list() == [None] * 4 + ["its group was skipped"] * 4


def test_nothing_to_fit_says_why():
    with pytest.raises(DataError, match=r"log\(y - 9\) is undefined \(4 rows\)"):
        regpipe.fit(frame(**GOOD), "log(y - 9) ~ x")


def test_each_group_has_its_own_levels_and_reference():
    data = frame(g=list("AAAABBBBCC"), f=list("aabbbbccaa"), y=[1, 3, 6, 8, 1, 3, 11, 13, 4, 6])
    result = regpipe.fit(data, "y ~ f", "g", reference={"f": "c"})
    assert result.coefficients.select("g", "term", "estimate", "reference").rows() == [
        ("A", "(Intercept)", approx(2), None),
        ("A", "fb", approx(5), "a"),
        ("B", "(Intercept)", approx(12), None),
        ("B", "fb", approx(-10), "c"),
        ("C", "(Intercept)", approx(5), None),
    ]
    assert "only one level" in result.glance["note"][2]
    assert result.predict(frame(f=["c"]))[".fitted"].to_list() == [None, approx(12), None]
    with pytest.raises(ConfigError, match="not a level"):
        regpipe.fit(data, "y ~ f", "g", reference={"f": "d"})


def test_thousands_of_levels_cost_only_each_groups_own():
    rows = np.arange(40_000)
    data = frame(g=rows // 4, f=(rows // 2).astype(str), y=rows % 4)
    coefficients = regpipe.fit(data, "y ~ f", "g").coefficients
    assert coefficients.height == 20_000
    assert coefficients["estimate"][1::2].abs().to_numpy() == approx(2)


def test_an_id_used_as_a_factor_is_named():
    data = frame(g=[1] * 1_200 + [2] * 3, id=[f"n{i}" for i in range(1_200)] + list("aab"), y=range(1_203))
    glance = regpipe.fit(data, "y ~ id", "g").glance
    assert glance["status"].to_list() == ["skipped", "ok"]
    assert "id has 1200 levels" in glance["note"][0]


@pytest.mark.parametrize("kind", [date, datetime])
def test_slopes_are_per_day(kind):
    data = frame(x=[kind(1970, 1, 1 + day) for day in GOOD["x"]], y=GOOD["y"])
    assert regpipe.fit(data, "y ~ x").coefficients["estimate"].to_list() == approx([-0.5, 1.4])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_the_five_summaries(formula):
    found = regpipe.fit(frame(**GOOD), formula).glance.select("mean_x", "mean_y", "sd_x", "sd_y", "r").row(0)
    assert found == approx((2.5, 3, math.sqrt(5 / 3), math.sqrt(14 / 3), 7 / math.sqrt(70)))


def test_predictions_flag_extrapolation_and_need_a_weight_for_their_interval():
    result = regpipe.fit(frame(**GOOD, w=[2] * 4), "y ~ x", weights="w")
    found = result.predict(frame(x=[1, 4.5])).select(".fitted", ".extrapolated", ".pred_low")
    assert found.rows() == [(approx(0.9), False, None), (approx(5.8), True, None)]


def test_an_aliased_fit_predicts_only_where_its_relation_holds():
    result = regpipe.fit(frame(**GOOD, z=[2, 4, 6, 8]), "y ~ x + z")
    assert result.predict(frame(x=[5, 5], z=[10, 11]))[".fitted"].to_list() == [approx(6.5), None]


def test_one_cluster_gives_no_error_rather_than_a_tiny_one():
    result = regpipe.fit(frame(**GOOD, c=[1] * 4), "y ~ x", standard_errors="cluster", cluster="c")
    assert result.coefficients["std_error"].to_list() == [None, None]
    assert "one cluster" in result.glance["note"][0]


def test_a_loggers_largest_float_is_excluded():
    glance, coefficients = beside_a_good_group(x=[1, 2, 3, 4], y=[2, 4, 1.7e308, 8])
    assert (glance["n_excluded"], coefficients["estimate"][1]) == (1, approx(2))


def test_differences_of_huge_integers_are_exact():
    data = frame(a=[17 * 10**17] * 2, b=[17 * 10**17 + 50, 17 * 10**17 + 55])
    assert regpipe.fit(data, "I(b - a) ~ 1").coefficients["estimate"][0] == 52.5


@pytest.mark.parametrize("formula", ["I(y - x) ~ x", "y ~ x + offset(x)"])
def test_a_difference_that_is_constant_but_for_rounding(formula):
    x = [1.1, 2.3, 5.7, 9.9, 33.3, 150.7, 700.1]
    glance = regpipe.fit(frame(x=x, y=[round(each + 0.1, 1) for each in x]), formula).glance
    assert glance.select("sigma", "r_squared").row(0) == (0, None)


def test_a_float32_limit_as_typed_is_no_extrapolation():
    result = regpipe.fit(frame(x=[0.1, 0.2, 0.7], y=[1, 3, 2]).cast(pl.Float32), "y ~ x")
    assert result.predict(frame(x=[0.1, 0.7, 0.7001]))[".extrapolated"].to_list() == [False, False, True]


def test_a_year_is_not_taken_for_a_day():
    result = regpipe.fit(frame(x=[date(2020, 1, day) for day in GOOD["x"]], y=GOOD["y"]), "y ~ x")
    with pytest.raises(DataError):
        result.predict(frame(x=[2021]))


def test_an_earlier_runs_columns_can_be_modelled():
    result = regpipe.fit(pl.DataFrame({".fitted": GOOD["x"], ".resid": GOOD["y"]}), ".resid ~ .fitted")
    found = result.predict(pl.DataFrame({".fitted": [5], ".resid": [7]}))
    assert found.select(".fitted_input", ".fitted", ".resid").row(0) == approx((5, 6.5, 0.5))


@pytest.mark.parametrize("name", [".group", "*", "^x$"])
def test_a_reserved_name_is_refused(name):
    with pytest.raises(ConfigError, match="Rename"):
        regpipe.fit(frame(**GOOD, **{name: 1}), "y ~ x", name)


def test_an_excluded_row_does_not_change_pooling():
    x = np.tile(np.arange(1.0, 9), 2)
    clean = frame(g=["a"] * 8 + ["b"] * 8, x=x, y=x**2 + np.sin(np.arange(16)))
    stray = pl.concat([clean, frame(g=["a"], x=[987_654.0])], how="diagonal")
    raw = regpipe.fit(clean, "y ~ x + I(x^2) + I(x^3)", "g").pooling
    assert regpipe.fit(stray, "y ~ poly(x, 3)", "g").pooling.rows() == [approx(row) for row in raw.rows()]

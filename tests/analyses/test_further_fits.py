"""Huber fits, rivals, rolling windows and own units, where R gives no answer. tests/r/ has the rest."""

import re
import tracemalloc
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from analyses.report_text import text_of
from regpipe.analyses.rolling import compute as rolling
from regpipe.analyses.rolling.windows import Windows
from regpipe.core.blocks import Segments
from regpipe.errors import ConfigError, DataError

X = np.arange(20.0)
NOISE = np.random.default_rng(0).normal(size=20)


def groups(**responses):
    return pl.concat(pl.DataFrame({"g": g, "x": X[: len(y)], "y": y}) for g, y in responses.items())


def test_huber_does_not_care_how_wild_a_row_is(tmp_path):
    rows = groups(far=X + NOISE + 1e3 * (X == 5), wild=X + NOISE + 1.2345e18 * (X == 5))
    result = regpipe.fit(rows, "y ~ x", "g", method="huber")
    far, wild = result.coefficients.filter(term="x").select("estimate", "std_error").rows()
    assert wild == pytest.approx(far, rel=1e-8)
    assert result.augmented[".weight"][5] < 0.002
    assert result.anova.is_empty() and result.pooling is None
    assert result.augmented[".cooksd"].is_null().all()
    text = text_of(result, tmp_path)
    assert f"mark {(result.augmented['.weight'][:20] < 1).sum()} rows with less than full weight" in text


def test_huber_says_where_it_has_no_scale_or_does_not_converge():
    rows = groups(
        exact=2 * X, mostly=X / 10 + 5 * (X == 4), three=np.array([1.0, 3, 2]), zeros=5.0 * (X == 4)
    )
    result = regpipe.fit(rows, "y ~ x", "g", method="huber")
    slopes = result.coefficients.filter(term="x")
    assert slopes["estimate"].to_list() == pytest.approx([2, 0.1, 0.5, 0])
    assert slopes["std_error"].gather([0, 1, 3]).to_list() == [0, None, None]
    exact, mostly, three, zeros = result.glance["note"]
    assert (
        "is exact" in exact and "no scale" in mostly and "no scale" in zeros and "did not converge" in three
    )
    assert result.findings.filter(finding="not_converged")["g"].to_list() == ["three"]
    rolled = regpipe.fit(rows.filter(g="three"), "y ~ x", method="huber", order_by="x", rolling={"window": 3})
    assert rolled.rolling["estimate"].to_list() == [None, None]


@pytest.mark.parametrize("size", [7, 40])
def test_no_bit_of_a_huber_fit_depends_on_the_other_groups(size):
    x, y = np.random.default_rng(size).standard_t(2, (2, 30 * size))
    rows = pl.DataFrame({"g": np.arange(30 * size) // size, "x": x, "y": y})
    every, some = (regpipe.fit(each, "y ~ x", "g", method="huber") for each in (rows, rows[: 2 * size]))
    assert_frame_equal(every.augmented[: 2 * size], some.augmented, check_exact=True)


def test_an_outlier_gets_the_resistant_line_beside_it(tmp_path):
    rows = groups(a=X + NOISE / 10 + 50 * (X == 14), b=X + NOISE)
    text = text_of(regpipe.fit(rows, "y ~ x", "g"), tmp_path)
    (slope,) = re.findall(r"A resistant fit \(Huber’s, dashed.*?gives ([\d.]+) for x", text)
    assert float(slope) == pytest.approx(1, abs=0.01)


def test_the_best_rival_is_the_first_of_equals_and_never_a_saturated_one(tmp_path):
    rows = groups(bent=X**2 + NOISE, three=np.array([1.0, 3, 2]), straight=X + NOISE / 1e3)
    result = regpipe.fit(rows, "y ~ x", "g", rivals=["y ~ poly(x, 2)", "y ~ I(x^2) + x"])
    best = dict(result.rivals.filter("best").select("g", "formula").iter_rows())
    assert (best["bent"], best["three"]) == ("y ~ poly(x, 2)", "y ~ x")
    assert "a rival is clearly better in 1" in text_of(result, tmp_path)


def test_an_exact_rival_is_clearly_better_and_a_repeated_formula_counts_once(tmp_path):
    rows = groups(exact=X**2, bent=X**2 + NOISE, straight=X + NOISE)
    text = text_of(regpipe.fit(rows, "y ~ x", "g", rivals=["y ~ x", "y ~ I(x^2)"]), tmp_path)
    assert "the best in 1 of 3 groups, and a rival is clearly better in 2" in text
    assert "y ~ x 1 1 2 y ~ I(x^2) 2 2 1" in text


def test_windows_of_spans_hold_the_rows_that_a_search_finds():
    random = np.random.default_rng(1)
    for _ in range(100):
        counts = random.integers(0, 12, 4)
        times = np.concatenate([np.sort(random.integers(0, 30, count)) for count in counts])
        closes, owner = np.arange(8, 30, random.integers(1, 12)), np.repeat(range(4), counts)
        opens = closes - random.integers(1, 8)
        held = (
            (g, np.flatnonzero((owner == g) & (times > a) & (times <= b)).tolist())
            for g in range(4)
            for a, b in zip(opens, closes, strict=True)
        )
        windows = Windows.of_spans(Segments.of(np.arange(len(times)), counts), times, opens, closes)
        found = [
            (g, rows.rows[start : start + count].tolist())
            for group, rows in windows.batches(7)
            for g, start, count in zip(group, rows.starts, rows.counts, strict=True)
        ]
        assert found == [each for each in held if each[1]]


def test_windows_of_months_follow_the_calendar():
    day = pl.date_range(date(2023, 12, 31), date(2024, 4, 30), eager=True)
    rows = pl.DataFrame({"day": day, "y": np.arange(len(day))})
    table = regpipe.fit(rows, "y ~ 1", order_by="day", rolling={"window": "1 month", "step": "1mo"}).rolling
    assert table["nobs"].to_list() == [31, 29, 31, 30]
    assert table["window_start"].to_list() == [date(2024, month, 1) for month in (1, 2, 3, 4)]


def test_a_window_longer_than_a_group_stops_no_other(tmp_path):
    rows = groups(long=X + NOISE, short=NOISE[:5])
    result = regpipe.fit(rows, "y ~ x", "g", order_by="x", min_rows=15, rolling={"window": 12})
    assert result.rolling.filter(term="x").select("g", "window_end").rows() == [
        ("long", e) for e in (13, 16, 19)
    ]
    assert result.notices == [
        "There is no rolling window for 1 group: the usable rows do not fill one of 12 rows."
    ]
    assert "fitted again in 3 windows of 12 rows" in text_of(result, tmp_path)


def test_the_plots_of_windows_follow_the_focus(tmp_path):
    settings = {"order_by": "x", "rolling": {"window": 12}, "findings": {"focus": "I(x^2)"}}
    text = text_of(regpipe.fit(groups(a=X + NOISE), "y ~ x + I(x^2)", **settings), tmp_path)
    assert set(re.findall(r"(\S+): from ", text.partition("Over time")[2])) == {"I(x^2)"}


def test_windows_go_on_past_a_baseline():
    rows, settings = groups(a=X + NOISE), {"order_by": "x", "rolling": {"window": 8}}
    watched = regpipe.fit(rows, "y ~ x", monitor={"baseline": "x < 10"}, **settings)
    assert_frame_equal(watched.rolling, regpipe.fit(rows, "y ~ x", **settings).rolling)


def test_overlapping_windows_are_not_all_in_memory_at_once(monkeypatch):
    monkeypatch.setattr(rolling, "ROWS_AT_ONCE", 20_000)
    rows = pl.DataFrame({"x": np.arange(2_000), "y": np.resize(NOISE, 2_000)})
    result = regpipe.fit(rows, "y ~ x", order_by="x", rolling={"window": 1_000, "step": 1})
    tracemalloc.start()
    assert result.rolling.height == 2 * 1_001
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1_000 * 1_001  # one number for each row of each window


@pytest.mark.parametrize(
    ("response", "back"),
    [
        ("log2(y)", np.exp2),
        ("log(y, base = 3)", lambda power: 3**power),
        ("log1p(y)", np.expm1),
        ("sqrt(y)", lambda root: max(root, 0) ** 2),
    ],
)
def test_predictions_come_back_in_the_units_of_the_response(response, back):
    table = regpipe.fit(groups(a=NOISE**2), f"{response} ~ x").predict(pl.DataFrame({"x": [3]}))
    scaled = table.select(".fitted", ".pred_low", ".pred_high").row(0)
    assert table.select(".response", ".response_low", ".response_high").row(0) == pytest.approx(
        list(map(back, scaled))
    )


def test_the_report_of_a_logarithm_is_in_the_units_of_the_response(tmp_path):
    labels = {"y": {"name": "Mass", "unit": "g"}}
    result = regpipe.fit(groups(a=1_000 * 1.5**X), "log(y) ~ x", predict={"at": {"x": 2}}, labels=labels)
    text = text_of(result, tmp_path)
    assert re.search(r"Mass \(g\), log scale 1,?000 10,000 100,000", text)
    assert re.search(r"Predictions of Mass \(g\) .* 2,250", text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "huber", "standard_errors": "HC3"}, "standard errors of its own"),
        ({"method": "huber", "rivals": "y ~ 1"}, "likelihood"),
        ({"rivals": "log(y) ~ x"}, "must share the left side"),
        ({"rivals": "y ~ (x"}, "rivals: "),
        ({"rolling": {"window": 5}}, "needs model.order_by"),
        ({"order_by": "x", "rolling": {"window": "3m"}}, "whole number of s, min"),
        ({"order_by": "x", "rolling": {"window": 0}}, "neither a number of rows"),
        ({"order_by": "x", "rolling": {"window": 5, "step": "1d"}}, "must both be"),
        ({"order_by": "x", "rolling": {"window": "3d"}}, "x holds no dates"),
    ],
)
def test_slips_are_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        regpipe.fit(groups(a=NOISE), "y ~ x", **settings)


@pytest.mark.parametrize("cell", ["oops", "<2"])
@pytest.mark.parametrize("rival", ["y ~ z", "y ~ twice"])
def test_a_cell_that_only_a_rival_needs_costs_the_main_fit_no_row(cell, rival):
    rows = groups(a=X + NOISE).with_columns(z=pl.Series([cell, *map(str, X[1:] ** 2)]))
    settings = {"rivals": rival, "columns": {"twice": "2 * z"}, "censored": "exclude"}
    result = regpipe.fit(rows, "y ~ x", bad_values="exclude", **settings)
    assert (result.glance["nobs"][0], result.rivals["nobs"].to_list()) == (20, [19, 19])
    if cell == "oops":
        assert re.search(r'The rivals leave out 1 row .*"oops"', result.notices[0])
        with pytest.raises(DataError, match="oops"):
            regpipe.fit(rows, "y ~ x", **settings)

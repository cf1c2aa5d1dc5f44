"""Findings that rest on time, on repeats, and on what the other groups do."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from regpipe.errors import ConfigError

DATA = Path(__file__).parents[2] / "data"
g, t, x, y = map(pl.col, "gtxy")


def fleet(groups=40, rows=90, seed=5):
    """y = 2x with noise of 1. `day` is `t` days into 2024."""
    random = np.random.default_rng(seed)
    group, time = np.divmod(np.arange(groups * rows), rows)
    values = random.uniform(1, 10, len(time))
    noisy = 2 * values + random.normal(size=len(time))
    frame = pl.DataFrame({"g": group, "t": time, "x": values, "y": noisy})
    return frame.with_columns(day=date(2024, 1, 1) + pl.duration(days=t))


def spoiled(data, where, value):
    return data.with_columns(y=pl.when(where).then(value).otherwise(y))


def only(result):
    """The one finding, but for the slope that a fault may also throw far off."""
    found = result.findings.remove(finding="unlike_others")
    assert found.height == 1, found["message"].to_list()
    return found.row(0, named=True)


FAULTS = {
    "step": (t >= 60, y + 6, "shift", "From 2024-03-01 on"),
    "short tail": (t >= 87, y - 9, "shift", "From 2024-03-28 on"),
    "stretch": (t.is_between(31, 44), y - 6, "shift", "From 2024-02-01 to 2024-02-14"),
    "new slope": (t >= 60, y + 3 * (x - 5), "shift", "follows another slope"),
    "passing slope": (t.is_between(31, 51), y + 3 * (x - 5), "shift", "From 2024-02-01 to 2024-02-21"),
    "stuck": (t.is_between(31, 44), 9.87, "stuck", "14 rows on end, from 2024-02-01 to 2024-02-14"),
    "two outliers": (t.is_in([9, 50]), y + 20 + t / 5, "outlier", "2 rows lie far"),
    "one outlier": (t == 31, y + 20, "outlier", "The row for 2024-02-01"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("groups", "formula", "options"),
    [
        (40, "y ~ x", {}),
        (1, "y ~ x", {"standard_errors": "newey-west"}),
        (12, "y ~ x + factor(k)", {"weights": "w"}),
    ],
)
def test_a_fault_in_time_is_named_once(fault, groups, formula, options):
    where, value, kind, words = FAULTS[fault]
    data = spoiled(fleet(groups), (g == 0) & where, value).with_columns(k=t % 3, w=1 + t % 2 / 4)
    data = data.sample(fraction=1, shuffle=True, seed=1)
    found = only(regpipe.fit(data, formula, "g", order_by="day", **options))
    assert (found["g"], found["finding"]) == (0, kind)
    assert words in found["message"]


def test_a_date_as_the_predictor_needs_no_order_and_its_trend_hides_no_step():
    data = fleet().with_columns(y=y - 2 * x + t / 10 + 6 * ((g == 7) & (t >= 60))).reverse()
    found = only(regpipe.fit(data, "y ~ day", "g"))
    assert (found["g"], found["finding"], found[".time"]) == (7, "shift", "2024-03-01")


def test_a_message_says_what_the_fit_would_be_without_the_row():
    data = pl.read_csv(DATA / "gapminder.csv")
    found = regpipe.fit(data, "lifeExp ~ year", "country", order_by="year").findings
    rwanda = data.filter(country="Rwanda")
    whole, without = (
        np.polyfit(rows["year"], rows["lifeExp"], 1)[0] for rows in (rwanda, rwanda.remove(year=1992))
    )
    message = found.filter(country="Rwanda")["message"].item()
    assert "for year 1992" in message and f"the slope is {without:.3g}, not {whole:.3g}" in message
    assert {"Cambodia", "Zimbabwe"} <= set(found["country"]) and found.height <= 0.15 * 142


@pytest.mark.parametrize(
    ("formula", "weights", "in_r"),
    [
        ("density ~ conc", None, 4.1371963323e-11),
        ("density ~ poly(log(conc), 3)", None, 4.7078808478e-05),
        ("density ~ conc - 1", "1 / conc", 1.47015668768e-12),
    ],
)
def test_lack_of_fit_is_rs(formula, weights, in_r):
    glance = regpipe.fit(pl.read_csv(DATA / "dnase.csv"), formula, "Run", weights=weights).glance
    assert glance["lack_of_fit_p_value"][0] == pytest.approx(in_r, rel=1e-8)


def test_repeats_make_a_slight_bend_a_finding():
    data = fleet(1, 18).with_columns(x=t // 3 * 30.0, y=t // 3 * 300 - 10 * (t // 3) ** 2 + y - 2 * x)
    result = regpipe.fit(data, "y ~ x")
    assert result.glance["r_squared"].item() > 0.99
    assert only(result)["finding"] == "lack_of_fit"


def test_women_get_a_remark_and_no_alarm():
    result = regpipe.fit(pl.read_csv(DATA / "women.csv"), "weight ~ height")
    assert result.glance["lack_of_fit_p_value"].item() is None
    assert result.findings.is_empty()
    assert result.common.select("finding", "groups", ".attention").rows() == [("curvature", 1, False)]


def test_a_shared_misfit_is_said_once_and_the_worst_still_stands_out():
    result = regpipe.fit(fleet().with_columns(y=y + (x - 5) ** 2 * (0.25 + (g == 3))), "y ~ x", "g")
    assert result.common.select("finding", "groups", ".attention").rows() == [("curvature", 40, True)]
    assert result.findings.filter(finding="curvature")["g"].to_list() == [3]


@pytest.mark.parametrize(("where", "kind"), [(t == 31, "outlier"), (t >= 31, "shift")])
def test_a_shared_date_is_said_once(where, kind):
    data = spoiled(fleet(60), (g < 10) & where, y + 15 + 200 * (g == 4))
    result = regpipe.fit(data, "y ~ x", "g", order_by="day")
    assert result.common.select("finding", "groups", ".attention").rows() == [(kind, 10, True)]
    assert "2024-02-01" in result.common["message"].item()
    assert set(result.findings["g"]) == {4}


def test_what_is_common_is_so_within_its_set():
    data = fleet().with_columns(y=y + (x - 5) ** 2 * (g < 10), kind=pl.when(g < 10).then(1).otherwise(2))
    result = regpipe.fit(data, "y ~ x", ["kind", "g"], compare_within="kind")
    assert result.common.select("kind", "finding", "groups").rows() == [(1, "curvature", 10)]


def test_an_estimate_from_a_narrow_range_is_imprecise_if_it_is_in_focus():
    data = fleet().with_columns(z=pl.when(g == 5).then(t / 1_000).otherwise(t))
    assert only(regpipe.fit(data, "y ~ x + z", "g"))["finding"] == "imprecise"
    assert regpipe.fit(data, "y ~ x + z", "g", findings={"focus": "x"}).findings.is_empty()
    assert regpipe.fit(data, "y ~ x + z", "g", findings={"ignore": "imprecise"}).findings.is_empty()


@pytest.mark.parametrize(
    ("settings", "words"), [({"ignore": "outliers"}, '"outlier"'), ({"focus": "log(y)"}, "log\\(x\\)")]
)
def test_a_slip_in_the_section_is_refused(settings, words):
    with pytest.raises(ConfigError, match=words):
        regpipe.fit(fleet(1), "y ~ log(x)", findings=settings)


def test_a_grosser_fault_ranks_first_whatever_its_kind():
    data = spoiled(spoiled(fleet(), (g == 1) & (t == 5), y + 12), (g == 2) & (t > 50), y + 30)
    data = spoiled(data, (g == 3) & (t == 9), y + 1_000)
    found = regpipe.fit(data, "y ~ x", "g", order_by="t").findings
    assert found["g"].unique(maintain_order=True).to_list() == [3, 2, 1]


@pytest.mark.parametrize("rows", [7, 14, 90])
def test_a_groups_evidence_is_the_same_in_any_company(rows):
    def evidence(data):
        analysed = regpipe.fit(data, "y ~ x + t", "g", order_by="t", weights="x")._analysed
        frames = analysed.summary().frames["misfit"]
        both = frames["evidence"].join(frames["suspects"], on=".group", how="left", maintain_order="left")
        return both.drop(".group", pl.selectors.integer())

    data = spoiled(fleet(12, rows), (g % 3 == 0) & (t % 6 == 1) | (g % 3 == 1) & (t > 3), y + 30)
    data = spoiled(data, (g == 2) & t.is_between(1, 5), 1.5)
    together = evidence(data)
    for group in range(3):
        assert_frame_equal(evidence(data.filter(g=group)), together[group], check_exact=True)


def test_the_page_marks_a_shift_in_a_group_too_large_to_draw(tmp_path):
    data = spoiled(fleet(1, 5_000), t >= 4_000, y + 6)
    data = data.with_columns(day=pl.col("day").cast(pl.Datetime("us", "Europe/Paris")) + timedelta(hours=1))
    page = regpipe.fit(data, "y ~ x", order_by="day").report(tmp_path / "report.html").read_text()
    assert "Residuals over time" in page and "Diamonds mark the shift" in page


@pytest.mark.parametrize(
    ("where", "value"), [(t >= 60, y + 3 * (x - 5)), (t.is_between(31, 51), y + 3 * (x - 5)), (t >= 30, 7)]
)
def test_the_estimate_without_a_stretch_is_that_of_a_refit(where, value):
    data = fleet().with_columns(z=t * 7 % 11).with_columns(y=y + 2 * pl.col("z"))
    data = spoiled(data, (g == 3) & where, value)
    rest = data.filter(g == 3, ~where)
    slope = np.linalg.lstsq(rest.select(x, "z", pl.lit(1)).to_numpy(), rest["y"].to_numpy())[0][0]
    result = regpipe.fit(data, "y ~ x + z", "g", order_by="day", findings={"focus": ["x"]})
    assert f"the estimate for x is {slope:.3g}, not" in only(result)["message"]


def test_a_reading_that_is_stuck_everywhere_is_said_once():
    result = regpipe.fit(spoiled(fleet(), t >= 60, 7), "y ~ x", "g", order_by="day")
    assert result.findings["finding"].to_list() in ([], ["stuck"])  # the worst may stand out even so
    assert result.common.select("finding", "groups", ".attention").rows() == [("stuck", 40, True)]


@pytest.mark.parametrize(("rows", "formula"), [(7, "y ~ x"), (20, "y ~ x + offset(t / 100)")])
def test_three_equal_readings_are_stuck_in_a_short_group(rows, formula):
    data = spoiled(fleet(rows=rows), (g == 3) & (t >= rows - 3), 9.87)
    assert only(regpipe.fit(data, formula, "g", order_by="t"))["finding"] == "stuck"


def test_a_short_run_hides_no_outlier_elsewhere():
    data = spoiled(spoiled(fleet(), (g == 3) & (t < 4), 9.87), (g == 3) & (t == 50), y + 60)
    found = regpipe.fit(data, "y ~ x", "g", order_by="t").findings
    assert set(found.filter(g == 3)["finding"]) >= {"stuck", "outlier"}


@pytest.mark.parametrize(("value", "kind"), [(y + (x - 5.5) ** 2, "curvature"), (1000 * y, "unlike_others")])
def test_a_gross_fault_in_a_large_minority_needs_attention(value, kind):
    result = regpipe.fit(spoiled(fleet(), g < 14, value), "y ~ x", "g")
    assert result.common.select("finding", "groups", ".attention").rows() == [(kind, 14, True)]


def test_three_of_ten_in_other_units_do_not_hide_one_another():
    found = regpipe.fit(spoiled(fleet(10), g < 3, 1000 * y), "y ~ x", "g").findings
    assert sorted(found.filter(finding="unlike_others")["g"]) == [0, 1, 2]


@pytest.mark.parametrize("response", ["y", "log(y)", "sqrt(y)", "I(100 / y)"])
def test_one_step_of_the_last_decimal_is_no_outlier_under_a_transform(response):
    data = fleet(2, 24).with_columns(y=pl.when(t != 7).then(6.5).when(g == 0).then(6.4).otherwise(4.5))
    found = regpipe.fit(data.filter((g == 0) | (t < 23)), f"{response} ~ x", "g").findings
    assert found.filter(finding="outlier")["g"].to_list() == [1]


def test_the_rarer_answer_to_a_yes_or_no_is_no_outlier():
    assert "outlier" not in regpipe.fit(fleet(), "I(y > 3) ~ x", "g").findings["finding"]


@pytest.mark.parametrize("levels", range(6, 14))
def test_a_wild_duplicate_has_a_leverage_of_one_half_whatever_the_rounding(levels):
    data = spoiled(fleet(1, 2 * levels).with_columns(y=y - 2 * x), t == 4, 200)
    assert only(regpipe.fit(data.with_columns(k=t // 2), "y ~ factor(k)"))["finding"] == "influence"


@pytest.mark.parametrize("seed", range(12))
def test_rounding_does_not_choose_between_equal_explanations(seed):
    """A wild last row of a period is also a step, and either of two duplicates may be the wild one."""
    data = fleet(1, 18, seed).with_columns(period=t // 6, pair=t // 2)
    ends = regpipe.fit(spoiled(data, t == 5, y + 40), "y ~ factor(period) + x", order_by="t")
    assert only(ends)["finding"] in ("outlier", "influence")
    pairs = regpipe.fit(spoiled(data, t == 5, y + 900), "y ~ factor(pair)")
    assert only(pairs)[".row"] == 5

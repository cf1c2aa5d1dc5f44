"""[monitor], on data whose answer is plain arithmetic. tests/r/ compares its formula with R."""

import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regpipe
from analyses.report_text import text_of
from partitioned import assert_same_run, awkward_rows, forced, tables
from regpipe.cli.commands import execute
from regpipe.errors import ConfigError, DataError

BASELINE = {"baseline": "day < '2025-02-10'"}  # the first 40 days


def meter(name, factor=1.0, days=range(60), noise=0.0):
    """Uses 100 + 10 x, and from day 40 on `factor` times that."""
    day = np.array(days)
    x = day % 5 * 1.0
    y = (100 + 10 * x) * np.where(day < 40, 1, factor) + noise * (-1) ** (day // 5)
    days = [date(2025, 1, 1) + timedelta(int(each)) for each in day]
    return pl.DataFrame({"g": name, "day": days, "x": x, "y": y})


def fit(rows, formula="y ~ x", monitor=BASELINE, **settings):
    return regpipe.fit(rows, formula, "g", order_by="day", monitor=monitor, **settings)


def off_baseline(result):
    return result.findings.filter(finding="off_baseline")["g"].to_list()


def test_totals_periods_and_the_running_sum_follow_time_and_not_the_file():
    result = fit(meter("a", 0.85, noise=1).reverse())
    assert result.monitor.select("n", "actual", "expected", "percent").row(0) == pytest.approx(
        (20, 2040, 2400, -15)
    )
    rows = result.augmented.sort("day")
    assert rows[".period"].to_list() == ["baseline"] * 40 + ["reporting"] * 20
    assert rows[".cusum"][39:42].to_list() == [None, pytest.approx(-14), pytest.approx(-14 - 15.5)]
    assert result.glance["cv_rmse"][0] == pytest.approx(100 * np.sqrt(40 / 38) / 120)


def test_a_finding_needs_a_change_that_is_both_sure_and_beyond_the_tolerance():
    rows = [meter("small", 1.03, noise=0.1), meter("unsure", 1.08, noise=30), meter("ninefold", 9, noise=1)]
    rows = pl.concat([*rows, meter("saves", 0.85, noise=1), meter("exact")])
    assert off_baseline(fit(rows)) == ["ninefold", "saves"]
    assert off_baseline(fit(rows, monitor=BASELINE | {"tolerance": 2})) == ["ninefold", "saves", "small"]


@pytest.mark.parametrize("method", ["least-squares", "huber"])
def test_a_steady_fleet_with_runs_in_time_is_covered_and_raises_no_alarm(method):
    random, shape = np.random.default_rng(3), (1_000, 150)
    x, noise = random.uniform(0, 10, shape), random.normal(0, 20, shape)
    for day in range(1, 150):
        noise[:, day] += 0.4 * noise[:, day - 1]
    g, day = np.indices(shape)
    rows = pl.DataFrame({"g": g.ravel(), "day": day.ravel(), "x": x.ravel(), "y": (100 + x + noise).ravel()})
    result = fit(rows, monitor={"baseline": "day < 120"}, method=method)
    assert 0.92 < (result.monitor["p_value"] > 0.05).mean() < 0.98
    assert len(off_baseline(result)) <= 1


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "log(y, base = 0.5)"])
def test_any_logarithm_gives_the_same_percentage_and_no_totals(response):
    row = fit(meter("a", 1.2, noise=0.001), f"{response} ~ factor(x)").monitor.row(0, named=True)
    assert row["conf_low"] < row["percent"] == pytest.approx(20, abs=0.01)
    assert row["percent"] < row["conf_high"] < 20.01
    assert row["actual"] is row["expected"] is row["difference"] is None


def test_log1p_is_a_logarithm_too(tmp_path):
    result = fit(meter("a", 1.2, noise=0.001).with_columns(pl.col("y") - 1), "log1p(y) ~ factor(x)")
    assert result.monitor["percent"][0] == pytest.approx(20, abs=0.01)
    assert "y + 1 is typically 20.0" in text_of(result, tmp_path)


@pytest.mark.parametrize("far", [300, 100_000, -100_000])
def test_a_percentage_beyond_all_numbers_stops_no_report(far, tmp_path):
    rows = pl.DataFrame({"g": "a", "day": range(4), "x": [1, 2, 3, far], "y": [1, 90, 2, 5]})
    assert "than its baseline predicts" in text_of(fit(rows, "log(y) ~ x", {"baseline": "day < 3"}), tmp_path)


def test_a_group_whose_rows_stop_early_says_so(tmp_path):
    rows = [meter("stops", days=range(50), noise=1), meter("late", days=range(59), noise=1), meter("exact")]
    text = text_of(fit(pl.concat(rows)), tmp_path)
    assert re.findall(r"reporting rows end at ([\d-]+)", text) == ["2025-02-19"]
    assert "y is just what its baseline predicts." in text


def test_rows_that_cannot_be_measured_are_counted_and_said(tmp_path):
    at = pl.int_range(pl.len())
    rows = meter("a", 0.85, noise=1).with_columns(
        y=pl.when(~at.is_in([3, 13, 23, 33, 41])).then("y"),
        x=pl.when(at == 43).then(50).when(at != 42).then("x"),
        day=pl.when(at != 59).then("day"),
    )
    result = fit(rows.filter(~at.is_between(50, 52)))
    assert result.monitor.select("n", "n_missing", "n_extrapolated").row(0) == (14, 2, 1)
    assert result.augmented[".period"][-1] is None
    text = text_of(result, tmp_path)
    assert "1 of the rows lies outside the baseline’s range" in text
    assert "2 more rows are not counted" in text and "lacks about 3 rows" in text


def test_a_group_without_a_baseline_or_a_reporting_period_stops_no_other(tmp_path):
    rows = [meter("new", days=range(40, 60)), meter("gone", days=range(40)), meter("saves", 0.85, noise=1)]
    result = fit(
        pl.concat([*rows, meter("more", 1.5, noise=1)]), labels={"y": {"name": "Use", "unit": "kWh"}}
    )
    assert dict(result.monitor.select("g", "n").iter_rows()) == {"gone": 0, "more": 20, "new": 0, "saves": 20}
    assert [notice.partition(", and")[0] for notice in result.notices] == [
        "[monitor]: 1 group has no row in the baseline",
        "[monitor]: 1 group has no row in the reporting period",
    ]
    text = text_of(result, tmp_path)
    assert re.search(r"Use is 15.0% less than its baseline predicts \(14.0% to 16.0%\): 360.0 kWh", text)
    assert re.search(r"more 20 3,600 2,400 .* saves 20 2,040 2,400 ", text)
    assert "the reporting period has no rows" in text and "The baseline gives no fit" in text


def test_a_row_of_both_periods_is_only_fitted():
    result = fit(meter("a", noise=1), monitor=BASELINE | {"reporting": "day >= '2025-02-05'"})
    assert (result.glance["nobs"][0], result.monitor["n"][0]) == (40, 20)
    assert "overlap in 5 rows" in result.notices[0]


def test_slips_are_named():
    with pytest.raises(DataError, match=r"The baseline is empty: no row meets monitor\.baseline"):
        fit(meter("a"), monitor={"baseline": "day < '2020-01-01'"})
    with pytest.raises(ConfigError, match="dya"):
        fit(meter("a"), monitor={"baseline": "dya < '2020-01-01'"})
    with pytest.raises(ConfigError, match=r"needs model\.order_by"):
        regpipe.fit(meter("a"), "y ~ x", monitor=BASELINE)
    for name, section in (("calibration", {"sample": "g"}), ("shelf_life", {"batch": "g", "lower": 90})):
        with pytest.raises(ConfigError, match=rf"\[monitor\] and \[{name}\] cannot be in one job"):
            fit(meter("a"), **{name: section})


@pytest.mark.slow
def test_partitions_change_no_bit_of_a_huber_baseline_and_its_windows(job):
    awkward_rows().write_csv(job.folder / "data.csv")
    job.configure(
        model={"formula": "y ~ x", "group_by": ["site"], "order_by": "day", "method": "huber"},
        monitor={"baseline": "day < '2028-09-01'"},
        rolling={"window": "2y", "step": "200d"},
    )
    folders = []
    for name, env in (("whole", {}), ("parts", forced(100))):
        job.configure(output={"dir": name})(env=env)
        folders.append(job.latest)
    assert_same_run(*folders)
    assert tables(folders[1])["monitor"]["p_value"].count() > 30 < tables(folders[1])["rolling"].height


def test_the_example_gives_the_changes_that_r_gives(tmp_path):
    config = Path(__file__).parents[2] / "configs" / "seatbelts.toml"
    assert execute(["fit", str(config), "--output-dir", str(tmp_path)]) == 0
    run = tables(tmp_path / "latest")
    assert run["monitor"]["percent"].to_list() == pytest.approx([-17.7699, -28.8225, 1.4973], abs=1e-4)
    assert run["findings"].filter(finding="off_baseline")["seat"].to_list() == ["front", "drivers"]

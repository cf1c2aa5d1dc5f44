"""Runs that share rows, and findings that last."""

import numpy as np
import polars as pl
import pytest

CHANGED = range(5)
site, day, x, y = map(pl.col, ("site", "day", "x", "y"))


def readings(sites=200, days=220):
    """From day 200, the first five sites follow a slope of 3, not 2."""
    random = np.random.default_rng(8)
    sites, days = np.divmod(np.arange(sites * days), days)
    rows = pl.DataFrame({"site": sites, "day": days, "x": random.uniform(-5, 5, len(days))})
    return rows.with_columns(y=(2 + ((site < 5) & (day >= 200))) * x + random.normal(size=len(days)))


def night(job, rows, **sections):
    rows.write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"}, **sections)()
    return pl.read_parquet(job.latest / "findings.parquet").with_columns(site.cast(int))


def sites(findings, kind):
    return sorted(findings.filter(finding=kind)["site"])


@pytest.mark.parametrize("first_day", [0, 20], ids=["growing", "sliding"])
def test_new_rows_with_another_slope_have_moved_though_most_rows_are_old(job, first_day):
    night(job, readings().filter(day < 200))
    found = night(job, readings().filter(day >= first_day).sample(fraction=1, shuffle=True, seed=1))
    assert set(CHANGED) <= set(sites(found, "moved")) and found["site"].n_unique() <= 6


def test_a_window_that_slides_along_its_predictor_moves_nothing(job):
    rows = readings().with_columns(x=day, y=y - 2 * x + day).filter(site >= 5)
    night(job, rows.filter(day < 200))
    assert night(job, rows.filter(day >= 10, day < 210)).is_empty()


def test_a_group_that_loses_most_rows_has_shrunk_unless_all_do(job):
    rows = readings(20, 200)
    night(job, rows)
    found = night(job, rows.filter((site != 7) | (day < 20), (site != 8) | (day < 150)))
    assert found.select("site", "finding").rows() == [(7, "shrunk")]
    assert "20 usable rows, where the previous run had 200" in found["message"].item()
    assert night(job, rows.filter(day < 20)).is_empty()
    assert pl.read_parquet(job.latest / "common.parquet")["finding"].to_list() == ["shrunk"]


def test_new_findings_come_first_and_old_ones_say_so(job):
    rows = readings(20, 100).with_columns(y=y + 500 * ((site == 3) & (day == 9)))
    assert night(job, rows)[".new"].unique().to_list() == [None]
    found = night(job, rows.with_columns(y=y + 15 * ((site == 6) & (day == 9))))
    assert found.filter(finding="outlier").select("site", ".new").rows() == [(6, True), (3, False)]
    assert found["message"][-1].endswith("The previous run found this too.")


@pytest.mark.parametrize("partitioned", [{}, {"REGPIPE_PARTITION_ROWS": "20"}])
def test_a_row_is_named_by_its_id_file_and_line(job, partitioned):
    rows = readings(3, 30).with_columns(y=y + 50 * ((site == 1) & (day == 9)), vial=pl.format("V{}", day))
    rows.write_csv(job.folder / "data.csv")
    job.configure(data={"path": "data.csv", "id": "vial"})(env=partitioned)
    (message,) = pl.read_parquet(job.latest / "findings.parquet")["message"]
    assert message.startswith("The row for vial V9 (data.csv, line 41) lies far above")
    assert ".id" not in pl.read_parquet_schema(job.latest / "augmented.parquet")


def test_a_moved_group_carries_its_estimates_over_the_kept_runs(job):
    for slope in (2, 2, 3):
        job.feed({"Leeds": 2, "York": slope})()
    history = pl.read_parquet(job.latest / "history.parquet")
    assert history["site"].to_list() == ["York"] * 3
    assert history["estimate"].to_list() == pytest.approx([2, 2, 3], abs=0.05)
    job.configure(report={"formats": ["html"]})("render")
    assert "over the last 3 runs" in (job.latest / "report.html").read_text()


@pytest.mark.slow
def test_a_fleet_that_is_wrong_as_a_whole_gets_its_mail(job, smtp):
    rows = readings(20, 60).with_columns(y=y + x**2)
    night(job, rows, email=smtp.settings(when="attention"))
    (mail,) = smtp.mails
    assert "share a fault" in mail.subject and "In 20 of 20 groups, the data bend" in mail.text


def test_rows_are_known_again_though_their_last_bits_differ(job):
    night(job, readings(20).filter(day < 200))
    found = night(job, readings(20).with_columns(x * (1 + 4e-16), y * (1 - 4e-16)))
    assert sites(found, "moved") == list(CHANGED)


def test_a_short_group_has_shrunk_where_the_others_keep_their_rows(job):
    night(job, readings(20, 12))
    assert sites(night(job, readings(20, 12).filter((site != 7) | (day < 4))), "shrunk") == [7]


def test_a_huber_fit_knows_its_rows_again(job):
    job.configure(model={"formula": "y ~ x", "group_by": ["site"], "method": "huber"})
    rows = readings(20).with_columns(y=y + ((site < 5) & (day >= 200)) * x)
    night(job, rows.filter(day < 200))
    assert sites(night(job, rows), "moved") == list(CHANGED)


def test_a_shift_at_another_time_is_new(job):
    job.configure(model={"formula": "y ~ x", "group_by": ["site"], "order_by": "day"})
    rows = readings(20, 100).with_columns(y=y + 6 * (site.is_in([3, 4]) & day.is_between(20, 29)))
    night(job, rows)
    found = night(job, rows.with_columns(y=y + 30 * ((site == 4) & (day >= 90))))
    assert found.filter(finding="shift").select("site", ".new").rows() == [(4, True), (3, False)]

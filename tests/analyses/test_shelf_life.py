"""Shelf life's edges, by arithmetic. test_lab_against_r.py has the ordinary cases."""

import re

import numpy as np
import polars as pl
import pytest

import regpipe
from analyses.report_text import text_of
from partitioned import assert_same_run, forced
from regpipe.errors import ConfigError
from regpipe.runs.saved import SavedRun

MONTHS = (0, 3, 6, 9, 12, 18)


def batch(product, lot, start=100, slope=-0.25, months=MONTHS, noise=0.0, low=95.0):
    wobble = np.random.default_rng(list(f"{product}{lot}".encode())).normal(0, noise, len(months))
    rows = {"product": product, "lot": lot, "month": months, "y": start + slope * np.array(months) + wobble}
    return pl.DataFrame(rows).with_columns(low=pl.lit(low, pl.Float64))


def studied(*batches, group_by=("product", "lot"), formula="y ~ month", **settings):
    settings = {"batch": "lot", "lower": "low"} | settings
    return regpipe.fit(pl.concat(batches), formula, group_by, shelf_life=settings)


def test_results_without_scatter_are_pooled_where_their_lines_are_the_same():
    result = studied(
        *(batch("a", lot, 100.1, 0, MONTHS[: 3 + lot]) for lot in range(3)),
        *(batch("b", lot, 100 - lot) for lot in range(3)),
        *(batch("c", lot, slope=-0.25 * (1 + lot)) for lot in range(2)),
    )
    assert result.shelf_life["model", "shelf_life", "limiting_batch", "supported"].rows() == [
        ("common", None, None, 12),
        ("common_slope", pytest.approx(12), 2, pytest.approx(12)),
        ("separate", pytest.approx(10), 1, pytest.approx(10)),
    ]


def test_a_batch_with_too_few_results_is_left_out_of_the_cap_too_and_named():
    result = studied(batch("a", "old", slope=-0.125), batch("a", "new", 80, months=(0, 3)))
    assert result.shelf_life["shelf_life", "supported"].row(0) == pytest.approx((40, 30))
    assert result.batches["lot"].to_list() == ["old"]
    assert "a / new" in result.notices[-1]


def test_a_study_that_cannot_have_a_shelf_life_says_why_and_the_others_go_on():
    result = studied(
        batch("no limit", "1", low=None),
        batch("one time", "1", months=(0, 0, 0), noise=1),
        batch("sound", "1"),
        batch("sound", "2", low=None),
        batch("two limits", "1"),
        batch("two limits", "2", low=90),
        batch("wrong way", "1", low=120),
        upper=110,
    )
    assert result.shelf_life["supported"].to_list() == [30, None, pytest.approx(20), None, None]
    said = dict(result.findings.filter(finding="no_shelf_life")["product", "message"].iter_rows())
    assert "three results" in said["one time"] and "not the same" in said["two limits"]
    assert "not below" in said["wrong way"] and len(said) == 3


def test_a_study_without_any_limit_is_not_called_endless():
    result = studied(batch("a", "1", low=None))
    assert result.shelf_life["supported"][0] is None
    assert "limit is empty" in result.findings["message"][0]


def test_no_batch_at_all_with_enough_results(tmp_path):
    result = studied(batch("a", "1", months=(0, 3)))
    assert result.batches.is_empty() and "has no shelf life" in text_of(result, tmp_path)


@pytest.mark.parametrize(
    ("slope", "claim", "words"),
    [
        (-5 / 23.99, 24, "of 23.99, short of the claim of 24"),
        (-0.01, 36, "reached only 18"),
        (-0.2, 24, None),
    ],
)
def test_a_claim_is_held_against_the_capped_life(slope, claim, words):
    said = studied(batch("a", "1", slope=slope), claim=claim).findings.filter(finding="short_life")["message"]
    assert words in said[0] if words else said.is_empty()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"formula": "y ~ month + I(month^2)"}, "formula like"),
        ({"formula": "sqrt(y) ~ month"}, "formula like"),
        ({"batch": "lots"}, "group_by must name it"),
        ({"lower": None}, "needs a limit"),
        ({"lower": 95, "upper": 90}, "below"),
    ],
)
def test_what_cannot_work_is_refused(settings, words):
    with pytest.raises(ConfigError, match=words):
        studied(batch("a", "1"), **settings)


def test_dates_are_refused_as_the_time():
    with pytest.raises(ConfigError, match="holds dates"):
        studied(batch("a", "1").with_columns(pl.col("month").cast(pl.Date)))


def test_the_report_names_the_limiting_attribute_and_speaks_of_pooling_once(tmp_path):
    # The slopes of "assay" differ at 0.25 but not at 0.05. The keys are named like result columns.
    wobble = pl.Series([0.3, -0.3, 0, 0, -0.3, 0.3])
    lots = [batch("assay", "1"), batch("assay", "2", slope=-0.3), batch("water", "1", slope=-0.1)]
    lots = [lot.with_columns(y=pl.col("y") + wobble, model=pl.lit("Syrup")) for lot in lots]
    lots = [lot.rename({"product": "limit", "lot": "slope"}) for lot in lots]
    result = studied(*lots, group_by=["model", "limit", "slope"], batch="slope")
    assert 0.05 < result.shelf_life["slopes_p_value"][0] < 0.25
    assert result.shelf_life[".model"].to_list() == ["separate", "common"]
    text = text_of(result, tmp_path)
    assert "Syrup assay" in text and "differ in slope" in text
    assert "do not clearly differ" not in text and "do for all" not in text


@pytest.mark.slow
def test_batches_in_different_partitions_and_owners_of_some_of_them(job):
    lots = [batch(p, lot, 100 - lot, noise=0.3) for p in ("a", "b", "c") for lot in range(3)]
    pl.concat([*lots, batch("d", 0, months=(0,) * 9)]).write_csv(job.folder / "data.csv")
    model = {"formula": "y ~ month", "group_by": ["product", "lot"]}
    job.configure(model=model, shelf_life={"batch": "lot", "lower": "low", "claim": 24})()
    whole = job.latest
    job.configure(output={"dir": "parts"})(env=forced(6))
    assert_same_run(whole, job.latest)

    run = SavedRun.open(whole)
    view = run.restricted_to(run.table("glance").filter((pl.col("product") == "a") | (pl.col("lot") == "2")))
    assert set(run.table("findings").filter(finding="short_life")["product"]) == {"a", "b", "c"}
    assert set(view.table("findings").filter(finding="short_life")["product"]) == {"a"}
    assert all(set(view.table(name)["product"]) == {"a"} for name in ("shelf_life", "batches", "bounds"))


def test_a_stable_attribute_and_a_young_batch_are_no_findings():
    long = (*MONTHS, 24, 36, 48, 60)
    lots = [batch("assay", lot, slope=-0.02, months=long, noise=0.1) for lot in range(6)]
    lots.append(batch("assay", 6, slope=-0.02, months=(0, 1, 2, 3), noise=0.1))
    lots += [batch("pH", lot, slope=0, months=long, noise=0.1 * lot) for lot in range(3)]
    plain = regpipe.fit(pl.concat(lots), "y ~ month", ["product", "lot"], compare_within=["product"])
    assert {"imprecise", "stuck"} <= set(plain.findings["finding"])
    assert studied(*lots).findings.is_empty()


def test_a_stable_product_is_not_called_a_poor_fit(tmp_path):
    wobble = pl.Series([0.1, -0.1, 0, 0.1, -0.1, 0.05])
    result = studied(*(batch("a", lot, slope=0).with_columns(pl.col("y") + wobble) for lot in range(3)))
    assert result.glance["r_squared"].max() < 0.3
    assert not re.search("(model|line) explains|explains little", text_of(result, tmp_path))

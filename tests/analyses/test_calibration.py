"""Calibration's edges, by arithmetic. test_lab_against_r.py has the ordinary cases."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import regpipe
from analyses.report_text import text_of
from partitioned import assert_same_run, forced
from regpipe.errors import ConfigError, DataError

LEVELS = [1.0, 2, 5, 20, 100, 400, 800, 1000]
WOBBLE = [1.01, 0.99, 1, 1.01, 0.99, 1, 1.01, 0.99]


def run(name="A", factors=WOBBLE, unknowns=(100.0,), controls=(), curve=lambda x: 2 * x):
    """Standards on a curve, each off by its factor; controls are pairs of nominal and response."""
    rows = [("standard", x, curve(x) * factor) for x, factor in zip(LEVELS, factors, strict=False)]
    rows += [("QC", *each) for each in controls] + [("unknown", None, y) for y in unknowns]
    frame = pl.DataFrame(rows, {"type": str, "x": float, "y": float}, orient="row")
    return frame.with_columns(run=pl.lit(name), sample=pl.format("S{}", pl.int_range(pl.len())))


def calibrated(frame, formula="y ~ x", weights="1 / x^2", group_by="run", **settings):
    return regpipe.fit(frame, formula, group_by, weights=weights, calibration=settings)


def messages(result, kind="rejected"):
    return dict(result.findings.filter(finding=kind).select("run", "message").iter_rows())


@pytest.mark.slow
def test_weighted_intervals_cover_the_truth_at_every_concentration():
    runs, truths, random = 100_000, [1.5, 50, 900], np.random.default_rng(0)
    x = np.tile(LEVELS + truths, runs)
    y = 0.1 + 2 * x * random.normal(1, 0.05, len(x))
    frame = pl.DataFrame({"run": np.arange(len(x)) // 11, "x": np.tile(LEVELS + [np.nan] * 3, runs), "y": y})
    # The common shortcut gives every unknown the standards' mean weight.
    shortcut = frame.with_columns(w=(pl.col("x") ** -2).fill_nan(np.mean(np.array(LEVELS) ** -2)))
    covered = []
    for result in (
        calibrated(frame),
        calibrated(frame, interval="inversion"),
        calibrated(shortcut, weights="w"),
    ):
        low, high = result.unknowns["conf_low", "conf_high"].to_numpy().T.reshape(2, runs, 3)
        covered.append(((low < truths) & (truths < high)).mean(axis=0))
    for truth, shares in zip(truths, np.transpose(covered), strict=True):
        print(f"| {truth} |", " | ".join(f"{share:.1%}" for share in shares), "|")
    assert np.array(covered[:2]) == pytest.approx(0.95, abs=0.004)
    assert covered[2][-1] < 0.7


def test_each_awkward_run_is_named_and_the_others_go_on():
    hook = run("hook", curve=lambda x: x * (1200 - x))
    frame = pl.concat(
        [
            run("sound"),
            run("empty").with_columns(y=None),
            run("no standards", factors=[]),
            run("one level", factors=[1]),
            run("no unknowns", unknowns=[]),
            run("constant", [1] * 8, curve=lambda x: 5.0),
            hook,
        ],
        how="vertical_relaxed",
    )
    result = calibrated(frame, "y ~ x + I(x^2)", accept="ich-m10", refit=False)
    said = messages(result)
    assert said.keys() == {"empty", "no standards", "one level", "constant", "hook"}
    assert all("too few usable standards" in said[name] for name in ("empty", "no standards", "one level"))
    assert "flat" in said["constant"] and "turns" in said["hook"]
    assert messages(result, "no_unknowns").keys() == {"no unknowns"}
    assert result.unknowns.drop_nulls("estimate")["run", "accepted"].rows() == [("sound", True)]
    assert result.calibration.filter(run="hook")["accepted"].to_list() == [None]


def test_a_slope_that_is_only_noise_is_flat():
    result = calibrated(run(factors=[1, 1.1, 0.9, 1, 1.1, 0.9, 1.1, 0.95], curve=lambda x: 100), weights=None)
    assert "flat" in messages(result)["A"]


@pytest.mark.parametrize(("error", "passed"), [(1.15, True), (0.85, True), (1.1501, False)])
def test_an_error_of_exactly_the_tolerance_passes(error, passed):
    frame = run(factors=[1] * 8, controls=[(30, 60 * error)])
    result = calibrated(frame, controls="type = 'QC'", accept="ich-m10")
    assert result.recoveries["passed"][-1] is result.calibration["accepted"][0] is passed


@pytest.mark.parametrize(("top_control", "accepted"), [(750, True), (900, False)])
def test_a_narrowed_range_must_hold_three_levels_of_controls(top_control, accepted):
    frame = run(factors=[*WOBBLE[:7], 0.5], controls=[(x, 2 * x) for x in (3, 300, top_control)])
    result = calibrated(frame, controls="type = 'QC'", accept="ich-m10")
    assert result.calibration["highest", "standards_passed", "accepted"].row(0) == (800, 7 / 8, accepted)
    assert result.augmented[".excluded"][7] == "a dropped standard"


def test_rules_of_ones_own_replace_the_figures_and_drop_nothing():
    frame = run(factors=[1, 1, 1, 1.12, 1, 1, 1, 1])
    result = calibrated(frame, accept={"tolerance": 5, "standards": 1})
    assert result.recoveries["used"].all()
    assert "7 of 8 standards pass, where 100% must." in messages(result)["A"]


def test_a_standard_without_a_response_counts_as_failed():
    frame = run().with_columns(pl.when(pl.col("x").ne_missing(20)).then("y"))
    assert calibrated(frame, accept="ich-m10").calibration["standards_passed"][0] == 7 / 8


def test_an_unweighted_line_that_misses_its_low_standards_suggests_weights():
    frame = run(factors=[1, 1, 1, 1, 1, 1.08, 1.03, 0.95])
    assert 'weights = "1 / x^2"' in messages(calibrated(frame, weights=None, accept={}))["A"]
    assert not messages(calibrated(frame, accept={}))


def test_replicates_match_as_keys_do_and_nameless_rows_stay_apart():
    names = pl.Series([*"abcdefgh", "007", "7", " 007 ", None, None])
    table = calibrated(
        run(unknowns=[10, 20, 30, 40, 50]).with_columns(sample=names), sample="sample"
    ).unknowns
    assert table["sample", "n", "response"].rows() == [
        ("007", 2, 20),
        ("7", 1, 20),
        (None, 1, 40),
        (None, 1, 50),
    ]


def test_a_response_without_a_logarithm_keeps_its_sample():
    table = calibrated(run(unknowns=[0, -1]), "log(y) ~ log(x)", None).unknowns
    assert table["estimate", "range"].rows() == [(None, "below"), (None, None)]


def test_an_interval_by_inversion_solves_fiellers_quadratic():
    frame = run(factors=[3, 0.1, 2, 0.5, 1.5, 0.7, 1.3, 0.8])
    x, y = np.array(LEVELS), frame["y"].to_numpy()[:8]
    slope, intercept = np.polyfit(x, y, 1)
    k = stats.t.ppf(0.975, 6) ** 2 * np.sum((y - intercept - slope * x) ** 2) / 6
    gap = 100 - y.mean()
    roots = np.roots([slope**2 - k / (8 * x.var()), -2 * slope * gap, gap**2 - k * 9 / 8]) + x.mean()
    table = calibrated(frame, weights=None, interval="inversion").unknowns
    assert table["conf_low", "conf_high"].row(0) == pytest.approx(sorted(roots), rel=1e-10)


@pytest.mark.parametrize(("dilutions", "words"), [([None, 2], "must share"), ([0, 0], "above zero")])
def test_a_wrong_dilution_names_its_sample(dilutions, words):
    frame = run(unknowns=[10, 11]).with_columns(sample=pl.lit("P1"), d=pl.Series([1] * 8 + dilutions))
    with pytest.raises(DataError, match=f'Sample "P1" of run "A".*{words}'):
        calibrated(frame, sample="sample", dilution="d").unknowns.head()


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ({"formula": "y ~ 1"}, {}, "one column"),
        ({"formula": "y ~ factor(x)"}, {}, "as a number"),
        ({"weights": "1 / x"}, {"limits": "din"}, "without weights"),
        ({}, {"refit": True}, "needs calibration.accept"),
        ({}, {"accept": "m10"}, "ich-m10"),
        ({}, {"accept": {"tolerence": 5}}, "tolerance"),
        ({"method": "huber"}, {}, "least squares"),
        ({"standard_errors": "HC3"}, {}, "classical"),
    ],
)
def test_what_cannot_work_is_refused(model, settings, words):
    with pytest.raises(ConfigError, match=words):
        regpipe.fit(run(), **{"formula": "y ~ x"} | model, calibration=settings)


def test_the_page_never_shows_a_bare_number_out_of_range(tmp_path):
    frame = pl.concat([run("good", unknowns=[0.246, 4680]), run("bad", [1, 2, 1, 2, 1, 2, 1, 1])])
    frame = frame.with_columns(d=pl.when(pl.col("y") == 4680).then(10))
    # The keys are named like result columns.
    frame = frame.rename({"run": "sample", "sample": "n"}).with_columns(slope=1, range=1)
    result = calibrated(
        frame, group_by=["sample", "slope", "range"], sample="n", dilution="d", accept="ich-m10"
    )
    assert result.unknowns[".sample", ".range"].rows() == [("S8", "below"), ("S9", "above"), ("S8", "within")]
    text = text_of(result, tmp_path)
    for words in ("below 1.0", "above 10,000", "run rejected", "5 of 8 (62.5%)", "Accepted: 1 of 2 runs"):
        assert words in text
    assert "23,4" not in text


@pytest.mark.slow
def test_partitions_give_the_same_run(job):
    spoilt = [[*WOBBLE[:n], 1.6, *WOBBLE[n + 1 :]] for n in range(8)]
    runs = [run(f"R{n}", each, [3, 50, 3000], [(30, 61)]) for n, each in enumerate(spoilt)]
    runs += [run("no standards", factors=[], unknowns=[1.0] * 25), run("no unknowns", unknowns=[])]
    pl.concat(runs).sample(fraction=1, shuffle=True, seed=0).write_csv(job.folder / "data.csv")
    model = {"formula": "y ~ x + I(x^2)", "group_by": ["run"], "weights": "1 / x^2"}
    settings = {"controls": "type = 'QC'", "sample": "sample", "accept": "ich-m10", "interval": "inversion"}
    job.configure(model=model, calibration=settings)()
    whole = job.latest
    job.configure(output={"dir": "parts"})(env=forced(10))
    assert_same_run(whole, job.latest)


def test_every_rejected_run_is_named_however_many_there_are():
    frame = pl.concat(run(f"R{n}", [1, 2, 1, 2, 1, 2, 1, 1]) for n in range(40))
    assert len(messages(calibrated(frame, accept="ich-m10"))) == 40


def test_without_rules_a_finding_suggests_weights_and_nothing_that_is_refused():
    random = np.random.default_rng(0)
    frame = pl.concat(run(f"R{n}", random.normal(1, 0.04, 8)) for n in range(30) for _ in range(3))
    result = calibrated(frame, weights=None)
    advice = messages(result, "needs_weights")
    assert len(advice) > 15 and all('weights = "1 / x^2"' in each for each in advice.values())
    assert {"outlier", "unequal_spread"} <= set(result.common["finding"])
    said = " ".join([*result.findings["message"], *result.common["message"]])
    assert "huber" not in said and "HC3" not in said


def test_low_standards_without_a_response_are_no_reason_for_weights():
    frame = run(factors=[np.nan, np.nan, *[1] * 6]).fill_nan(None)
    assert calibrated(frame, weights=None).findings.is_empty()


def test_a_standard_that_is_far_from_the_others_by_design_is_no_finding():
    frame = run().with_columns(pl.col("x").replace(1, 0.1), pl.col("y").replace(2.02, 0.202))
    assert "influence" in regpipe.fit(frame, "y ~ x", weights="1 / x^2").findings["finding"]
    assert calibrated(frame).findings.is_empty()


def test_a_misfit_within_the_tolerance_is_no_finding_under_rules(tmp_path):
    frame = run(factors=[*WOBBLE[:4], 1.14, *WOBBLE[5:]]).with_columns(pl.col("y").round(6))
    frame = pl.concat([frame, run()])
    assert calibrated(frame).findings["finding"].to_list() == ["outlier"]
    result = calibrated(frame, accept="ich-m10")
    assert result.findings.is_empty() and "no clear bend" not in text_of(result, tmp_path)


def test_a_linearity_study_gets_one_notice_and_no_finding():
    result = calibrated(pl.concat(run(name, unknowns=[]) for name in "AB"))
    assert result.findings.is_empty() and "No run has an unknown" in result.notices[-1]


@pytest.mark.parametrize(
    ("controls", "nominal", "words"),
    [("type = 'qc'", 30, "No row is a control"), ("type = 'QC'", None, "row 9")],
)
def test_controls_that_are_not_judged_are_pointed_out(controls, nominal, words):
    result = calibrated(run(controls=[(nominal, 60)]), controls=controls, accept="ich-m10")
    assert words in result.notices[-1]

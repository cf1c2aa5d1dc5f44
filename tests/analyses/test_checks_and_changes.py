import json

import polars as pl
import pytest


def table(job, name):
    return pl.read_parquet(job.latest / f"{name}.parquet")


def changes(job, term="x"):
    return dict(table(job, "changes").filter(term=term).select("site", "change").rows())


@pytest.mark.parametrize(("severity", "code"), [("warn", 0), ("fail", 5)])
def test_a_check_shows_its_rule_beside_the_value(job, severity, code):
    (job.folder / "data.csv").write_text("site,x,y\nA,1,1\nA,2,3\nA,3,2\nA,4,6\nB,1,0\nB,2,3\nC,1,\n")
    job.configure(check=[{"name": "Steep", "require": "estimate > 2", "term": "x", "severity": severity}])
    job(exits=code)
    assert table(job, "checks")["passed"].to_list() == [False, True, False]
    messages = dict(table(job, "findings").filter(finding="check").select("site", "message").rows())
    assert "“Steep” is not met: the estimate for x is 1.4, but it must be above 2." in messages["A"]
    assert "cannot be evaluated" in messages["C"]


def test_a_value_that_just_misses_is_not_rounded_to_its_limit(job):
    (job.folder / "data.csv").write_text("site,x,y\nA,0,0\nA,1,1.99999\n")
    job.configure(check=[{"name": "Steep", "require": "estimate >= 2", "term": "x"}])()
    assert "for x is 1.99999, but it must be at least 2." in table(job, "findings")["message"][0]


def test_a_rule_can_name_groups(job):
    job.feed({"007": 1, "12": 1}).configure(
        check=[{"name": "a", "require": "site = 7 or nobs > 99"}, {"name": "b", "require": "site = '12'"}]
    )()
    assert table(job, "checks")["passed"].to_list() == [True, False, False, True]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"require": "r_sqared > 0.5"}, "r_squared"),
        ({"require": "estimate > 0"}, 'add term = "..."'),
        ({"require": "r_squared > 0.5 nobs"}, "cannot be used"),
        ({"require": "5 < nobs + 1 < 6"}, "does not chain"),
        ({"require": "r_squared"}, "not true or false"),
        ({"require": "estimate > 0", "term": "z"}, 'no term "z"'),
    ],
)
def test_a_slip_in_a_check_is_a_config_error(job, check, words):
    assert words in job.configure(check=[{"name": "c", **check}])(exits=2).stderr


def test_new_gone_moved_and_steady(job):
    job.feed({"Bath": 2, "Leeds": 2, "York": 2})()
    assert not (job.latest / "changes.parquet").exists()
    job.feed({"Hull": 2, "Leeds": 2, "York": 3})()
    assert changes(job) == {"Hull": "new", "Leeds": "steady", "York": "moved", "Bath": "gone"}
    york = table(job, "changes").filter(site="York", term="x").select("previous", "estimate").row(0)
    assert york == pytest.approx((2, 3), abs=0.05)
    assert table(job, "findings").select("site", "finding").rows() == [("Bath", "gone"), ("York", "moved")]


def test_the_same_input_is_pointed_out(job):
    job()
    assert "identical" in job().stderr
    assert set(table(job, "changes")["change"]) == {"steady"}


def test_another_model_is_not_compared_but_another_spelling_is(job):
    job()
    job.feed().configure(model={"formula": "y~1+x", "group_by": "site", "level": 0.9})()
    assert changes(job) == {"Leeds": "steady", "York": "steady"}
    job.feed().configure(model={"formula": "log(y) ~ x", "group_by": "site"})()
    assert not (job.latest / "changes.parquet").exists()
    assert json.loads((job.latest / "run.json").read_text())["comparison"]["state"] == "model_changed"


def test_a_contrast_with_another_reference_level_is_not_judged(job):
    def night(levels):
        rows = [f"A,{f},{mean + noise}\n" for f, mean in levels.items() for noise in (-0.1, 0, 0.1)]
        (job.folder / "data.csv").write_text("site,f,y\n" + "".join(rows))
        job.configure(model={"formula": "y ~ f", "group_by": "site"})()

    night({"a": 0, "b": 10, "c": 30})
    night({"b": 10, "c": 30})
    assert changes(job, "fc") == {"A": None}


@pytest.mark.parametrize(
    ("rule", "passed"),
    [
        ("sqrt(estimate) > 0", False),
        ("not ln(estimate) < 9", False),
        ("estimate < 0 or sqrt(estimate) > 9", True),
    ],
)
def test_an_undefined_number_meets_no_condition(job, rule, passed):
    job.feed({"A": -2}).configure(check=[{"name": "c", "require": rule, "term": "x"}])()
    assert table(job, "checks")["passed"].to_list() == [passed]


def test_the_units_of_poly_change_with_the_rows(job):
    job.configure(model={"formula": "y ~ poly(x, 2)", "group_by": "site"})()
    job.feed({"Leeds": 2, "York": 3})()
    assert changes(job, "poly(x, 2)1") == {"Leeds": "steady", "York": "moved"}
    job.feed(rows=60)()
    assert set(table(job, "changes")["change"]) == {None}


def test_exact_fits_move_only_by_more_than_rounding(job):
    for start, constant in ((0, 5), (0.7, 6)):
        rows = [f"A,{x + start},{1e6 * (x + start) / 3}\nB,{x},{constant}\n" for x in range(10)]
        (job.folder / "data.csv").write_text("site,x,y\n" + "".join(rows))
        job()
    assert changes(job, "(Intercept)") == {"A": "steady", "B": "moved"}


@pytest.mark.parametrize(("typed", "stored"), [(("true", "false"), True), (("1", "2"), 1.0)])
def test_a_key_may_change_its_type_between_runs(job, typed, stored):
    job.feed(dict.fromkeys(typed, 2))()
    job.feed({"any": 2})
    pl.read_csv(job.folder / "data.csv").with_columns(site=stored).write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"}, report={"formats": ["html"]})()
    assert table(job, "changes").filter(term="x")["change"].to_list() == ["steady", "gone"]


def test_keys_of_another_kind_are_not_compared(job):
    job()
    pl.read_csv(job.folder / "data.csv").with_columns(site=1).write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"})()
    assert not (job.latest / "changes.parquet").exists()

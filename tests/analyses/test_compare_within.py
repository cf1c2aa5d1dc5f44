import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from regpipe.errors import ConfigError

SLOPES = {"assay": -0.3, "water": 50.0, "ph": 0.0}


def studies(lots=(9, 2, 1)):
    random = np.random.default_rng(3)
    rows = [
        (test, f"L{lot}", x, 1e6 + lot + slope * x + random.normal(0, 0.1))
        for (test, slope), count in zip(SLOPES.items(), lots, strict=True)
        for lot in range(count)
        for x in range(6 + 3 * lot)
    ]
    return pl.DataFrame(rows, ["test", "lot", "x", "y"], orient="row")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x - 1", "y ~ 1", "y ~ poly(x, 2)"])
def test_each_set_gets_what_it_would_alone(formula):
    together = regpipe.fit(studies(), formula, ["lot", "test"], compare_within="test")
    assert together.pooling["test"].to_list() == ["assay", "assay", "water", "water"]
    for test in ("assay", "water"):
        alone = regpipe.fit(studies().filter(test=test), formula, "lot")
        assert_frame_equal(together.pooling.filter(test=test).drop("test"), alone.pooling, rel_tol=1e-6)
        assert_frame_equal(together.coefficients.filter(test=test).drop("test"), alone.coefficients)


def test_a_slope_is_unlike_only_those_of_its_own_set():
    def unlike(**within):
        found = regpipe.fit(studies(), "y ~ x", ["test", "lot"], **within).findings
        return set(found.filter(finding="unlike_others")["test"])

    assert "water" in unlike()
    assert unlike(compare_within="test") == set()


def test_it_takes_only_group_columns():
    with pytest.raises(ConfigError, match='Did you mean "test"'):
        regpipe.fit(studies(), "y ~ x", ["test", "lot"], compare_within="tests")


def test_the_report_compares_each_set_by_itself(tmp_path):
    result = regpipe.fit(studies(), "y ~ x", ["test", "lot"], compare_within="test")
    page = result.report(tmp_path / "report.html").read_text()
    assert "compared only within each test" in page
    assert "water: the groups’ slopes do not clearly differ" in page

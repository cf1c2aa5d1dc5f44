from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regpipe
from review import simulation

DATA = Path(__file__).parents[2] / "data"


def kinds(result):
    return result.findings.select(pl.first(), "finding").rows()


def lines(slopes, rows=40, seed=1, noise=1.0):
    random = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(len(slopes)), rows), random.uniform(0, 10, len(slopes) * rows)
    return pl.DataFrame({"g": g, "x": x, "y": np.asarray(slopes)[g] * x + random.normal(0, noise, len(g))})


def test_anscombes_quartet():
    data = pl.read_csv(DATA / "anscombe.csv")
    result = regpipe.fit(data, "y ~ x", data.columns[0])
    assert sorted(kinds(result)) == [("II", "curvature"), ("III", "outlier"), ("IV", "influence")]
    marked = data[result.findings[".row"].drop_nulls() - 1]
    assert sorted(marked.select("x", "y").rows()) == [(13, 12.74), (19, 12.5)]


def test_gapminders_humped_countries_come_first():
    found = regpipe.fit(pl.read_csv(DATA / "gapminder.csv"), "lifeExp ~ year", "country").findings
    first = set(found.filter(pl.col(".rank") <= 8)["country"])
    assert first >= {"Botswana", "Zimbabwe", "Zambia", "Swaziland", "Lesotho", "Rwanda"}
    assert not {"France", "Brazil"} & set(found["country"])


def test_the_simulation_meets_its_rates_on_both_nights(tmp_path):
    nights = list(simulation.outcomes(2026, tmp_path))
    for caught, flagged in nights:
        assert sum(kind != "moved" for kind in caught) >= 0.9 * len(simulation.FAULTS)
        assert len(flagged) <= 0.01 * simulation.GROUPS
    assert nights[1][0].count("moved") == len(simulation.MOVED)


@pytest.mark.parametrize("rows", [6, 12, 400])
def test_sound_groups_of_any_size_are_left_alone(rows):
    assert regpipe.fit(lines([2] * 1_000, rows), "y ~ x", "g").findings["g"].n_unique() <= 10


def test_where_all_groups_differ_only_the_far_out_one_is_unlike():
    result = regpipe.fit(lines([*np.linspace(1, 3, 200), 20], noise=0.01), "y ~ x", "g")
    assert kinds(result) == [(200, "unlike_others")]


def test_a_bend_too_small_to_matter_is_no_finding():
    result = regpipe.fit(
        lines([2], 200_000).with_columns(pl.col("y") + 0.01 * pl.col("x") ** 2), "y ~ x", "g"
    )
    assert result.glance["reset_p_value"][0] < 1e-20
    assert kinds(result) == []


def test_autocorrelation_needs_a_time_order_and_errors_that_ignore_it():
    data = lines([2], 200).with_row_index("t").with_columns(pl.col("y") + 3 * (pl.col("t") / 10).sin())
    assert kinds(regpipe.fit(data, "y ~ x", "g", order_by="t")) == [(0, "autocorrelation")]
    assert kinds(regpipe.fit(data, "y ~ x", "g")) == []
    assert kinds(regpipe.fit(data, "y ~ x", "g", order_by="t", standard_errors="newey-west")) == []


def test_the_right_weights_cure_unequal_spread():
    data = lines([0], 300).with_columns(x=pl.col("x") + 1).with_columns(y=pl.col("x") * (3 + pl.col("y")))
    assert (0, "unequal_spread") in kinds(regpipe.fit(data, "y ~ x", "g"))
    assert kinds(regpipe.fit(data, "y ~ x", "g", weights="1 / x^2")) == []


def test_exact_fits_of_one_line_are_no_finding():
    assert kinds(regpipe.fit(lines([0.1] * 50, noise=0), "y ~ x", "g")) == []


def test_a_group_without_a_fit_comes_before_a_misfit():
    y = pl.when(pl.col("g") == 0).then(pl.col("x") ** 2).when(pl.col("g") == 1).then("y")
    result = regpipe.fit(lines([2, 2, 2]).with_columns(y=y), "y ~ x", "g")
    assert kinds(result)[:2] == [(2, "not_fitted"), (0, "curvature")]

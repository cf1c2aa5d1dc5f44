from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regpipe
from analyses import simulation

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
    assert first >= {"Botswana", "Zimbabwe", "Swaziland", "Lesotho", "Rwanda"}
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


@pytest.mark.parametrize("checks", [[], [{"name": "Tight", "require": "sigma < 20"}]])
def test_a_gross_misfit_comes_before_a_group_without_a_fit(checks):
    y = pl.when(pl.col("g") > 0).then(pl.col("y") + 1e4 * (pl.int_range(pl.len()) == pl.len() - 5))
    result = regpipe.fit(lines([2, 2, 2]).with_columns(y=y), "y ~ x", "g", checks=checks)
    assert result.findings["g"].unique(maintain_order=True).to_list() == [2, 0]


@pytest.mark.parametrize(("formula", "repeats"), [("y ~ f", 2), ("y ~ f", 3), ("y ~ f + turn", 2)])
def test_duplicates_and_pairs_are_no_unequal_spread(formula, repeats):
    row = pl.int_range(pl.len()).over("g")
    data = lines([0] * 300, 12 * repeats).with_columns(f=(row // repeats).cast(str) + "f", turn=row % 2 == 0)
    assert regpipe.fit(data, formula, "g").findings.height <= 3


def test_levels_that_differ_in_spread_are_found():
    data = lines([0], 80).with_columns(f=pl.col("x") > 5, y=pl.col("y") * (1 + 5 * (pl.col("x") > 5)))
    assert kinds(regpipe.fit(data, "y ~ f", "g")) == [(0, "unequal_spread")]


@pytest.mark.parametrize(("rows", "spoiled"), [(40, [5, 14, 30]), (20, [4, 13]), (200, range(0, 200, 10))])
def test_outliers_do_not_hide_one_another(rows, spoiled):
    data = lines([1], rows).with_columns(y=pl.when(pl.row_index().is_in(spoiled)).then(-900).otherwise("y"))
    found = regpipe.fit(data, "y ~ x", "g", codes="keep").findings.filter(finding="outlier")
    assert found[".row"].item() - 1 in spoiled


@pytest.mark.parametrize(
    ("y", "rows"),
    [
        ((pl.col("y") / 2).round(), 4),
        ((pl.col("y") / 2).round(), 6),
        ((pl.col("y") > 1.645).cast(int), 60),
        ((pl.col("x") / 3).round_sig_figs(15), 60),
        ((pl.col("x") / 3).round(2), 60),
        ((pl.col("x") * 1.8 + 32).cast(pl.Float32), 60),
    ],
    ids=["four whole numbers", "six", "rare events", "15 digits", "2 decimals", "Float32"],
)
def test_the_rounding_of_the_data_is_no_misfit(y, rows):
    found = regpipe.fit(lines([0] * 300, rows).with_columns(y=y), "y ~ x", "g").findings
    assert found.filter(pl.col("finding") != "unlike_others").height <= 3


def test_a_symmetric_u_is_curved():
    data = pl.DataFrame({"g": 0, "x": range(-10, 11)}).with_columns(y=pl.col("x") ** 2)
    assert kinds(regpipe.fit(data, "y ~ x", "g")) == [(0, "curvature")]


def test_a_level_with_one_row_hides_no_influential_row():
    data = lines([2]).with_columns(
        f=pl.row_index() == 0, x=pl.when(pl.row_index() == 7).then(1e3).otherwise("x")
    )
    assert regpipe.fit(data, "y ~ x + f", "g").findings.filter(finding="influence")[".row"].to_list() == [8]


@pytest.mark.parametrize("formula", ["y ~ x * f", "y ~ scale(x) * f"])
def test_coefficients_of_another_sense_are_not_compared(formula):
    level = pl.row_index() % 3
    data = lines([1] * 12, 60).with_columns(f=level.cast(str) + "f", y=pl.col("y") + 2 * level * pl.col("x"))
    lacking = data.filter((pl.col("g") > 0) | (pl.col("f") != "0f"), (pl.col("g") != 1) | (pl.col("x") < 3))
    assert regpipe.fit(lacking, formula, "g").findings.filter(finding="unlike_others").is_empty()


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_findings_do_not_depend_on_the_units(unit):
    data = pl.read_csv(DATA / "anscombe.csv").with_columns(pl.col("y") * unit)
    assert [kind for _, kind in sorted(kinds(regpipe.fit(data, "y ~ x", data.columns[0])))] == [
        "curvature",
        "outlier",
        "influence",
    ]

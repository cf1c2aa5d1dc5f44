"""A factor with many levels is fitted without its columns. The answers are those of the columns."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from regpipe.core.evidence.sketch import sketch
from regpipe.core.factor.span import FactorSpan


def table(levels, seed=0, rows=240, groups=3):
    random = np.random.default_rng(seed)
    level = np.tile(np.r_[:levels, random.integers(0, levels, rows - levels)], groups)
    x, z, noise = random.normal(size=(3, len(level)))
    columns = {"g": np.repeat(range(groups), rows), "k": level, "x": x, "z": z, "w": np.exp(z)}
    frame = pl.DataFrame(columns | {"y": x + np.sin(level) + noise, "h": random.choice(["a", "b"], len(x))})
    indicators = {f"d{each}": (pl.col("k") == each).cast(pl.Float64) for each in range(levels)}
    return frame.with_columns(
        by_level=pl.col("k").sqrt(), near=pl.col("x") + 1e-7 * pl.col("z"), **indicators
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + F", {}),
        ("y ~ F", {"weights": "w"}),
        ("y ~ F + x + I(x^2) + h", {"weights": "w", "standard_errors": "HC1"}),
        ("y ~ 0 + x + F", {}),
        ("y ~ h + x + z + F + I(x * z)", {"weights": "exp(9 * sin(k))"}),
        ("y ~ by_level + F + x", {}),  # the last level is aliased
        ("y ~ F + by_level + x", {"standard_errors": "newey-west"}),  # the other column is
        ("y ~ x + near + F", {}),  # ill-conditioned
        ("y ~ x + F", {"method": "huber"}),
    ],
)
@pytest.mark.parametrize("levels", [8, 30, pytest.param(110, marks=pytest.mark.slow)])
def test_it_gives_what_its_indicator_columns_give(levels, formula, options):
    frame, first = table(levels), int("0 +" not in formula)
    if options.get("method"):
        frame = table(levels, rows=8 * levels, groups=1)
    ours = regpipe.fit(frame, formula.replace("F", "factor(k)"), "g", **options)
    written = formula.replace("F", " + ".join(f"d{each}" for each in range(first, levels)))
    plain, digits = regpipe.fit(frame, written, "g", **options), 1e-5 if "near" in formula else 1e-9
    for name in ("coefficients", "glance", "augmented"):
        numbers = (getattr(each, name).select(pl.selectors.float()) for each in (ours, plain))
        assert_frame_equal(*numbers, rel_tol=digits, abs_tol=digits / 100)
    term = pl.col("term").str.replace(r"^d\d+$", "factor(k)")
    sums = (each.anova.group_by("g", term).agg(pl.sum("df", "sumsq")) for each in (ours, plain))
    assert_frame_equal(*sums, check_row_order=False, rel_tol=digits)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + F", {"order_by": "t"}),
        ("y ~ F + day", {"weights": "w"}),
        ("y ~ 0 + F + x", {"order_by": "t"}),
    ],
)
def test_its_findings_are_those_of_its_indicator_columns_which_stay_unwritten(formula, options, monkeypatch):
    g, t = pl.col("g"), pl.col("t")
    frame = table(26, rows=400, groups=6).sample(fraction=1, shuffle=True, seed=1)
    frame = frame.with_columns(t=pl.int_range(pl.len()).shuffle(2).over("g")).with_columns(
        day=t.cast(pl.Date),
        w=1 + t % 2,
        y=pl.when(g == 4, t > 340)
        .then(3)
        .otherwise(
            pl.col("y")
            + 6 * ((g == 1) & t.is_between(100, 220))
            + 25 * ((g == 2) & (t % 90 == 7))
            + 5 * pl.col("x") * ((g == 3) & (t > 250))
        ),
    )
    written = formula.replace("F", " + ".join(f"d{each}" for each in range("0 +" not in formula, 26)))
    plain = regpipe.fit(frame, written, "g", **options)
    monkeypatch.delattr(FactorSpan, "columns")
    ours = regpipe.fit(frame, formula.replace("F", "factor(k)"), "g", **options)
    assert {(1, "shift"), (2, "outlier"), (4, "stuck")} <= set(ours.findings["g", "finding"].rows())
    evidence = (each._analysed.summary().frames["misfit"]["evidence"] for each in (ours, plain))
    assert_frame_equal(*evidence, rel_tol=1e-7)
    assert_frame_equal(*(each.findings["g", "finding", ".time", ".until"] for each in (ours, plain)))


def test_its_sketch_is_that_of_its_indicator_columns():
    frame, identity = table(30, groups=1), np.random.default_rng(1).integers(0, 2**63, (1, 256), np.uint64)
    sketches = [
        sketch(
            regpipe.fit(frame, f"y ~ x + {terms}")._analysed.part.results.unmeasured[0].fit.solution, identity
        )
        for terms in ("factor(k)", " + ".join(f"d{each}" for each in range(1, 30)))
    ]
    assert sketches[0] == pytest.approx(sketches[1], abs=1e-5)


def test_differences_between_large_means_keep_their_digits():
    frame = table(40, groups=1).with_columns(pl.col("y") + 1e9)
    by_level = [sum(map(Fraction, own["y"])) / own.height for own in frame.sort("k").partition_by("k")]
    exact = [float(by_level[0]), *(float(each - by_level[0]) for each in by_level[1:])]
    assert regpipe.fit(frame, "y ~ factor(k)").coefficients["estimate"].to_list() == pytest.approx(
        exact, 1e-13
    )


def test_no_bit_depends_on_the_other_groups():
    frame = table(70).with_columns(z=pl.when(g=1).then("near").otherwise("z"))
    whole = regpipe.fit(frame, "y ~ x + z + factor(k)", "g").coefficients.drop("p_adjusted")
    for own in frame.partition_by("g"):
        alone = regpipe.fit(own, "y ~ x + z + factor(k)", "g").coefficients.drop("p_adjusted")
        assert_frame_equal(alone, whole.filter(g=own["g"][0]), check_exact=True)

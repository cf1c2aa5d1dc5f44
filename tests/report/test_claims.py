"""Tries to make a sentence false. The data follow a known function that the model can fit, and each claim
must hold of that function wherever the sentence says that it does."""

import math
import re
from itertools import product

import numpy as np
import polars as pl
import pytest

F, G = {"a": 0, "b": 1.5, "c": -2}, {"p": 0, "q": 3}
POINTS = [dict(zip("xzfg", each, strict=True)) for each in product((1.5, 4), (2, 3.5), F, G)]
CLAIM = re.compile(
    r"(?:For (?P<levels>[fg] \w(?: and [fg] \w)?)|On average|Typically), y (?P<verb>rises by|falls by|is) "
    r"(?P<size>[\d.,]+)(?P<percent>%?) (?P<change>per unit of|for each doubling of|higher for|lower for) "
    r"(?P<column>[xzfg])(?: (?P<level>\w) than for (?P<reference>\w))?"
)
# A formula, a function that it fits, and how many claims there are to make of it.
MODELS = [
    ("y ~ x + z + f", lambda x, z, f, g: 2 * x - 3 * z + f, 4),
    ("y ~ x * f", lambda x, z, f, g: 2 * x + f + x * f, 1),
    ("y ~ 0 + f * x", lambda x, z, f, g: 2 * x + f + x * f, 1),
    ("y ~ x * f * g", lambda x, z, f, g: 2 * x + x * f + x * g + x * f * g, 1),
    ("y ~ f * g + x", lambda x, z, f, g: x + f + g + f * g, 4),
    ("y ~ f + f:g", lambda x, z, f, g: f + (f + 1) * g, 0),
    ("y ~ x + x:f:g", lambda x, z, f, g: x + x * (f + 1) * (g + 1), 0),
    ("y ~ f + f:x + z", lambda x, z, f, g: f + (f + 1) * x + z, 4),
    ("y ~ x:f + x:g", lambda x, z, f, g: x * (f + 1) + x * g, 0),
    ("y ~ x * z + g", lambda x, z, f, g: x + z + x * z + g, 1),
    ("y ~ x + I(x * z) + g", lambda x, z, f, g: x + x * z + g, 1),
    ("y ~ x + log(x) + z", lambda x, z, f, g: x + math.log(x) + z, 1),
    ("y ~ poly(x, 2) * g + z", lambda x, z, f, g: x * x * (1 + g) + z, 1),
    ("y ~ x + I(x > 3)", lambda x, z, f, g: x + 2 * (x > 3), 0),
    ("y ~ log(x, base = 0.5) * g", lambda x, z, f, g: math.log(x) * (1 + g), 1),
    ("y ~ x + z + offset(z^2)", lambda x, z, f, g: x + z + z * z, 1),
    ("log(y) ~ log(x) + f + offset(log(z))", lambda x, z, f, g: x**-0.7 * math.exp(f / 4) * z, 3),
    ("log10(y) ~ x * g", lambda x, z, f, g: 10 ** (x * (1 + g) / 20), 1),
    ("log(y / z) ~ x", lambda x, z, f, g: z * math.exp(x), 0),
    ("sqrt(y) ~ x", lambda x, z, f, g: (1 + x) ** 2, 0),
]


@pytest.mark.parametrize(("formula", "function", "count"), MODELS, ids=[each[0] for each in MODELS])
def test_each_claim_holds_wherever_it_says(fitted, formula, function, count):
    def y(point):
        return function(point["x"], point["z"], F[point["f"]], G[point["g"]])

    random = np.random.default_rng(2)
    rows = [
        {"x": random.uniform(1, 6), "z": random.uniform(1, 5), "f": f, "g": g}
        for f, g, _ in product(F, G, range(12))
    ]
    frame = pl.DataFrame([row | {"y": y(row) * (1 + random.normal() * 1e-7)} for row in rows])
    text = fitted(frame, formula).render().text
    claims = list(CLAIM.finditer(text))
    assert len(claims) == count == len(re.findall(r", y (rises|falls|is) ", text))
    for claim, point in product(claims, POINTS):
        before = point | dict(re.findall(r"([fg]) (\w)\b", claim["levels"] or ""))
        column, words = claim["column"], claim["change"].split()
        if claim["level"]:
            before, changed = before | {column: claim["reference"]}, claim["level"]
        else:
            changed = before[column] * 2 if "doubling" in words else before[column] + 1
        old, new = y(before), y(before | {column: changed})
        said = float(claim["size"].replace(",", "")) * (
            -1 if "lower" in words or "falls" in claim["verb"] else 1
        )
        assert said == pytest.approx(100 * (new / old - 1) if claim["percent"] else new - old, rel=1e-3)


def test_the_printed_equation_gives_the_fit_though_its_terms_cancel(fitted):
    year = np.arange(1990.0, 2021)
    y = 50 + (year - 2000) ** 3 / 300 + np.random.default_rng(1).normal(size=len(year))
    text = fitted(pl.DataFrame({"year": year, "y": y}), "y ~ year + I(year^2) + I(year^3)").render().text
    right = re.search(r"y = (.*?year³)", text)[1].replace(",", "").replace(" ", "")
    coefficients = [float(each) for each in re.findall(r"[+-]?[\d.]+(?:e[+-]\d+)?", right)]
    expected = np.polynomial.Polynomial.fit(year, y, 3)(year)
    assert np.polyval(coefficients[::-1], year) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("formula", "origin"),
    [
        ("weight ~ height + I(height^2)", "0"),
        ("weight ~ log(height)", "1"),
        ("weight ~ height + log(height)", None),
        ("weight ~ height + I((height - 65)^2)", None),
        ("weight ~ height + offset(sqrt(height + 1))", None),
        ("weight ~ scale(height)", None),
        ("weight ~ 0 + height", None),
    ],
)
def test_the_intercept_is_placed_only_where_every_term_is_zero(fitted, formula, origin):
    found = re.search(r"The intercept refers to height = (\d)", fitted("women", formula).render().text)
    assert (found and found[1]) == origin


@pytest.mark.parametrize("formula", ["y ~ x + I(x^2)", "y ~ x + I(x^2) + z", "y ~ x * z"])
def test_no_forest_plot_calls_a_part_of_a_curve_its_slope(fitted, lines, formula):
    frame = lines({"a": 1, "b": 2}).with_columns(z=pl.col("x") * 7 % 5)
    text = fitted(frame, formula, "group_by = ['site']").render().text
    assert "Across groups" in text
    assert "Slope on x" not in text


def test_a_slight_bend_is_not_called_a_bad_description(fitted):
    x = np.arange(40.0)
    noise = np.random.default_rng(1).uniform(-1, 1, 40)
    curves = {"hump": -((x - 20) ** 2), **{f"rise {n}": x**2 for n in range(4)}}
    frame = pl.concat(pl.DataFrame({"site": name, "x": x, "y": y + noise}) for name, y in curves.items())
    text = fitted(frame, "y ~ x", "group_by = ['site']\n[findings]\nignore = ['unlike_others']").render().text
    assert "describes them badly: hump." in text
    assert "follows their general course: rise" in text  # R² is 0.94


def test_times_close_together_get_a_step_that_suits_them(fitted):
    minutes = np.arange(50)
    times = pl.Series(1_700_000_000_000 + minutes * 60_000).cast(pl.Datetime("ms"))
    frame = pl.DataFrame({"at": times, "y": 2.5 * minutes + np.resize([1e-5, -1e-5], 50)})
    text = fitted(frame, "y ~ at").render().text
    assert re.search(r"y rises by (2\.50|2\.4999)\d* per minute", text)


def test_many_levels_are_summed_up_by_their_extremes(fitted):
    frame = pl.DataFrame(
        {"f": [f"f{n // 2}" for n in range(20)], "y": [(n // 2 * 7 + 3) % 10 + n % 2 for n in range(20)]}
    )
    assert "The mean of y ranges from 0.5 for f1 to 9.5 for f8." in fitted(frame, "y ~ f").render().text


def test_a_constant_response_gets_no_slope(fitted):
    text = fitted(pl.DataFrame({"x": [1, 2, 4, 8], "y": [0.3] * 4}), "y ~ x").render().text
    assert "constant" in text
    assert not re.search("rises|falls|trend", text)

"""Hard data against the exact least-squares solution, in rational arithmetic."""

import math
import random
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regpipe
from regpipe.core.double import Double, add, multiply, total


def exact_fit(columns, y, weights=None):
    """Estimates and standard errors, by Gauss-Jordan elimination on the normal equations."""
    x, y = [[Fraction(cell) for cell in column] for column in columns], [Fraction(cell) for cell in y]
    w = [Fraction(each) for each in weights or [1] * len(y)]

    def product(a, b):
        return sum(i * j * k for i, j, k in zip(a, b, w, strict=True))

    rows = [[product(a, b) for b in (*x, y)] + [int(a is b) for b in x] for a in x]
    for i in range(len(x)):
        pivot = rows[i] = [cell / rows[i][i] for cell in rows[i]]
        rows = [r if r is pivot else [a - r[i] * b for a, b in zip(r, pivot, strict=True)] for r in rows]
    estimates = [row[len(x)] for row in rows]
    rss = product(y, y) - sum(b * product(column, y) for b, column in zip(estimates, x, strict=True))
    errors = [math.sqrt(rss / (len(y) - len(x)) * row[len(x) + 1 + i]) for i, row in enumerate(rows)]
    return [float(each) for each in estimates], errors


def assert_digits(result, exact, digits):
    assert result.glance["status"].to_list() == ["ok"]
    for name, expected in zip(("estimate", "std_error"), exact, strict=True):
        assert result.coefficients[name].to_list() == pytest.approx(expected, rel=10**-digits, abs=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("degree", "start", "end", "noise", "rows"),
    [(5, 0, 20, 1e6, 21), (10, -9, -3, 0.01, 80), (3, 1990, 2020, 1, 12), (2, 1e5, 3e6, 1e-4, 40)],
)
def test_polynomials(degree, start, end, noise, rows, seed):
    draw = random.Random(seed)
    x = [draw.uniform(start, end) for _ in range(rows)]
    y = [math.sin(3 * (each - start) / (end - start)) + draw.gauss(0, noise) for each in x]
    exact = exact_fit([[Fraction(each) ** power for each in x] for power in range(degree + 1)], y)
    for formula in (f"poly(x, {degree}, raw = TRUE)", "+".join(f"I(x^{k + 1})" for k in range(degree))):
        assert_digits(regpipe.fit(pl.DataFrame({"x": x, "y": y}), f"y ~ {formula}"), exact, 12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_predictors_that_nearly_repeat_each_other(gap, weighted):
    draw = random.Random(1)
    x = [draw.uniform(10, 20) for _ in range(30)]
    z, y = [each + draw.gauss(0, gap) for each in x], [each + draw.gauss(0, 1) for each in x]
    w = [10 ** draw.uniform(-3, 3) if weighted else 1.0 for _ in x]
    frame = pl.DataFrame({"x": x, "z": z, "y": y, "w": w})
    result = regpipe.fit(frame, "y ~ x + z", weights="w" if weighted else None)
    assert_digits(result, exact_fit([[1] * 30, x, z], y, w), 12)


def test_times_a_second_apart():
    draw, start = random.Random(1), datetime(2024, 5, 1, 12)
    y = [0.3 * second + draw.gauss(0, 1) for second in range(20)]
    days = [(start - datetime(1970, 1, 1)).days + Fraction(43_200 + second, 86_400) for second in range(20)]
    frame = pl.DataFrame({"t": [start + timedelta(seconds=second) for second in range(20)], "y": y})
    assert_digits(regpipe.fit(frame, "y ~ t"), exact_fit([[1] * 20, days], y), 12)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_scales_whose_squares_overflow_or_vanish(scale):
    frame = pl.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 6]}) * scale**1.2
    slope = regpipe.fit(frame, "y ~ x").coefficients.row(1, named=True)
    assert (slope["estimate"], slope["std_error"]) == pytest.approx((1.4, math.sqrt(2.1 / 5)), rel=1e-13)


def test_sigma_without_a_wild_outlier():
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 6, 10**9]})
    assert regpipe.fit(frame, "y ~ x").augmented[".sigma"][4] == pytest.approx(math.sqrt(2.1), rel=1e-6)


NUMBERS = st.floats(-1e30, 1e30).filter(lambda each: abs(each) > 1e-30)


def exactly(number):
    return Fraction(number.high.item()) + Fraction(number.low.item())


@settings(derandomize=True, deadline=None)
@given(NUMBERS, NUMBERS)
def test_double_sums_and_products_of_floats_are_exact(a, b):
    first, second = Double(np.array([a])), Double(np.array([b]))
    assert exactly(add(first, second)) == Fraction(a) + Fraction(b)
    assert exactly(multiply(first, second)) == Fraction(a) * Fraction(b)


@settings(derandomize=True, deadline=None)
@given(st.lists(NUMBERS, min_size=1, max_size=20))
def test_a_double_total_has_28_digits(numbers):
    error = exactly(total(Double(np.array([numbers])), axis=1)) - sum(map(Fraction, numbers))
    assert abs(error) <= 1e-28 * sum(map(abs, numbers))


@pytest.mark.parametrize("seed", range(6))
def test_a_large_factor_with_one_overwhelming_row(seed):
    draw, k = random.Random(seed), [row % 8 for row in range(28)]
    x, y = ([draw.gauss(0, 1) + spread * level for level in k] for spread in (0, 1e10))
    w = [1e15 if row == seed else 1.0 for row in range(28)]
    exact = exact_fit([[1] * 28, x, *([int(each == level) for each in k] for level in range(1, 8))], y, w)
    frame = pl.DataFrame({"x": x, "y": y, "k": k, "w": w})
    found = regpipe.fit(frame, "y ~ x + factor(k)", weights="w", codes="keep").coefficients["estimate"]
    assert found.to_list() == pytest.approx(exact[0], rel=1e-12, abs=0)

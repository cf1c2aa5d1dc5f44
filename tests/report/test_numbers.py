import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from regpipe.report.numbers import (
    FIGURE_SPACE,
    MINUS,
    POINT_SPACE,
    aligned,
    cells,
    number,
    p_value,
    spoken,
    spoken_interval,
    stars,
)
from regpipe.report.plots.ticks import ticks
from regpipe.report.words.tables import r_squared

seeded = settings(derandomize=True, deadline=None, max_examples=300)


def value_of(text):
    return float(text.replace(MINUS, "-").replace(",", ""))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3.45, "3.450"),
        (-87.51667, "−87.52"),
        (0.00574321, "0.005743"),
        (1.23456e-12, "1.235e−12"),
        (1234567.8, "1,234,568"),
        (9.99996, "10.00"),
        (-0.0, "0"),
        (None, "–"),
        (float("nan"), "–"),
        (float("inf"), "–"),
    ],
)
def test_numbers(value, text):
    assert number(value) == text


@seeded
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_four_significant_digits_at_any_scale(value):
    assert value_of(number(value)) == pytest.approx(value, rel=5.001e-4, abs=0)


def test_close_numbers_stay_apart():
    assert spoken_interval(1_000_000.101, 1_000_000.163) == "1,000,000.101 to 1,000,000.163"
    assert (spoken(2.0262, 1.951, 2.098), spoken_interval(1.951, 2.098)) == ("2.03", "1.95 to 2.10")
    assert spoken_interval(0.004, 8.2) == "0.004 to 8.2"  # an end that is clear of zero stays so
    assert spoken(2, 2 - 1e-15, 2 + 1e-15) == "2"
    assert r_squared(0.9999962) == "0.9999962"


def test_values_from_the_data_keep_the_digits_that_tell_them_apart():
    assert cells([2007.0, 1952.0]) == ["2007", "1952"]
    assert cells([4.930230187, 13_206.48, 1.5e-10]) == ["4.93023", "13,206.5", "1.5e−10"]
    assert cells([1_000_000.125, 1_000_000.25]) == ["1,000,000.125", "1,000,000.25"]


def test_p_values_and_stars_follow_r():
    assert p_value(0.0) == "<\N{NO-BREAK SPACE}2.2e−16"
    assert [stars(p) for p in (0.0009, 0.009, 0.049, 0.09, 0.5, None)] == ["***", "**", "*", ".", "", ""]


def test_decimal_points_line_up():
    assert aligned(["1,200", "3.450", "12.30", "–"]) == [
        "1,200" + POINT_SPACE + FIGURE_SPACE * 3,
        "3.450",
        "12.30" + FIGURE_SPACE,
        "–",
    ]


@seeded
@given(st.floats(-1e9, 1e9), st.floats(1, 10), st.integers(-60, 60))
def test_tick_labels_say_where_their_ticks_are(offset, span, exponent):
    low, high = offset * 10.0**exponent, (offset + span) * 10.0**exponent
    assume(low < high)
    found = ticks(low, high, 5)
    assert len(set(found.labels)) == len(found.values) >= 2
    assert list(map(value_of, found.labels)) == pytest.approx(found.values, abs=(high - low) / 1000, rel=0)


@seeded
@given(st.floats(-30_000, 30_000), st.floats(-4, 4.5))
def test_date_ticks_lie_on_the_axis(start, exponent):
    found = ticks(start, start + 10**exponent, 5, dated=True)
    assert found.values
    assert all(start <= value <= start + 10**exponent for value in found.values)


def test_dates_are_shown_as_dates():
    found = ticks(20_450, 20_550, 5, dated=True)  # 28 December 2025 to 7 April 2026
    assert found.labels == ["2026", "Feb", "Mar", "Apr"]
    assert found.values[0] == 20_454

"""The figures are R's: `lm`, `confint`, `t.test` and `anova` on the same files."""

import polars as pl
import pytest

UNITS = "[labels]\nweight = { name = 'Weight', unit = 'lb' }\nHEIGHT = { name = 'Height', unit = 'in' }"

TRUE_OF = [
    (
        "women",
        "weight ~ height",
        "Where Height is 1 in higher, Weight is on average 3.450 lb higher "
        "(95% confidence interval: 3.253 to 3.647 lb higher).",
        "Weight = -87.52 + 3.450 × Height",
        "The intercept refers to Height = 0, outside the data (58 to 72 in), so it only places the line.",
        "slope = r · sd(y) / sd(x) = 0.99549 · 15.499 / 4.4721 = 3.4500",
        "= 136.73 - 3.4500 · 65.000 = -87.52",
    ),
    ("women", "log(weight) ~ height", "Weight is typically 2.550% higher", "2.478 to 2.623% higher"),
    (
        "women",
        "weight ~ scale(height)",
        "one standard deviation higher, Weight is on average 15.43 lb higher",
    ),
    (
        "gapminder",
        "lifeExp ~ log10(gdpPercap)",
        "gdpPercap is twice as high, lifeExp is on average 5.826 higher",
    ),
    ("gapminder", "log2(lifeExp) ~ log(gdpPercap)", "twice as high, lifeExp is typically 10.69% higher"),
    (
        "penguins",
        "body_mass_g ~ flipper_length_mm + bill_depth_mm",
        "bill_depth_mm is higher by 1 and the other predictors are the same, body_mass_g is on average 22.63",
        "3.488 lower to 48.76 higher, so the direction is not settled",
        "Added-variable plots",
    ),
    (
        "penguins",
        "body_mass_g ~ flipper_length_mm * sex",
        "For sex female, where flipper_length_mm is higher by 1, body_mass_g is on average 47.15 higher",
        "For sex male, the slope on flipper_length_mm is 0.2942 lower than for female",
    ),
    (
        "penguins",
        "body_mass_g ~ species + species:bill_depth_mm",
        "For species Gentoo, where bill_depth_mm is higher by 1, body_mass_g is on average 369.4 higher",
    ),
    (
        "tooth_growth",
        "len ~ supp * factor(dose)",
        "For dose 0.5, where supp is VC rather than OJ, len is on average 5.250 lower",
        "1.994 to 8.506 lower",
    ),
    (
        "tooth_growth",
        "len ~ supp",
        "Two-sample t-test with equal variances: t = -1.915 on 58 df, p = 0.060.",
    ),
    ("tooth_growth", "len ~ 0 + supp", "For supp VC, the mean of len is 16.96", "14.23 to 19.70"),
    ("tooth_growth", "len ~ 1", "The mean of len is 18.81 (95% confidence interval: 16.84 to 20.79)."),
    ("chick_weights", "weight ~ feed", "differ by feed (F = 15.36 on 5 and 65 df, p < 0.0001)"),
]


@pytest.mark.parametrize("case", TRUE_OF, ids=lambda case: case[1])
def test_sentences_agree_with_r(fitted, case):
    data, formula, *phrases = case
    text = fitted(data, formula, UNITS * (data == "women")).render().text
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize(
    ("data", "formula"),
    [
        ("women", "weight ~ height + I(height^2)"),
        ("women", "weight ~ poly(height, 2)"),
        ("women", "log(weight) ~ height + offset(log(height))"),
        ("women", "weight ~ height + I(2 * height)"),
        ("penguins", "body_mass_g ~ flipper_length_mm * bill_depth_mm"),
    ],
)
def test_no_slope_is_claimed_where_there_is_none(fitted, data, formula):
    text = fitted(data, formula).render().text
    assert "Coefficients" in text
    assert "on average" not in text
    assert "typically" not in text


def test_a_factor_gap_is_not_claimed_where_it_depends_on_a_number(fitted):
    assert "rather than" not in fitted("penguins", "body_mass_g ~ flipper_length_mm * sex").render().text


def test_the_intercept_needs_no_remark_inside_the_data(fitted):
    frame = pl.DataFrame({"x": [-2, -1, 0, 1, 3], "y": [1, 3, 2, 5, 7]})
    assert "The intercept refers" not in fitted(frame, "y ~ x").render().text


def test_robust_errors_are_named_and_are_no_plain_t_test(fitted):
    text = fitted("tooth_growth", "len ~ supp", "standard_errors = 'HC3'").render().text
    assert "Standard errors: HC3" in text
    assert "with classical errors" in text
    assert "t-test" not in text

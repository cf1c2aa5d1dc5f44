"""The figures are R's: `lm`, `confint`, `t.test` and `anova` on the same files."""

import re

import polars as pl
import pytest

from regpipe.analyses.checks import Check
from regpipe.analyses.checks.words import demand

UNITS = "[labels]\nweight = { name = 'Weight', unit = 'lb' }\nHEIGHT = { name = 'Height', unit = 'in' }"

TRUE_OF = [
    (
        "women",
        "weight ~ height",
        "On average, Weight rises by 3.45 lb per 1 in of Height (95% confidence interval 3.25 to 3.65).",
        "Weight = -87.52 + 3.450 × Height",
        "The intercept refers to Height = 0, outside the data (58 to 72 in), so it only places the line.",
        "slope = r · sd(y) / sd(x) = 0.99549 · 15.499 / 4.4721 = 3.4500",
        "= 136.73 - 3.4500 · 65.000 = -87.52",
    ),
    ("women", "log(weight) ~ height", "Typically, Weight rises by 2.55% per", "2.48 to 2.62%"),
    (
        "women",
        "weight ~ scale(height)",
        "rises by 15.4 lb per standard deviation of Height",
    ),
    (
        "gapminder",
        "lifeExp ~ log10(gdpPercap)",
        "lifeExp rises by 5.83 for each doubling of gdpPercap",
    ),
    ("gapminder", "log2(lifeExp) ~ log(gdpPercap)", "lifeExp rises by 10.69% for each doubling"),
    (
        "penguins",
        "body_mass_g ~ flipper_length_mm + bill_depth_mm",
        "There is no clear trend in body_mass_g with bill_depth_mm, other predictors being equal",
        "(estimate 23 per unit of bill_depth_mm; 95% confidence interval -3 to 49).",
        "Added-variable plots",
    ),
    (
        "penguins",
        "body_mass_g ~ flipper_length_mm * sex",
        "For sex female, body_mass_g rises by 47.2 per unit of flipper_length_mm",
        "For sex male, the slope on flipper_length_mm does not clearly differ from that for female",
        "(estimate -0.3; 95% interval -6 to 5).",
    ),
    (
        "penguins",
        "body_mass_g ~ species + species:bill_depth_mm",
        "For species Gentoo, body_mass_g rises by 370 per unit of bill_depth_mm",
    ),
    (
        "tooth_growth",
        "len ~ supp * factor(dose)",
        "For dose 0.5, len is 5.2 lower for supp VC than for OJ",
        "(95% interval 2.0 to 8.5)",
    ),
    (
        "tooth_growth",
        "len ~ supp",
        "Two-sample t-test with equal variances: t = -1.92 on 58 df, p = 0.060.",
    ),
    ("tooth_growth", "len ~ 0 + supp", "For supp VC, the mean of len is 17.0", "14.2 to 19.7"),
    ("tooth_growth", "len ~ 1", "The mean of len is 18.8 (95% confidence interval 16.8 to 20.8)."),
    ("chick_weights", "weight ~ feed", "differ by feed (F = 15.4 on 5 and 65 df, p < 0.0001)"),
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
    assert not re.search("rises by|falls by|no clear trend", text)


def test_a_factor_gap_is_not_claimed_where_it_depends_on_a_number(fitted):
    assert "for sex male" not in fitted("penguins", "body_mass_g ~ flipper_length_mm * sex").render().text


def test_the_intercept_needs_no_remark_inside_the_data(fitted):
    frame = pl.DataFrame({"x": [-2, -1, 0, 1, 3], "y": [1, 3, 2, 5, 7]})
    assert "The intercept refers" not in fitted(frame, "y ~ x").render().text


def test_robust_errors_are_named_and_are_no_plain_t_test(fitted):
    text = fitted("tooth_growth", "len ~ supp", "standard_errors = 'HC3'").render().text
    assert "Standard errors: HC3" in text
    assert "with classical errors" in text
    assert "t-test" not in text


def test_a_poor_fit_gets_no_clean_bill_of_health(fitted):
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [3, 1, 4, 1, 5, 2, 2, 4]})
    report = fitted(frame, "y ~ x").render()
    assert "needs attention, but the model explains little" in report.text
    assert (
        f"explains only {frame.select(pl.corr('x', 'y')).item() ** 2:.0%} of the variation in y"
        in report.text
    )
    assert 'class="verdict clear"' not in report.html
    assert 'class="verdict clear"' in fitted("crickets", "chirps ~ temperature").render().html


@pytest.mark.parametrize(
    ("rule", "columns", "words"),
    [
        ("r_squared>=.98", ["r_squared"], "it must be at least .98"),
        ("estimate BETWEEN 0.9 AND 1.1", ["estimate"], "it must be between 0.9 and 1.1"),
        ("status <> 'a < b'", ["status"], "it must not be 'a < b'"),
        ("abs(estimate) < 2", ["estimate"], "the rule is that the size of the estimate for x is below 2"),
        (
            "r > 0 OR aic IS NULL",
            ["r", "aic"],
            "the rule is that the correlation is above 0 or AIC is undefined",
        ),
        ("aic < 3 or aic > 6", ["aic"], "the rule is that AIC is below 3 or AIC is above 6"),
    ],
)
def test_a_rule_in_words(rule, columns, words):
    assert demand(Check(name="Rule", require=rule, term="x"), columns) == words

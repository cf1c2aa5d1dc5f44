"""The figures are those of R's `summary(lm)` and `anova`."""

import subprocess
import sys

import pytest

from regpipe.errors import ConfigError
from regpipe.report.terminal.summary import summaries


def words(job, group=None):
    return " ".join("".join(summaries(job.run, group)).split())


def test_all_that_r_prints(fitted):
    text = words(fitted("women", "weight ~ height"))
    for line in (
        "Min 1Q Median 3Q Max -1.733 -1.133 -0.3833 0.7417 3.117",
        "(Intercept) -87.52 5.937 -100.3 -74.69 -14.74 1.711e-09 ***",
        "height 3.450 0.09114 3.253 3.647 37.86 1.091e-14 ***",
        "Residual standard error: 1.525 on 13 degrees of freedom",
        "Multiple R-squared: 0.9910, Adjusted R-squared: 0.9903",
        "F-statistic: 1433 on 1 and 13 df, p-value: 1.091e-14",
        "height 1 3333 3333 1433 1.091e-14 ***",
        "Residuals 13 30.23 2.326",
    ):
        assert line in text


def test_weighted_residuals(fitted):
    text = words(fitted("women", "weight ~ height", "weights = '1 / height^2'"))
    assert "Weighted residuals: Min 1Q Median 3Q Max -0.02658 -0.01580 -0.005497 0.009148 0.04698" in text


def test_a_group_is_chosen_as_typed_or_as_shown(fitted):
    job = fitted("penguins", "body_mass_g ~ flipper_length_mm", "group_by = ['species', 'year']")
    assert len(list(summaries(job.run))) == 9
    for typed in ("Gentoo,2008", "Gentoo, 2008", "Gentoo / 2008"):
        (only,) = summaries(job.run, typed)
        assert "Gentoo / 2008" in only
    with pytest.raises(ConfigError, match='Did you mean "Gentoo / 2008"'):
        summaries(job.run, "Gento,2008")


def test_text_loads_no_rendering_library():
    script = (
        "import sys, regpipe.report.terminal.summary, regpipe.report.verdict;"
        "print({'matplotlib', 'weasyprint', 'pikepdf', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_an_interaction_adds_no_reference_level(fitted):
    assert "Reference levels: OJ, 0.5. " in words(fitted("tooth_growth", "len ~ supp * factor(dose)"))

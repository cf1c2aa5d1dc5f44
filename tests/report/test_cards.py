"""Which groups get a card in the PDF, and what it keeps."""

import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.slow
BY_SITE = "group_by = ['site']"


def full_pages(report):
    return sum("Largest residuals" in page for page in report.pages)


def test_past_twelve_groups_those_without_findings_get_a_card(sites):
    report = sites.render("html", "pdf")
    assert (full_pages(report), report.text.count("Largest residuals")) == (2, 20)
    cards = [page for page in report.pages if "30 rows used ·" in page]
    assert [page.count("30 rows used") for page in cards] == [6, 6, 6]
    assert [page.count("Fitted value") for page in cards] == [6, 6, 6]
    rows = sites.run.table("augmented").filter(site="site 1")
    slope, intercept = np.polyfit(rows["x"], rows["y"], 1)
    first = cards[0].split("30 rows used")[1]
    assert f"(Intercept) {intercept:.3f}" in first
    assert f" x {slope:.3f}" in first


def test_every_group_keeps_its_page_where_there_are_few_or_the_user_asks(sites, tmp_path):
    (tmp_path / "group.html").write_text('{% extends "regpipe/group.html" %}')
    for setting in ("detail = 'full'", f"templates = '{tmp_path}'"):
        assert full_pages(sites.render("pdf", settings=f"[report]\nmax_groups = 4\n{setting}")) == 4
    for groups, expected in ((12, 4), (13, 1)):
        own = sites.run.restricted_to(pl.DataFrame({"site": [f"site {n + 1}" for n in range(groups)]}))
        assert full_pages(sites.render("pdf", settings="[report]\nmax_groups = 4", run=own)) == expected


def test_a_card_keeps_what_leads_the_page_and_the_predictions(fitted, lines):
    frame = lines({f"Ωμ {number}": 2 for number in range(13)})
    settings = f"{BY_SITE}\norder_by = 'x'\n[monitor]\nbaseline = 'x < 20'\n[predict]\nat = [{{ x = 300 }}]"
    report = fitted(frame, "y ~ x", settings).render("html", "pdf", settings="[report]\nmax_groups = 2")
    answers, printed = report.leads, " ".join(report.pages)
    assert full_pages(report) == 0
    assert len(answers) == 2
    assert [each for each in answers if each not in printed] == []
    assert printed.count("outside the data") == 2


def test_an_answer_with_a_table_keeps_its_page(fitted, lines):
    standards = lines({f"run {number:02}": 2 for number in range(13)}).with_columns(pl.col("x") + 50)
    unknowns = standards.select("site", y=40.0).unique()
    job = fitted(pl.concat([standards, unknowns], how="diagonal"), "y ~ x", f"{BY_SITE}\n[calibration]")
    printed = " ".join(job.render("pdf", settings="\n[report]\nmax_groups = 2").pages)
    assert "None of the 13 groups needs attention" in printed
    assert printed.count("Replicates") == printed.count("Lowest standard") == 2

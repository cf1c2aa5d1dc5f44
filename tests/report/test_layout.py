import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from regpipe.report.content import Table, TableColumn
from regpipe.report.pdf.layout import grid
from regpipe.report.pdf.measure import shortened, width
from regpipe.report.pdf.typesetting import Stamps
from regpipe.report.plots.drawing import LABEL_MM, draw
from regpipe.report.plots.plot import ALERT, REFERENCE, THIRD, Axis, Line, Plot, Points

seeded = settings(derandomize=True, deadline=None, max_examples=100)
LONG = "Northern Regional Distribution and Logistics Centre of Greater Manchester, Building 14 (annex)"
AT = "\n[predict]\nat = [{ x = 3 }, { x = 300 }]"


@pytest.mark.parametrize("paper", ["A4", "Letter", "A5"])
@pytest.mark.slow
def test_no_table_spills_alone_onto_a_sheet(fitted, lines, paper):
    names = {"sound": 2, "bent": 2, LONG: 2, f"{LONG}, bent": 2}
    job = fitted(lines(names, curved=("bent", f"{LONG}, bent")), "y ~ x", f"group_by = ['site']{AT}")
    sheets = job.render("pdf", settings=f"[report]\npaper = '{paper}'").pages
    ends = [sheet for sheet in sheets if "Largest residuals" in sheet]
    assert len(ends) == 4
    assert all("Coefficients" in sheet for sheet in ends)
    assert all("Data, fitted line" in sheet or "the fit in figures" in sheet for sheet in ends)
    assert sum("Data, fitted line" in sheet for sheet in ends) >= 2


@pytest.mark.slow
def test_a_plain_single_fit_takes_one_sheet(fitted):
    fit, provenance = fitted("crickets", "chirps ~ temperature").render("pdf").pages
    assert "Largest residuals" in fit
    assert "Largest residuals" not in provenance


@pytest.mark.slow
def test_groups_without_a_fit_share_a_sheet(fitted, lines):
    frame = pl.concat([lines({"large": 2}), lines({"few": 1, "scant": 1}, rows=3)])
    sheets = fitted(frame, "y ~ x", "group_by = ['site']\nmin_rows = 5").render("pdf").pages
    assert [sheet.count("rows usable") for sheet in sheets[:2]] == [2, 0]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler's pdftotext is not installed")
@pytest.mark.slow
def test_rows_stamped_put_figures_where_a_real_table_does(fitted, tmp_path):
    def places(report):
        boxes = subprocess.check_output(["pdftotext", "-bbox", report.folder / "report.pdf", "-"], text=True)
        found = re.findall(r'xMin="([\d.]+)" yMin="([\d.]+)"[^>]*>([^<]*)', boxes)
        figures = {"−44.18", "6.258", "0.09298", "11.35", "1.684", "0.97748", "−1.506", "39.00"}
        top = next(float(y) for _, y, word in found if word == "Coefficients")
        return sorted(
            (word.strip(), float(x)) for x, y, word in found if word.strip() in figures and float(y) > top
        )

    job = fitted("crickets", "chirps ~ temperature")
    (tmp_path / "group.html").write_text('{% extends "regpipe/group.html" %}')  # any override: real tables
    stamped, as_tables = (
        places(job.render("pdf", settings=s)) for s in ("", f"[report]\ntemplates = '{tmp_path}'")
    )
    assert len(stamped) >= 8
    assert [word for word, _ in stamped] == [word for word, _ in as_tables]
    assert [x for _, x in stamped] == pytest.approx([x for _, x in as_tables], abs=0.5)


@pytest.mark.parametrize(
    ("name", "stamped"), [("height", True), ("東京", False), ("a\nb", False), (LONG * 2, False)]
)
def test_only_plain_short_cells_are_stamped(name, stamped):
    table = Table("", [TableColumn("Term", [name], text=True), TableColumn("Estimate", ["3.450"])])
    assert bool(Stamps().table(table)) == stamped


@seeded
@given(st.lists(st.integers(1, 19), min_size=1, max_size=8), st.integers(1, 200))
def test_every_figure_has_room_in_its_column(digits, letters):
    columns = [
        TableColumn("Term", ["n" * letters], text=True),
        *(TableColumn("t", ["0" * n]) for n in digits),
    ]
    layout = grid(Table("", columns))
    points = [percent / 100 * 174 / 25.4 * 72 for percent in layout.widths]
    assert sum(layout.widths) == 100
    assert all(n * 0.497 * 0.85 * layout.shrink < room for n, room in zip(digits, points[1:], strict=True))


@seeded
@given(st.text(min_size=1, max_size=300), st.integers(4, 40))
def test_a_shortened_name_fits_and_keeps_both_ends(name, room):
    name = f"a{name}z"
    short = shortened(name, room)
    assert width(short) <= room
    assert (short[0], short[-1]) == ("a", "z")


@seeded
@given(st.floats(-1e9, 1e9), st.integers(-20, 20), st.booleans())
def test_labels_along_an_axis_never_touch(offset, exponent, dated):
    x = (
        offset / 1e5 + np.array([0, 10.0 ** (exponent / 5)])
        if dated
        else (offset + np.arange(4)) * 10.0**exponent
    )
    picture = draw(Plot("", Axis(dates=dated), Axis(), (Points(x, x),), THIRD, 22))
    ems = picture.size[0] / 10 / LABEL_MM
    edges = [
        label.left / 100 * ems + side * width(label.text) / 2
        for label in picture.x_labels
        for side in (-1, 1)
    ]
    assert edges
    assert edges == sorted(edges)


def test_a_traced_curve_does_not_stretch_the_axis():
    points, far = Points(np.arange(3.0), np.arange(3.0)), (np.arange(3.0), np.array([0, -50.0, 0]))
    alone, traced, drawn = (
        draw(Plot("", Axis(), Axis(), (points, *lines), THIRD, 22)).y_labels
        for lines in ([], [Line(*far, traced=True)], [Line(*far)])
    )
    assert alone == traced != drawn


@pytest.mark.parametrize("groups", [3, 9])
def test_a_group_has_one_colour_in_both_plots_across_groups(fitted, lines, groups):
    job = fitted(
        lines({f"s{n}": 2 + n / 9 for n in range(groups)}, curved=["s1"]), "y ~ x", "group_by = ['site']"
    )
    across = job.render(settings="[report]\nmax_groups = 0").html.split("Across groups")[1]
    forest, shared = (
        set(re.findall(r"%23(\w{6})", each)) for each in re.findall(r'<img src="([^"]*)" alt="\w', across)
    )
    assert forest - {ALERT.colour[1:], REFERENCE.colour[1:]} == shared - {ALERT.colour[1:]}
    assert ALERT.colour[1:] in forest
    assert (ALERT.colour[1:] in shared) == (groups > 6)  # a few groups are told apart by colours of their own


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="poppler's pdftoppm is not installed")
def test_a_stamped_page_looks_like_one_that_weasyprint_sets_itself(fitted, tmp_path):
    def ink(report):
        subprocess.run(
            ["pdftoppm", "-gray", "-r", "40", "-singlefile", report.folder / "report.pdf", tmp_path / "page"],
            check=True,
        )
        return 255 - np.asarray(Image.open(tmp_path / "page.pgm"), float)[150:280]  # the plots

    job = fitted("crickets", "chirps ~ temperature")
    (tmp_path / "group.html").write_text('{% extends "regpipe/group.html" %}')
    stamped, plain = (ink(job.render("pdf", settings=s)) for s in ("", f"[report]\ntemplates = '{tmp_path}'"))
    assert np.abs(stamped - plain).sum() < 0.1 * plain.sum()

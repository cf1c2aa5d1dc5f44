import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from regpipe.engine.workers import Workers, local_processes
from regpipe.report.fitted import gather
from regpipe.report.groups import ranked
from regpipe.report.model_kind import ModelKind
from regpipe.report.rows import _thinned
from regpipe.report.verdict import verdict

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
BY_SITE = "group_by = ['site']"


@pytest.fixture(scope="module")
def book(sites):
    return sites.render("html", "pdf")


@pytest.mark.slow
def test_the_verdict_and_flagged_groups_come_first(sites, book):
    judged = verdict(sites.run, 1)
    assert (judged.headline, len(judged.groups), judged.left_out) == ("2 of 20 groups need attention", 1, 1)
    assert judged.headline in book.pages[0]
    assert set(book.page_names[:2]) == {"site 7", "site 18"}
    assert book.html.count("<h4>Normal Q-Q</h4>") == 2


@pytest.mark.slow
def test_bookmarks_links_and_page_numbers_span_the_parts(book):
    pdf, pages = book.pdf, book.pages
    marks = {mark.title: pdf.get_destination_page_number(mark) for mark in pdf.outline[-2]}
    assert list(marks) == book.page_names
    for name, index in marks.items():
        assert re.search(f"{name} ?30 rows used", pages[index])
    numbers = {page.indirect_reference.idnum: index for index, page in enumerate(pdf.pages)}
    links = [link.get_object() for page in pdf.pages for link in page.get("/Annots", ())]
    assert {numbers[link["/Dest"][0].idnum] for link in links} == set(marks.values())
    assert [int(page.split()[-1]) for page in pages[-3:]] == [len(pages) - 2, len(pages) - 1, len(pages)]
    table = next(page for page in pages if "Sigma Attention Page" in page)
    assert table.endswith(" ".join(str(marks[name] + 1) for name in sorted(marks)))


@pytest.mark.slow
def test_the_html_is_self_contained_and_its_links_lead_somewhere(book):
    assert {url[:5] for url in re.findall(r'(?:src="|url\(")([^"]*)', book.html)} == {"data:"}
    assert set(re.findall(r'href="#?([^"]*)"', book.html)) <= set(re.findall(r'id="([^"]*)"', book.html))


@pytest.mark.slow
def test_processes_and_threads_give_the_same_bytes(sites, book):
    with local_processes(2) as processes, ThreadPoolExecutor(3) as threads:
        for workers in (processes, Workers(3, threads)):
            again = sites.render("html", "pdf", workers=workers)
            for name in ("report.html", "report.pdf"):
                assert (again.folder / name).read_bytes() == (book.folder / name).read_bytes()


@pytest.mark.parametrize("limit", [0, 3])
@pytest.mark.slow
def test_max_groups_takes_the_flagged_first_and_says_what_it_left_out(sites, book, limit):
    report = sites.render(settings=f"[report]\nmax_groups = {limit}")
    assert report.page_names == book.page_names[:limit]
    assert f"Pages are left out for {20 - limit} of the 20 groups" in report.text
    assert all(f"site {number} 30" in report.text for number in range(1, 21))


@pytest.mark.slow
def test_an_owner_sees_nothing_of_the_others(sites):
    own = sites.run.restricted_to(pl.DataFrame({"site": ["site 7", "site 9"]}))
    report = sites.render("html", "pdf", run=own)
    assert set(re.findall(r"site \d+", report.html)) == {"site 7", "site 9"}
    assert [mark.title for mark in report.pdf.outline[-2]] == ["site 7", "site 9"]
    for text in (report.text, " ".join(report.pages)):
        assert "60 used" in text
        assert "only your groups" in text
        assert not re.search("Adjusted p|slopes differ|20 groups|600 used|data.parquet", text)


@pytest.mark.slow
def test_users_text_stays_text(fitted, lines):
    names = ["<b>R&D</b>", "$5 to $10", "{{ 7*7 }}", '"><script>', "São Paulo", "Москва"]
    labels = "\n[labels]\nx = { name = '<i>x</i>', unit = '$\\frac{' }"
    report = fitted(lines(dict.fromkeys([*names, None], 2)), "y ~ x", BY_SITE + labels).render("html", "pdf")
    assert sorted(report.page_names) == sorted([*names, "(empty)"])
    assert report.html.count("<script") == 1
    assert "<i>" not in report.html
    assert [name for name in (*names, "<i>x</i> ($\\frac{)") if name not in " ".join(report.pages)] == []
    assert report.notices == []


@pytest.mark.slow
def test_a_character_in_no_font_gives_a_notice(fitted, lines):
    (notice,) = fitted(lines({"a\U0010fffd": 1}), "y ~ x", BY_SITE).render("pdf").notices
    assert "U+10FFFD" in notice
    assert "fonts-noto" in notice


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ x", ""),
        ("y ~ x", "weights = 'z'\nstandard_errors = 'HC3'"),
        ("y ~ 0 + x", ""),
        ("y ~ 1", ""),
        ("y ~ f", ""),
        ("y ~ x * f", ""),
        ("y ~ x + z + f", ""),
        ("y ~ poly(x, 2)", ""),
        ("y ~ I(x > 2)", ""),
        ("log(y) ~ day + offset(z)", ""),
        ("day ~ x", ""),
    ],
)
@pytest.mark.slow
def test_awkward_groups_all_get_a_page_under_any_model(fitted, formula, settings):
    groups = {
        "fine": ([1, 2, 3, 4, 5, 6, 7, 8], [2.1, 3.9, 6.2, 7.8, 10.1, 12.2, 13.7, 16.4]),
        "flat_x": ([0.1] * 4, [2, 1, 4, 3]),
        "flat_y": ([1, 2, 4, 8], [0.3] * 4),
        "exact": ([1, 2, 3, 4], [2, 4, 6, 8]),
        "tiny": ([1e-90, 2e-90, 3e-90, 5e-90], [1e-95, 3e-95, 2e-95, 7e-95]),
        "far": ([1e12 + 1, 1e12 + 2, 1e12 + 3, 1e12 + 5], [1e9 + 0.1, 1e9 + 0.3, 1e9 + 0.2, 1e9 + 0.6]),
        "one": ([3], [5.5]),
        "two": ([1, 2], [2, 5]),
        "none": ([1, None], [None, 2]),
    }
    rows = [(name, *pair) for name, columns in groups.items() for pair in zip(*columns, strict=True)]
    index = pl.int_range(pl.len())
    frame = pl.DataFrame(
        rows, {"status": pl.String, "x": pl.Float64, "y": pl.Float64}, orient="row"
    ).with_columns(f=pl.format("f{}", index % 2), z=1 + index * 7 % 5, day=(20_000 + index).cast(pl.Date))
    new_row = {"x": "2.5", "z": "2", "f": "'f1'", "day": "2025-01-01"}
    used = ", ".join(f"{k} = {v}" for k, v in new_row.items() if re.search(rf"~.*\b{k}\b", formula))
    at = f"\n[predict]\nat = [{{ {used} }}]" * bool(used)
    report = fitted(frame, formula, f"group_by = ['status']\n{settings}{at}").render()
    assert sorted(report.page_names) == sorted(groups)
    assert not re.search(
        r"\b(nan|NaN|None|inf)\b", re.sub(r"(?s)<style.*</style>", "", report.html).replace("None of", "")
    )


@pytest.mark.slow
def test_a_huge_group_is_thinned_and_keeps_its_outlier_and_exact_quantiles(fitted):
    random = np.random.default_rng(3)
    x = random.uniform(0, 10, 200_000)
    y = 1 + 2 * x + random.normal(size=len(x))
    y[77_776] += 40
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    report = fitted(pl.DataFrame({"x": x, "y": y}), "y ~ x").render()
    assert ">row 77777<" in report.html
    assert len(re.findall(r"M\d+ \d+L", report.html)) < 5 * 1_000
    low, high = np.quantile(residuals, [0, 0.75])
    assert f"Minimum {low:.3f}" in report.text
    assert f"Upper quartile {high:.4f}" in report.text


def test_thinning_leaves_no_false_gap_between_a_cloud_and_its_tails():
    random = np.random.default_rng(5)
    x, y = random.uniform(size=300_000), random.standard_t(8, 300_000)
    drawn = y[_thinned(x, y)]
    assert len(drawn) < 1_300
    assert np.histogram(drawn, np.arange(-7, 8))[0].min() >= 10


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * f"])
def test_large_groups_are_read_only_where_they_are_drawn(fitted, lines, formula):
    frame = lines({"a": 1, "b": 2}, rows=30_000).with_columns(f=pl.col("x") % 2 == 0)
    run = fitted(frame, formula, BY_SITE).run
    for group in gather(run, ModelKind.of(run), ranked(run, None)):
        assert 400 < group.drawn.height < 1_300
        assert set(group.drawn["site"]) == {group.glance["site"]}
        assert group.extent("x") == (0, 29_999)


@pytest.mark.slow
def test_groups_read_in_several_passes_give_the_same_report(sites, book, monkeypatch):
    monkeypatch.setattr("regpipe.report.rows.ROWS_A_PASS", 100)
    assert sites.render().html == book.html


@pytest.mark.slow
def test_thousands_of_groups_are_sampled_and_it_says_so(fitted):
    random = np.random.default_rng(4)
    x = random.uniform(size=30_000)
    frame = pl.DataFrame({"site": np.arange(len(x)) % 3_000, "x": x, "y": x + random.normal(size=len(x))})
    text = fitted(frame, "y ~ x", BY_SITE).render(settings="[report]\nmax_groups = 2").text
    assert "This table leaves out 1,000 of the 3,000 groups" in text
    assert "of 3,000 groups, spread over the ranking" in text


def test_pooling_checks_and_predictions(fitted):
    settings = """group_by = ['species']
        [predict]
        at = [{ flipper_length_mm = 300 }]
        [[check]]
        name = 'Tight'
        require = 'r_squared > 0.45'"""
    text = fitted("penguins", "body_mass_g ~ flipper_length_mm", settings).render().text
    assert "slopes differ (F = 5.53 on 2 and 336 df, p = 0.0043)" in text  # R's anova
    assert "Tight R² is above 0.45 a warning 1 of 3" in text
    assert len(re.findall(r"\d outside the data", text)) == 3
    assert "342 used, 2 excluded" in text


@pytest.mark.slow
def test_what_changed_since_the_last_run(fitted, lines):
    settings = BY_SITE + "\n[report]\nformats = []"
    job = fitted(lines({"Hull": 2, "Leeds": 2, "York": 2}), "y ~ x", settings, command="run")
    assert "Since the previous run" not in job.render().text
    fitted(lines({"Bath": 2, "Leeds": 2, "York": 3}, seed=2), "y ~ x", settings, command="run", file=job.file)
    text = job.render().text
    assert "Newly fitted: Bath." in text
    assert "no longer fitted: Hull." in text
    assert re.search(r"York x [12]\.\d+ [23]\.\d+", text)
    assert "2 of 4 groups need attention" in text
    only_gone = job.run.restricted_to(pl.DataFrame({"site": ["Hull"]}))
    assert "Hull" in job.render("pdf", run=only_gone).pages[0]
    assert job.command("run").render().text.count("identical to the previous run") == 1
    fitted(lines({"Bath": 2, "Leeds": 2}), "y ~ 0 + x", settings, command="run", file=job.file)
    assert "nothing to compare" in job.render().text


@pytest.mark.slow
def test_gapminder_names_the_badly_described_countries_on_page_one(fitted):
    job = fitted("gapminder", "lifeExp ~ year", "group_by = ['country']")
    first = job.render("pdf", settings="[report]\nmax_groups = 8").pages[0]
    badly = re.search("a straight line describes them badly:(.*?)(Curved|Outlier)", first)[1]
    assert [name for name in ("Zimbabwe", "Botswana", "Swaziland", "Lesotho") if name not in badly] == []
    assert "Rwanda" in first
    assert "France" not in first


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_each_example_names_data_that_is_shipped_and_credited(config):
    data = (config.parent / tomllib.loads(config.read_text("utf-8"))["data"]["path"]).resolve()
    assert data.exists()
    assert f"| `{data.name}` |" in data.with_name("README.md").read_text("utf-8")


def test_the_shared_plots_own_up_to_a_cut_interval_and_name_no_group_without_a_line(fitted, lines):
    frame = lines({f"site {number}": 2 for number in range(12)})
    wild = pl.DataFrame({"x": [1.0, 2, 3, 1], "y": [1.0, 90, 5, 1], "site": ["wide"] * 3 + ["lone"]})
    rendered = fitted(pl.concat([frame, wild]), "y ~ x", BY_SITE).render()
    assert "Some intervals run past the edge." in rendered.text
    (shared,) = re.findall(r'alt="The fitted lines on shared axes[^"]*"', rendered.html)
    assert "lone" not in shared


def test_a_new_finding_is_not_called_the_worst_of_all(fitted, lines):
    def night(*curved, file=None):
        frame = lines(dict.fromkeys("abc", 2), curved, seed=len(curved))
        return fitted(frame, "y ~ x", BY_SITE + "\n[report]\nformats = []", command="run", file=file)

    later = night("a", "b", file=night("a").file)
    assert "The worst new finding is for b." in later.render().text


def test_a_notice_about_one_rendering_is_not_in_the_next(fitted, lines):
    settings = "[report]\nformats = ['html']\n[labels]\nflowe = { name = 'Flow' }"
    job = fitted(lines({"a": 2}).rename({"x": "flow"}), "y ~ flow", settings, command="run")
    assert any("flowe" in each for each in job.run.manifest.notices)
    job.file.write_text(job.file.read_text().replace("flowe", "flow"))
    assert "does not use" not in job.render().text


@pytest.mark.slow
def test_the_verdict_loads_nothing_that_only_pages_need():
    code = "import sys, regpipe.report.verdict; sys.exit('regpipe.report.content' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

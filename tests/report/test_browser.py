"""A reader's everyday jobs, in a real Chromium."""

import csv
import re
import time

import numpy as np
import polars as pl
import pytest

from browser import CONTROL, ENTER, TAB, start_browser

pytestmark = pytest.mark.slow

SITES = [f"site {number}" for number in range(1, 21)]
NAMES = "all('.groups tbody tr').map((row) => row.cells[0].innerText)"
PAGE_IN_VIEW = "all('h2.name').filter(inView).map((each) => each.innerText)"
BY_SITE = "group_by = ['site']"
RULE = "\n[[check]]\nname = 'Tight enough'\nrequire = 'r_squared >= 0.95'"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


def page_of(job, settings=""):
    return job.render(settings=settings).folder / "report.html"


@pytest.fixture(scope="module")
def twenty(sites):
    return page_of(sites)


@pytest.fixture(scope="module")
def gapminder(fitted):
    return page_of(
        fitted("gapminder", "lifeExp ~ year", "group_by = ['country']"), "[report]\nmax_groups = 9"
    )


@pytest.fixture(scope="module")
def penguins(fitted):
    at = "\n[predict]\nat = [{ flipper_length_mm = 300, sex = 'male' }]"
    job = fitted("penguins", "body_mass_g ~ flipper_length_mm * sex", f"group_by = ['species']{at}{RULE}")
    return page_of(job, "[report]\nlisting = true")


def sort(browser, title):
    browser.click(f"all('.groups th button').find((each) => each.innerText == '{title}')")
    return browser(NAMES)


def filtered(browser, text):
    browser("all('input')[0].select()")
    browser.press(text or "\ue003")
    return browser(NAMES)


def downloaded(browser):
    (file := browser.downloads / "groups.csv").unlink(missing_ok=True)
    browser.click("all('.filter button')[0]")
    for _ in range(600):
        if file.exists() and file.stat().st_size:
            return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
        time.sleep(0.05)
    pytest.fail("Nothing was downloaded")


@pytest.mark.parametrize(("width", "height"), [(1100, 700), (375, 600)])
def test_the_first_screen_says_which_group_is_worst_and_why(browser, gapminder, width, height):
    browser.open(gapminder, width=width, height=height)
    assert browser("all('.worst')[0].getBoundingClientRect().bottom") < height
    worst, why = browser("all('.worst')[0].innerText").split(". ", 1)
    assert worst == "Worst is " + browser("all('h2.name')[0].innerText")
    assert why in browser("all('.page .findings')[0].innerText")
    verdict = browser("all('.verdict')[0].innerText")
    assert "worst first" in verdict
    assert sum(map(int, re.findall(r"\((\d+)\)\.", verdict))) == int(verdict.split()[0])


def pasted(browser, page, selector):
    browser.open(page)
    browser(f"getSelection().selectAllChildren(all('{selector} tbody')[0])")
    browser.press("c", holding=CONTROL)
    browser("document.body.appendChild(document.createElement('textarea')).focus()")
    browser.press("v", holding=CONTROL)
    return [line.split("\t") for line in browser("all('textarea')[0].value").strip("\n").split("\n")]


def test_tables_paste_as_numbers(browser, twenty):
    groups, coefficients = pasted(browser, twenty, ".groups"), pasted(browser, twenty, ".page table")
    figures = [cell for row in groups for cell in row[1:7]] + [
        cell for row in coefficients for cell in row[1:6]
    ]
    assert len(figures) == 20 * 6 + 2 * 5
    assert [cell for cell in figures if not re.fullmatch(r"-?[0-9,]+(\.[0-9]+)?(e-[0-9]+)?", cell)] == []
    assert {row[0]: float(row[2]) for row in groups} == pytest.approx(
        {name: 12.5 - number for number, name in enumerate(SITES, 1)}, abs=0.2
    )


def test_the_download_has_every_digit_and_keeps_names_as_text(browser, fitted, lines):
    frame = lines({"=1+1": 2, 'Lower "Mill", east': -3, "Côte": 0.5})
    page = page_of(fitted(frame, "y ~ x", BY_SITE))
    assert pasted(browser, page, ".groups")[0][0] == "'=1+1"
    browser.open(page)
    slopes = {name: np.polyfit(own["x"], own["y"], 1)[0] for (name,), own in frame.group_by("site")}
    slopes["'=1+1"] = slopes.pop("=1+1")
    assert {row["site"]: float(row["Slope"]) for row in downloaded(browser)} == pytest.approx(
        slopes, rel=1e-12
    )


def test_a_link_leads_to_the_same_group_after_another_run(browser, fitted, lines):
    slopes = {"A/B": 1, "A_B": 2, "a b": 3, "東京": 4}
    browser.open(page_of(fitted(lines(slopes), "y ~ x", BY_SITE)))
    links = dict(browser("all('.groups a').map((link) => [link.innerText, link.hash])"))
    job = fitted(lines({"A first": 2, **slopes}, curved=["A first"]), "y ~ x", BY_SITE)
    later = page_of(job)
    assert links.keys() == slopes.keys()
    for name, anchor in links.items():
        browser.open(later, anchor)
        assert browser(PAGE_IN_VIEW) == [name]
    browser.open(page_of(job, "[report]\nmax_groups = 1"), links["東京"])  # it has no page now
    assert browser(NAMES) == ["東京"]


@pytest.mark.parametrize("width", [1100, 375])
def test_there_is_a_way_on_and_back_from_anywhere(browser, twenty, width):
    def follow(words):
        browser.click(f"all('nav a').find((link) => link.innerText.includes('{words}') && inView(link))")

    browser.open(twenty, width=width)
    first, second = browser("all('h2.name').slice(0, 2).map((each) => each.innerText)")
    follow("First flagged")
    assert browser(PAGE_IN_VIEW) == [first]
    browser.press([TAB, TAB, TAB, ENTER])
    assert browser(PAGE_IN_VIEW) == [second]
    browser("scrollBy(0, 500)")
    follow("Find a group")
    time.sleep(0.1)
    browser.press("site 12")
    assert browser(NAMES) == ["site 12"]
    browser.click("all('.groups a')[0]")
    assert browser(PAGE_IN_VIEW) == ["site 12"]
    browser.press([TAB, ENTER])
    assert browser("inView(all('h1')[0])")


@pytest.mark.parametrize("name", ["twenty", "penguins"])
def test_on_a_phone_every_column_is_in_view(browser, request, name):
    browser.open(request.getfixturevalue(name), width=375)
    assert browser("document.documentElement.scrollWidth") == 375
    assert browser("all('td').length") > 500
    assert browser("getComputedStyle(all('.page table td')[1], '::before').content") == '"Estimate"'
    cut = "cell.getBoundingClientRect().right > 375 || cell.scrollWidth > cell.clientWidth + 1"
    assert browser(f"all('td, th').filter((cell) => {cut}).map((cell) => cell.innerText)") == []
    assert (
        min(browser("all('.page .plot img').map((image) => image.naturalWidth && image.offsetWidth)")) > 200
    )


def test_the_filter_takes_names_as_people_type_them(browser, fitted, lines):
    runs = lines(dict.fromkeys(["1", "10", "110"], 2)).rename({"site": "Run"})
    browser.open(page_of(fitted(runs, "y ~ x", "group_by = ['Run']")))
    assert filtered(browser, "Run 10") == ["10"]
    assert len(filtered(browser, "Run")) == 3
    names = ["Côte d’Ivoire", "Korea, Rep.", "Korea, Dem. Rep.", "Tromsø"]
    browser.open(page_of(fitted(lines(dict.fromkeys(names, 2), curved=names[2:]), "y ~ x", BY_SITE)))
    assert filtered(browser, "cote") == filtered(browser, "COTE D'IVOIRE") == names[:1]
    assert filtered(browser, "dem korea") == filtered(browser, "korea curved") == [names[2]]
    assert filtered(browser, "tromso") == names[3:]
    assert filtered(browser, "korea cote") == []
    assert len(filtered(browser, "")) == 4


def test_headings_look_sortable_sort_by_value_and_stay_in_view(browser, twenty):
    browser.open(twenty, "#groups", height=450)
    marks = "all('.groups th button').map((each) => getComputedStyle(each, '::after').content).join()"
    assert browser(marks).count("↕") == browser("all('.groups th').length")
    assert (sort(browser, "Slope"), sort(browser, "Slope")) == (SITES[::-1], SITES)  # some are negative
    assert "↓" in browser(marks)
    assert sort(browser, "site") == SITES
    browser("all('.groups tbody tr').at(-1).scrollIntoView({ block: 'nearest' })")
    assert browser("[all('.groups tbody a')[0], all('.groups th button')[0]].map(inView)") == [False, True]


def test_sorting_and_the_filter_reach_groups_that_are_not_listed(browser, fitted, monkeypatch):
    site, x = np.divmod(np.arange(3 * 2_600), 3)
    names = [f"</script> {each:04}" for each in site]
    frame = pl.DataFrame({"site": names, "x": x, "y": (site + 1) * x + (x == 1) / 10})
    job = fitted(frame, "y ~ x", BY_SITE)
    browser.open(page_of(job, "[report]\nmax_groups = 0"))
    assert "cover all 2,600 groups" in browser("all('caption')[0].innerText")
    assert len(downloaded(browser)) == 2_600
    sort(browser, "Slope")
    assert sort(browser, "Slope")[:2] == ["</script> 2599", "</script> 2598"]
    assert filtered(browser, "2345") == ["</script> 2345"]
    assert float(browser("all('.groups td')[2].innerText").replace(",", "")) == 2_346
    monkeypatch.setattr("regpipe.report.pages.group_table.MOST_IN_A_BROWSER", 2_100)
    browser.open(page_of(job, "[report]\nmax_groups = 0"))
    assert "cover the 2,100 of 2,600 groups most in need" in browser("all('caption')[0].innerText")


def test_figures_stay_in_place_after_a_right_to_left_name(browser, fitted, lines):
    browser.open(page_of(fitted(lines({"a": 2}), "y ~ x"), "[labels]\nx = { name = 'درجة' }"), width=1400)
    places = browser("""["درجة", "95", "confidence"].map((words) => {
        const text = all('.lead')[0].firstChild, range = new Range(), at = text.data.indexOf(words);
        range.setStart(text, at);
        range.setEnd(text, at + words.length);
        return range.getBoundingClientRect().x;
    })""")
    assert places == sorted(places)


def test_a_failed_check_reads_as_words(browser, penguins):
    browser.open(penguins)
    said = browser("all('.page .findings p').map((each) => each.innerText)")[0]
    assert re.search(r"“Tight enough” is not met: R² is 0\.\d+, but it must be at least 0\.95\.", said)
    assert "r_squared" not in browser("document.body.innerText").split("Provenance")[0]


def test_it_reads_with_scripts_off(browser, twenty):
    browser.open(twenty, scripts=False)
    assert (browser(NAMES), browser("all('input, button').length")) == (sorted(SITES), 0)


@pytest.mark.parametrize("name", ["gapminder", "penguins"])
def test_text_has_the_contrast_of_wcag_aa_and_plots_have_alternatives(browser, request, name):
    def luminance(colour):
        channels = np.asarray(colour) / 255
        linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722]

    def laid_over(colours):
        result = np.full(3, 255.0)
        for colour in reversed(colours):
            *channels, alpha = [*map(float, re.findall(r"[\d.]+", colour)), 1][:4]
            result = alpha * np.array(channels) + (1 - alpha) * result
        return result

    browser.open(request.getfixturevalue(name))
    stacks = browser("""[...new Set(all('body *').filter((each) => each.offsetHeight).map((each) => {
        const colours = [getComputedStyle(each, each.placeholder ? '::placeholder' : null).color];
        for (; each; each = each.parentElement) colours.push(getComputedStyle(each).backgroundColor);
        return colours.join('|');
    }))].map((each) => each.split('|'))""")
    ratios = [
        (luminance(laid_over(each[1:])) + 0.05) / (luminance(laid_over(each)) + 0.05) for each in stacks
    ]
    assert len(ratios) > 10
    assert min(ratios) >= 4.5
    alternatives = browser("all('.plot img').map((image) => image.alt)")
    assert all(re.search(r"\. Across: \S.*\. Up: \S", each) for each in alternatives)
    assert any(
        re.search(r"Across: (year, marked from 19|flipper_length_mm, marked)", a) for a in alternatives
    )
    assert browser("document.documentElement.lang") == "en"

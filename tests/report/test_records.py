"""What an audit file needs: provenance, every row, PDF/A, and the list of runs."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tomllib
from html import unescape

import numpy as np
import polars as pl
import pytest
from PIL import Image

from regpipe.cli.commands import execute

BY_SITE = "group_by = ['site']"
NO_REPORT = "\n[report]\nformats = []"


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def shaped(fitted, lines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shaped")
    (folder / "towns.csv").write_text("site,size\nHull,1\nZebra,2\n")
    (folder / "out.csv").write_text("site,x,reason\nZebra,3,Zebra fell over\n")
    settings = f"""{BY_SITE}
        [[data.join]]\npath = 'towns.csv'\non = ['site']
        [[exclude]]\npath = 'out.csv'
        [[exclude]]\nwhere = "site = 'Hull' AND x = 4"\nreason = 'Vial "A" cracked'
        [labels]\n"a.b c" = {{ name = 'Größe' }}"""
    job = fitted(lines({"Hull": 2, "Zebra": 3}), "y ~ x", settings, file=folder / "job.toml")
    assert execute(["fit", str(job.file), "--as-of", "2024-05-06T07:08"]) == 0
    return job


@pytest.mark.slow
def test_a_report_ends_with_all_that_it_was_made_from(shaped):
    report = shaped.render("html", "pdf")
    for text in (report.text, " ".join(report.pages)):
        ending = text.split("Provenance")[-1]
        for name in ("data.parquet", "towns.csv", "out.csv"):
            assert re.search(f"{name}, \\d+ rows? SHA-256 {sha256(shaped.file.with_name(name))}", ending)
        for phrase in (
            "2024-05-06 07:08:00 UTC",
            "Zebra fell over: 1",
            "cracked: 1",
            f"polars {pl.__version__}",
        ):
            assert phrase in ending


def test_the_config_can_be_copied_out_and_used(shaped):
    shown = tomllib.loads(unescape(re.search(r'(?s)class="config">(.*?)</dd>', shaped.render().html)[1]))
    given = tomllib.loads(shaped.file.read_text("utf-8"))
    assert shown["labels"] == given["labels"]
    assert shown["exclude"][1] == given["exclude"][1]
    again = shaped.file
    again.write_text(unescape(re.search(r'(?s)class="config">(.*?)</dd>', shaped.render().html)[1]), "utf-8")
    assert execute(["validate", str(again)]) == 0


def test_an_owners_records_hold_nothing_of_the_others(shaped):
    own = shaped.run.restricted_to(pl.DataFrame({"site": ["Hull"]}))
    report = shaped.render(run=own, settings="\n[report]\nlisting = true")
    assert "2024-05-06 07:08:00 UTC" in report.text
    assert 'Vial "A" cracked: 1' in report.text
    for text in (report.text, own.manifest.model_dump_json()):
        assert not re.search(r"Zebra|[0-9a-f]{64}|towns\.csv|out\.csv", text)


@pytest.mark.slow
def test_the_listing_has_every_row_of_each_group_with_a_page(fitted, lines, monkeypatch):
    monkeypatch.setattr("regpipe.report.pages.every_row.ROWS_A_PART", 100)
    frame = lines({"a": 1, "b": 2, "c": 3}, rows=70).with_columns(pl.col("y").round(3))
    frame[4, "x"] = None
    job = fitted(frame, "y ~ x", BY_SITE)
    report = job.render("html", "pdf", settings="[report]\nlisting = true\nmax_groups = 2")
    first = frame.head(70).drop_nulls()
    slope, intercept = np.polyfit(first["x"], first["y"], 1)
    for text in (report.text, " ".join(report.pages)):
        listing = text.split("Every row")[1]
        for number, (x, y, site) in enumerate(frame.iter_rows(), 1):
            assert bool(x is None or re.search(rf"\b{number} {y:g} {x:g} ", listing)) == (site != "c")
        assert f" 70 {frame['y'][69]:g} 69 {intercept + 69 * slope:.2f} " in listing
        assert "b, continued" in listing
        assert job.run.table("augmented")[".excluded"][4] in listing
    monkeypatch.setattr("regpipe.report.pages.every_row.MOST_ROWS", 150)
    cut = job.render(settings="[report]\nlisting = true")
    assert "leaves out 1 group" in cut.notices[0]
    assert cut.notices[0] in cut.text


@pytest.mark.slow
def test_verapdf_accepts_an_archival_report_and_no_other(sites, tmp_path):
    if not shutil.which("verapdf"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("veraPDF is not installed")
    Image.new("CMYK", (60, 20), (0, 90, 90, 0)).save(tmp_path / "logo.jpg")
    Image.new("RGBA", (60, 20), (0, 90, 90, 99)).save(tmp_path / "logo.png")
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "group.html").write_text('{% extends "regpipe/group.html" %}')
    choices = [
        f"archival = true\nlisting = true\nlogo = '{tmp_path}/logo.jpg'\nmax_groups = 4",
        f"archival = true\nlogo = '{tmp_path}/logo.png'\ntemplates = '{tmp_path}/own'\nmax_groups = 1",
        "max_groups = 0",
    ]
    labels = "[labels]\nx = { name = 'Δ שלום <&>' }\n"
    files = [
        str(sites.render("pdf", settings=f"{labels}[report]\n{c}").folder / "report.pdf") for c in choices
    ]
    done = subprocess.run(
        ["verapdf", "--flavour", "2b", "--format", "text", "-v", *files], capture_output=True, text=True
    )
    verdicts = {file: word for word, file in re.findall(r"(PASS|FAIL) (\S+\.pdf)", done.stdout)}
    assert [verdicts.get(file) for file in files] == ["PASS", "PASS", "FAIL"], done.stdout + done.stderr


@pytest.mark.slow
def test_the_pdf_declares_its_language_and_title(fitted):
    pdf = fitted("women", "weight ~ height", "[labels]\nheight = { name = 'Größe <&>' }").render("pdf").pdf
    assert pdf.trailer["/Root"]["/Lang"] == "en"
    assert pdf.metadata.title == pdf.xmp_metadata.dc_title["x-default"] == "weight by Größe <&>"


def listed(job):
    page = (job.file.parent / "out" / "index.html").read_text("utf-8")
    return re.findall(r"<tr><td>(.*?)</td><td>(.*?)</td><td>(.*?)</td>", page)


@pytest.mark.slow
def test_the_index_lists_the_kept_runs_with_their_verdicts(fitted, lines):
    job = fitted(lines({"a": 1, "b": 2}), "y ~ x", BY_SITE + NO_REPORT, command="run")
    manifest = job.run.folder / "run.json"  # as the first release wrote it
    manifest.write_text(
        json.dumps({k: v for k, v in json.loads(manifest.read_text()).items() if k != "verdict"})
    )
    frame = lines({"a": 1, "b": 2}, curved=["b"])
    fitted(frame, "y ~ x", BY_SITE + "\n[report]\nformats = ['html']", command="run", file=job.file)
    new, old = listed(job)
    assert (new[1], old[1]) == (
        "<b>1 of 2 groups needs attention</b>",
        "None of the 2 groups needs attention",
    )
    assert "report" not in old[2]
    assert (job.file.parent / "out" / re.search(r'href="(.*?html)"', new[2])[1]).is_file()
    job.file.write_text(job.file.read_text().replace("[output]", "[output]\nkeep = 1"))
    ((_, verdict, _),) = listed(job.command("run"))
    assert "the input is the previous run’s" in verdict


def test_a_users_own_index_is_left_alone(fitted, lines, capsys):
    job = fitted(lines({"a": 1}), "y ~ x")
    (index := job.file.parent / "out" / "index.html").write_text("Ours")
    assert (execute(["fit", str(job.file)]), index.read_text()) == (0, "Ours")
    assert "left alone" in capsys.readouterr().err

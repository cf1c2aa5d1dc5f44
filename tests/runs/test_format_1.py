"""A run folder of format 1 opens in every later release. If this fails, mend the code, not the samples."""

import html
import io
import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from pypdf import PdfReader

from regpipe.model import Fits
from regpipe.runs.saved import SavedRun
from runs.make_format_1 import keyed_data

SAMPLES = Path(__file__).with_name("format-1")
each_sample = pytest.mark.parametrize("name", ["line", "curve", "keys"])


@each_sample
def test_it_renders(job, name):
    job.configure(report={"formats": ["html"]})("render", "--run", SAMPLES / name)
    (report,) = job.output.glob("rendered/*/report.html")
    text = html.unescape(report.read_text("utf-8"))
    assert all(words in text for words in ("Leeds", "York", "Hull", "Tight fit", "24 used, 1 excluded"))
    assert "York" in job("summary", "--run", SAMPLES / name).stdout


@each_sample
def test_its_fits_still_give_its_predictions(name):
    run = SavedRun.open(SAMPLES / name)
    fits = Fits.from_table(run.model, run.manifest.data.columns, run.table("fits"))
    columns = [".fitted", ".se_fit", ".conf_low", ".pred_high"]
    saved = run.table("predictions").rename(dict(zip(run.keys, run.model.group_by, strict=True)))
    assert saved.height == 2 and not saved[".pred_high"].has_nulls()
    assert_frame_equal(fits.predict(saved).select(columns), saved.select(columns), rel_tol=1e-12)


@pytest.fixture
def keyed(job):
    """The sample whose keys are named like results, as the last night of a job."""
    run = SavedRun.open(SAMPLES / "keys")
    job.file = job.file.with_name(run.manifest.config_name)
    shutil.copytree(run.folder, job.output / run.manifest.run_id)
    return job.configure(model=run.manifest.config["model"], check=run.manifest.config["check"])


def test_it_is_the_next_nights_baseline(keyed):
    (keyed.folder / "data.csv").write_text(keyed_data(2))
    keyed()
    changes = SavedRun.open(keyed.latest).table("changes").filter(term="x")
    assert changes.columns[:5] == ["model", "sample", "n", "term_group", "term"]
    assert changes.select("model", "change").rows() == [("Leeds", "steady"), ("York", "moved")]
    assert changes["previous"].to_list() == pytest.approx([2, 7], abs=0.1)


@pytest.mark.slow
def test_it_is_delivered(keyed, smtp):
    (keyed.folder / "owners.csv").write_text("model,sample,n,term,email\nYork,S1,7,spring,y@example.org\n")
    keyed.configure(email=smtp.settings(recipients="owners.csv"), archive={"to": "archive"})("deliver")
    (mail,) = smtp.to("y@example.org")
    (content,) = mail.attachments.values()
    words = mail.text + " ".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    assert "York / S1 / 7 / spring" in words and "The estimate for x moved" in words and "Leeds" not in words
    assert "Hull" in smtp.to("team@example.org")[0].text
    assert list(keyed.folder.glob("archive/*/run.json"))

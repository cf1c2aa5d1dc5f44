"""A run folder of format 1 opens in every later release. If this fails, mend the code, not the samples."""

import html
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from regpipe.model import Fits
from regpipe.runs.saved import SavedRun

SAMPLES = Path(__file__).with_name("format-1")
pytestmark = pytest.mark.parametrize("name", ["line", "curve"])


def test_it_renders(job, name):
    job.configure(report={"formats": ["html"]})("render", "--run", SAMPLES / name)
    (report,) = job.output.glob("rendered/*/report.html")
    text = html.unescape(report.read_text("utf-8"))
    assert all(words in text for words in ("Leeds", "York", "Hull", "Tight fit", "24 used, 1 excluded"))
    assert "York" in job("summary", "--run", SAMPLES / name).stdout


def test_its_fits_still_give_its_predictions(name):
    run = SavedRun.open(SAMPLES / name)
    fits = Fits.from_table(run.model, run.manifest.data.columns, run.table("fits"))
    columns = [".fitted", ".se_fit", ".conf_low", ".pred_high"]
    saved = run.table("predictions").with_columns(pl.col("x").cast(pl.Float64))
    assert saved.height == 2 and not saved[".pred_high"].has_nulls()
    assert_frame_equal(fits.predict(saved).select(columns), saved.select(columns), rel_tol=1e-12)

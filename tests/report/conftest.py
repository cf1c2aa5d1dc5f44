import html
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pypdf import PdfReader

from regpipe.cli.commands import execute
from regpipe.config.read import read_config
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.report import render
from regpipe.runs.saved import SavedRun

DATA = Path(__file__).parents[2] / "data"


def spaced(text):
    return " ".join(text.replace("\N{MINUS SIGN}", "-").split())


@dataclass
class Rendered:
    folder: Path
    notices: list

    @property
    def html(self):
        return (self.folder / "report.html").read_text("utf-8")

    @property
    def text(self):
        shown = re.sub(r"(?s)<(style|script)\b.*?</\1>|</?[ab]\b[^>]*>", "", self.html)
        return spaced(html.unescape(re.sub(r"<[^>]*>", " ", shown)))

    @property
    def pdf(self):
        return PdfReader(self.folder / "report.pdf")

    @property
    def pages(self):
        return [spaced(page.extract_text()) for page in self.pdf.pages]

    @property
    def leads(self):
        """The first sentence of each group's page."""
        found = re.findall(r'(?s)<h2 class="name">.*?<p class="lead">(.*?)</p>', self.html)
        return [spaced(html.unescape(each)) for each in found]

    @property
    def page_names(self):
        return [html.unescape(name) for name in re.findall(r'<h2 class="name">(.*?)</h2>', self.html)]


@dataclass
class Job:
    """A config and its data, fitted and rendered in this process."""

    file: Path

    def command(self, name):
        assert execute([name, str(self.file)]) in (0, 5)
        return self

    @property
    def run(self):
        return SavedRun.open(max((self.file.parent / "out").glob("2*")))

    def config(self, settings=""):
        other = self.file.with_name("changed.toml")
        other.write_text(self.file.read_text("utf-8") + settings, "utf-8")
        return read_config(other)

    def render(self, *formats, settings="", run=None, workers=None):
        into = Path(tempfile.mkdtemp(dir=self.file.parent))
        notices = render(
            run or self.run,
            self.config(settings),
            into,
            workers or Workers(),
            Progress(),
            formats or ["html"],
        )
        return Rendered(into, notices)


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    def fit(data, formula, model="", *, command="fit", file=None):
        """`data` is a frame, or the name of an example's file. `model` may go on to further sections."""
        file = file or tmp_path_factory.mktemp("job") / "job.toml"
        path = DATA / f"{data}.csv" if isinstance(data, str) else file.with_name("data.parquet")
        if not isinstance(data, str):
            data.write_parquet(path)
        file.write_text(
            f"[data]\npath = '{path}'\n[output]\ndir = 'out'\ntables = []\n"
            f"[model]\nformula = '{formula}'\n{model}\n",
            "utf-8",
        )
        return Job(file).command(command)

    return fit


@pytest.fixture(scope="session")
def lines():
    def make(slopes, curved=(), rows=30, seed=1):
        random, x = np.random.default_rng(seed), np.arange(rows, dtype=float)
        bend = (x - rows / 2) ** 2 / 10
        return pl.concat(
            pl.DataFrame(
                {"x": x, "y": 5 + slope * x + (name in curved) * bend + random.uniform(-1, 1, rows)}
            ).with_columns(site=pl.lit(name, pl.String))
            for name, slope in slopes.items()
        )

    return make


@pytest.fixture(scope="session")
def sites(fitted, lines):
    """Twenty sites whose slopes fall as their numbers rise; two are curved."""
    slopes = {f"site {number}": 12.5 - number for number in range(1, 21)}
    return fitted(lines(slopes, curved=("site 7", "site 18")), "y ~ x", "group_by = ['site']")

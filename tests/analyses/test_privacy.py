"""An owner's mail and PDF stay the same when the other groups' names and numbers change.

Every analysis needs a job here in which it has something to say about Leeds, the owner's group.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from pypdf import PdfReader

from regpipe.analyses import ANALYSES, TABLES
from regpipe.runs.saved import SavedRun
from regpipe.schema.analysis import TEAM

OWNER = "owner@example.org"
WORLDS = (
    (["Zebra", "Quagga", *map("Yak{}".format, range(10))], 1.25),
    (["Okapi", "Gnu", *map("Elk{}".format, range(13))], 3.5),
)


def lines(site, slope, night):
    """One group's rows. Leeds is far steeper than the rest, bends, and gets steeper by night."""
    random, x = np.random.default_rng([night, *site.encode()]), np.arange(30.0)
    own = site == "Leeds"
    y = 5 + (90 + 9 * night if own else slope) * x + own * (x - 15) ** 2 / 10 + random.uniform(-1, 1, 30)
    return pl.DataFrame({"site": site, "x": x, "y": y})


@dataclass(frozen=True)
class Case:
    analyses: str  # those that it puts to work
    sections: Callable = lambda others, figure: {}  # of the config; they may name the others, or their figure
    model: dict = field(default_factory=dict)
    rows: Callable = lines  # (site, figure, night) -> its rows, which for Leeds must not follow the figure
    nights: int = 1


CASES = [
    Case(
        "fit checks changes misfit peers pooling predictions",
        lambda others, figure: {
            "predict": {"at": [{"x": 3}, {"site": others[1], "x": figure}]},
            "check": [
                {"name": f"{others[1]} alone is steep", "require": f"site = '{others[1]}'"},
                {"name": "Clear", "require": "p_adjusted < 1e-300", "term": "x"},
                {"name": "Tight fit", "require": "sigma < 2"},
            ],
        },
        nights=2,
    ),
    Case(
        "rivals rolling",
        lambda others, figure: {"rolling": {"window": 12}},
        {"order_by": "x", "rivals": ["y ~ x + I(x^2)"]},
    ),
    Case(
        "exclusions",
        lambda others, figure: {
            "data": {"path": "data.csv", "id": "id", "censored": "half"},
            "findings": {"ignore": ["imprecise"]},  # that there is such a finding follows the others
            "exclude": [
                {"where": f"site = '{others[1]}' AND x < {figure}", "reason": f"{others[1]} was flooded"},
                {"where": "x = 7", "reason": "Power cut"},
            ],
        },
        rows=lambda *which: lines(*which).with_columns(
            id=pl.format("{}-{}", "site", "x"), y=pl.when(pl.col("x") > 0).then("y").otherwise(pl.lit("<10"))
        ),
    ),
    Case("huber", model={"method": "huber"}),
    Case(
        "monitor",
        lambda others, figure: {"monitor": {"baseline": f"x < 20 OR site = '{others[1]}'", "tolerance": 0.1}},
        {"order_by": "x"},
    ),
    Case(
        "calibration",
        lambda others, figure: {"calibration": {"accept": "ich-m10"}},
        rows=lambda *which: lines(*which).with_columns(pl.when(pl.col("x") % 3 != 1).then("x")),
    ),
    # Leeds falls short of the claim beside the first world's batches, and not beside the second's.
    Case(
        "shelf_life",
        lambda others, figure: {"shelf_life": {"batch": "site", "upper": 5000, "claim": 35}},
        rows=lambda site, figure, night: lines(site, figure, night).head(
            30 if site == "Leeds" or figure > 2 else 12
        ),
    ),
]


def test_every_analysis_has_a_job():
    assert {name for case in CASES for name in case.analyses.split()} == {each.name for each in ANALYSES}


def as_read(mail):
    """The mail, and the PDF's words, drawings, bookmarks and metadata; without the time of the run."""
    (content,) = mail.attachments.values()
    pdf = PdfReader(io.BytesIO(content))
    words = [mail.subject, mail.text, mail.html, *(page.extract_text() for page in pdf.pages)]
    text = " ".join([*words, str(pdf.outline), str(pdf.metadata)])
    strokes = [re.findall(rb"(?m)^[-\d. ]+ [mlc]$", page.get_contents().get_data()) for page in pdf.pages]
    return re.sub(r"\d{8}T\d{6}\.\d{6}Z|\d\d:\d\d(:\d\d)?|D:\d{14}|IndirectObject\(.*?\)", "", text), strokes


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.analyses)
def test_an_owner_sees_nothing_of_the_other_groups(job, smtp, case):
    (job.folder / "owners.csv").write_text(f"site,email\nLeeds,{OWNER}\n")
    seen = []
    for others, figure in WORLDS:
        job.configure(
            model={"formula": "y ~ x", "group_by": ["site"]} | case.model,
            output={"dir": f"out-{figure}"},
            email=None,
            **case.sections(others, figure),
        )
        for night in range(case.nights):
            rows = pl.concat(case.rows(site, figure, night) for site in ("Leeds", *others))
            rows.write_csv(job.folder / "data.csv")
            last = night == case.nights - 1
            job.configure(email=smtp.settings(recipients="owners.csv") if last else None)()
        assert_at_work(case, SavedRun.open(job.latest))
        seen.append(as_read(smtp.to(OWNER)[-1]))
        assert not [name for name in others if name.casefold() in seen[-1][0].casefold()]
    assert "Leeds" in seen[0][0] and any(seen[0][1])
    assert seen[0][0] == seen[1][0]
    assert seen[0][1] == seen[1][1]


def assert_at_work(case, run):
    kinds = set(run.table("findings").filter(site="Leeds")["finding"])
    view = run.restricted_to(run.table("glance").filter(site="Leeds"))
    for analysis in (each for each in ANALYSES if each.name in case.analyses.split()):
        assert any(run.has(table.name) for table in analysis.tables) or kinds & {
            kind.name for kind in analysis.findings
        }, f"{analysis.name} has nothing to say in this job"
    for name in filter(run.has, TABLES):
        assert view.has(name) == (TABLES[name].audience != TEAM)
        hidden = [column for column, audience in TABLES[name].columns.items() if audience == TEAM]
        table = view.table(name)
        assert all(table[column].is_null().all() for column in hidden if column in table.columns)

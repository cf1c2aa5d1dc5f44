"""The manual's example of a new analysis works everywhere, with one line changed outside its folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pypdf import PdfReader

import regpipe
from partitioned import forced

PACKAGE = Path(regpipe.__file__).parent
MANUAL = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
FROM_PYTHON = """
import polars as pl, regpipe
result = regpipe.fit(pl.read_csv("data.csv"), "y ~ x", "span", span={"limit": 10})
result.spans.write_parquet("spans.parquet")
"""


def test_the_folders_show_the_design():
    assert len(list(PACKAGE.glob("*.py"))) <= 5
    for folder in {file.parent for file in PACKAGE.rglob("*.py")}:
        assert len(list(folder.glob("*.py"))) <= 18, folder


@pytest.mark.slow
def test_a_new_analysis_is_one_folder_and_one_line(job, smtp):
    analyses = shutil.copytree(PACKAGE, job.folder / "source" / "regpipe") / "analyses"
    (analyses / "span").mkdir()
    for name, code in re.findall(r"(?s)`analyses/(span/\w+\.py)`.*?```python\n(.*?)```", MANUAL):
        (analyses / name).write_text(code, "utf-8")
    listing = analyses / "__init__.py"
    listing.write_text(listing.read_text("utf-8").replace('"fit",', '"fit",\n    "span",'), "utf-8")
    env = {"PYTHONPATH": str(job.folder / "source")}

    # The key is named like the new column. A's residuals are ±1, and B's ±6.
    rows = [
        f"{key},{x},{x + size * sign}"
        for key, size in (("A", 1), ("B", 6))
        for x in range(9)
        for sign in (1, -1)
    ]
    (job.folder / "data.csv").write_text("\n".join(["span,x,y", *rows]))
    (job.folder / "owners.csv").write_text("span,email\nB,b@example.org\n")
    job.configure(
        model={"formula": "y ~ x", "group_by": "span"},
        span={"limit": 10},
        email=smtp.settings(recipients="owners.csv", max_size="2KB"),
    ).installed(env=env | forced(18))
    subprocess.run([sys.executable, "-c", FROM_PYTHON], cwd=job.folder, env=os.environ | env, check=True)

    for file in (job.latest / "spans.parquet", job.folder / "spans.parquet"):
        assert_frame_equal(pl.read_parquet(file), pl.DataFrame({"span": ["A", "B"], ".span": [2.0, 12.0]}))
    assert (job.latest / "spans.csv").exists()
    assert "The residuals span 12." in smtp.to("b@example.org")[0].text
    text = " ".join(page.extract_text() for page in PdfReader(job.latest / "owners/b@example.org.pdf").pages)
    assert "highest is 12.00" in text and "highest is 2.000" not in text

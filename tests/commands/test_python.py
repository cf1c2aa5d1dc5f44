"""`regpipe.fit`, beyond the numbers."""

import html
from datetime import timedelta

import pandas as pd
import polars as pl
import pytest
from pypdf import PdfReader

import regpipe
from regpipe.errors import ConfigError
from regpipe.model import fitting

# Both lines pass through the means of pairs that lie 1 above and below them.
ROWS = {
    "site": ["A"] * 6 + ["B"] * 6,
    "x": [0, 0, 1, 1, 2, 2] * 2,
    "y": [1.0, -1, 3, 1, 5, 3, 1, -1, 6, 4, 11, 9],
}
FRAME = pl.DataFrame(ROWS)


@pytest.mark.parametrize("table", [pd.DataFrame(ROWS), FRAME.to_arrow(), FRAME.lazy()], ids=type)
def test_it_takes_other_tables(table):
    result = regpipe.fit(table, "y ~ x", "site")
    assert result.coefficients.filter(term="x")["estimate"].to_list() == pytest.approx([2, 5])
    assert result.predict(table)[".fitted"][5] == pytest.approx(4)


def test_what_is_no_table_is_refused():
    with pytest.raises(TypeError, match="not list"):
        regpipe.fit([1, 2], "y ~ x")


def test_checks_and_other_sections_are_keywords():
    steep = {"name": "Steep", "require": "estimate > 3", "term": "x"}
    result = regpipe.fit(FRAME, "y ~ x", "site", checks=[steep], predict={"at": [{"x": 10}]})
    assert result.checks["passed"].to_list() == [False, True]
    assert result.findings.select("site", "finding").rows() == [("A", "check")]
    assert result.predictions[".fitted"].to_list() == pytest.approx([20, 50])
    assert result.changes is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"wieghts": "x"}, '"weights"'), ({"checks": [{"name": "a", "require": "sgma > 1"}]}, '"sigma"')],
)
def test_a_slip_gets_a_suggestion(settings, words):
    with pytest.raises(ConfigError, match=f"Did you mean {words}"):
        regpipe.fit(FRAME, "y ~ x", "site", **settings)


def test_it_has_the_runs_notices():
    (notice,) = regpipe.fit(FRAME, "scale(y) ~ x", "site").notices
    assert notice.startswith("The tests across groups are left out")


@pytest.mark.parametrize("memory", [10**12, 1])
def test_findings_need_no_second_fit(monkeypatch, memory):
    monkeypatch.setattr(fitting, "default_memory", lambda: memory)
    wild = pl.DataFrame({"x": range(30)}).with_columns(y=pl.col("x").sin() + 99 * (pl.col("x") == 7))
    result = regpipe.fit(wild, "y ~ x")
    monkeypatch.delattr(fitting, "fit_block")
    assert result.findings.select("finding", ".row").rows() == [("outlier", 8)]


def test_it_writes_its_report_and_shows_it_in_a_notebook(tmp_path):
    result = regpipe.fit(FRAME, "y ~ x", "site", title="Two <lines>")
    assert "Two <lines>" in PdfReader(result.report(tmp_path / "out.pdf")).pages[0].extract_text()
    assert "<h1>Two &lt;lines&gt;</h1>" in html.unescape(result._repr_html_())
    with pytest.raises(ConfigError, match=r"ends in \.pdf or \.html"):
        result.report(tmp_path / "out.docx")


@pytest.mark.parametrize("value", [timedelta(hours=5), b"\xff", [1, 2], {"a": 1}], ids=repr)
def test_a_key_or_an_id_of_any_type_is_named_in_the_report(value, tmp_path):
    wild = pl.DataFrame({"x": range(30), "k": [value] * 30, "id": [value] * 30})
    wild = wild.with_columns(y=pl.col("x").sin() + 99 * (pl.col("x") == 7))
    result = regpipe.fit(wild, "y ~ x", "k", id="id")
    assert result.findings["finding"].to_list() == ["outlier"]
    assert str(value) in html.unescape(result.report(tmp_path / "report.html").read_text())


def test_an_id_cannot_be_unpivoted():
    with pytest.raises(ConfigError, match=r'data\.id names "y", which data\.unpivot takes away'):
        regpipe.fit(FRAME, "v ~ x", id="y", unpivot={"columns": ["y"], "names": "n", "values": "v"})

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import regpipe
from jobs import COMMAND
from regpipe.schema.names import COLUMNS

PROJECT = Path(__file__).parents[2]


def printed(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=True).stdout


def test_help_and_version():
    assert printed("--version") == f"regpipe {metadata.version('regpipe')}\n"
    listed = printed("--help")
    assert all(f"\n    {name} " in listed for name in ("run", "validate", "fit", "render", "deliver", "init"))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "To start: regpipe init"),
        (["fti"], 'Did you mean "fit"?'),
        (["fit"], "required: CONFIG"),
        (["fit", "a.toml", "--quite"], 'Did you mean "--quiet"?'),
        (["run", "a.toml", "--no"], '"--no" is not expected'),
        (["fit", "a.toml", "--as-of"], "expected one argument"),
        (["init", "a.csv"], "required: --formula"),
    ],
)
def test_a_slip_on_the_command_line_exits_2(words, said):
    done = subprocess.run([COMMAND, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


@pytest.mark.parametrize("words", [["--group", "-80C"], ["--group", "--"], ["--group=--"]])
def test_a_value_can_start_with_a_dash(job, words):
    shown = job.feed({words[-1].split("=")[-1]: 1, "4C": 2})("summary", *words).stdout
    assert words[-1].split("=")[-1] in shown and "4C" not in shown


@pytest.mark.parametrize("arguments", [["--help"], ["run", "nightly.toml"]])
def test_help_and_a_config_error_load_no_numeric_library(job, arguments):
    job.configure(model={"formula": "y ~ x +"})
    command = [sys.executable, "-X", "importtime", "-m", "regpipe", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, cwd=job.folder).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "argparse" in imported
    assert not imported & {"numpy", "polars", "scipy", "matplotlib", "weasyprint"}


def test_a_run_ends_with_a_few_lines_and_quiet_with_none(job):
    with (job.folder / "data.csv").open("a") as data:
        data.write("Hull,1,\n")
    result = job()
    assert result.stdout.splitlines()[:2] == ["Groups: 2 fitted, 1 not fitted", "Rows:   60 used, 1 excluded"]
    assert "Hull: no usable row" in result.stderr
    quiet = job.feed()("fit", "--quiet")
    assert quiet.stdout + quiet.stderr == ""


def test_progress_shows_on_a_terminal_only(job):
    assert "Reading" not in job.installed("fit").stderr
    screen, terminal = pty.openpty()
    subprocess.run(job.command("fit"), stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"Reading the data" in shown


def test_validate_writes_nothing(job):
    assert "60 used" in job("validate").stdout
    assert not job.output.exists()


def test_output_dir_replaces_the_configs(job):
    job("fit", "--output-dir", job.folder / "other")
    assert json.loads((job.folder / "other/latest/run.json").read_text())["rows_used"] == 60
    assert not job.output.exists()


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"model": {"formula": "y ~ xx"}}, 2, '"xx"'),
        ({"model": {"formula": "y ~ x", "groupby": "site"}}, 2, "group_by"),
        ({"data": {"path": "absent.csv"}}, 3, "absent.csv"),
        ({"model": {"formula": "y ~ x", "min_rows": 99}}, 3, "No group could be fitted"),
    ],
)
def test_an_expected_failure_is_a_few_plain_lines(job, settings, code, words):
    message = job.configure(**settings)(exits=code).stderr
    assert words in message
    assert len(message.splitlines()) < 6
    assert not job.runs


def test_python_gets_the_commands_tables(job):
    job("fit")
    result = regpipe.fit(pl.read_csv(job.folder / "data.csv"), "y ~ x", group_by=["site"])
    for name in ("coefficients", "glance", "augmented", "anova", "pooling", "findings"):
        saved = pl.read_parquet(job.latest / f"{name}.parquet")
        assert_frame_equal(getattr(result, name), saved, check_exact=True, check_dtypes=False)
        first_release = COLUMNS[name].split()
        assert [each for each in saved.columns if each in first_release] == first_release


def test_rows_to_predict_go_to_their_groups_and_get_residuals(job):
    (job.folder / "data.csv").write_text("site,x,y\n07,0,0\n07,1,2\n8,0,0\n8,1,3\n")
    (job.folder / "new.csv").write_text("site,x,y\n7,10,21\n9,1,1\n")
    result = job.configure(predict={"at": [{"x": 2}], "path": "new.csv"})("fit")
    found = pl.read_parquet(job.latest / "predictions.parquet").select("site", ".fitted", ".resid").rows()
    assert found == [pytest.approx(row) for row in [("07", 4, None), ("07", 20, 1), ("8", 6, None)]]
    assert "No fitted group matches row 3" in result.stderr


@pytest.mark.parametrize(("name", "slope"), [("women", 3.45), ("crickets", 1.054878)])
def test_the_examples_give_their_textbook_slopes(tmp_path, name, slope):
    printed("fit", PROJECT / "configs" / f"{name}.toml", "--output-dir", tmp_path)
    assert pl.read_parquet(tmp_path / "latest/coefficients.parquet")["estimate"][1] == pytest.approx(slope)

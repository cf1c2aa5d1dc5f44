"""`regpipe init`."""

from pathlib import Path

import polars as pl
import pytest

from jobs import Job
from regpipe.cli.starter import write_starter
from regpipe.config import read_config
from regpipe.errors import ConfigError, DataError


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("g,x,y\na,1,3\na,2,5\na,3,7\n")


def test_the_config_runs_from_another_folder(tmp_path):
    Path('my "lab".csv').write_text("Größe (cm);g;y\n1,5;a;4\n2;a;5\n3;a;7\n", "utf-8")
    file = write_starter(Path('my "lab".csv'), "y ~ `Größe (cm)`", ["g"], Path("jobs/new/lab.toml"))
    Job(file.absolute())("fit")
    [table] = tmp_path.glob("jobs/new/reports/lab/2*/coefficients.parquet")
    assert pl.read_parquet(table)["estimate"].to_list() == pytest.approx([1, 2])


def test_each_commented_setting_is_valid():
    file = write_starter(Path("data.csv"), "y ~ x", [], None)
    assert file == Path("data.toml")
    file.write_text(
        file.read_text("utf-8").partition("\n")[2].replace("\n# ", "\n").removeprefix("# "), "utf-8"
    )
    config = read_config(file)
    assert (config.output.keep, list(config.labels)) == (30, ["y", "x"])


def test_a_config_is_never_overwritten():
    Path("data.toml").write_text("mine")
    with pytest.raises(ConfigError, match="exists already"):
        write_starter(Path("data.csv"), "y ~ x", [], None)
    assert Path("data.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "formula", "error"),
    [
        ("data.csv", "y ~ z", ConfigError),
        ("data.csv", "y ~", ConfigError),
        ("absent.csv", "y ~ x", DataError),
    ],
)
def test_a_config_that_cannot_run_is_not_written(name, formula, error):
    with pytest.raises(error):
        write_starter(Path(name), formula, [], None)
    assert not list(Path().glob("*.toml"))


@pytest.mark.parametrize(("cell", "setting"), [("01/02/2024", "date_format"), ("1.8O", "bad_values")])
def test_data_that_needs_a_setting_gets_a_config_to_put_it_in(cell, setting):
    Path("data.csv").write_text(f"x,y\n{cell},1\n" + ("2,3\n" if setting == "bad_values" else ""))
    with pytest.raises(DataError, match=f"(?s){setting}.*Wrote data.toml"):
        write_starter(Path("data.csv"), "y ~ x", [], None)
    assert setting in Path("data.toml").read_text("utf-8")
    assert read_config(Path("data.toml")).data.path == ("data.csv",)


def test_a_pattern_and_a_bucket_stay_as_given(bucket):
    from obstore.store import S3Store

    S3Store.from_url(bucket).put("in/lab.csv", Path("data.csv"))
    for path in ("dat*.csv", f"{bucket}/in/lab.csv"):
        assert read_config(write_starter(Path(path), "y ~ x", [], None)).data.path == (path,)

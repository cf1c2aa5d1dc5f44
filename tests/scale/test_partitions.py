"""Past memory: the same tables from partitions, and nothing left behind."""

import re
import signal
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import polars as pl
import pytest

from jobs import contents, kill_at
from partitioned import assert_same_run, awkward_rows, forced, tables

AT = {"x": 3, "kind": "b", "w": 2}
MODELS = {
    "line": {"formula": "y ~ x"},
    "factors and weights": {"formula": "y ~ x * kind", "weights": "w", "reference": {"kind": "b"}},
    "own bases": {"formula": "y ~ poly(x, 2) + scale(w)", "group_by": ["site", "side"], "min_rows": 3},
    "HC3": {"formula": "y ~ log(x) + kind", "standard_errors": "HC3"},
    "cluster": {"formula": "y ~ x", "standard_errors": "cluster", "cluster": "w"},
    "newey-west": {"formula": "y ~ x", "standard_errors": "newey-west", "order_by": "day", "lags": 2},
    "no groups": {"formula": "y ~ x + kind", "group_by": []},
}


def both_ways(job, rows=100, command="run"):
    """The folders of a run in memory, and of one in partitions."""
    folders = []
    for name, env in (("whole", {}), ("parts", forced(rows))):
        job.configure(output={"dir": name})(command, env=env)
        folders.append(job.latest)
    assert (folders[0] / "augmented.parquet").is_file()
    assert len(list((folders[1] / "augmented.parquet").iterdir())) > 1
    return folders


@pytest.fixture(autouse=True)
def unforced(monkeypatch):
    for name in forced(0):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", MODELS)
def test_partitions_give_the_tables_of_a_fit_in_memory(job, name):
    model = {"group_by": ["site"]} | MODELS[name]
    used = {column: value for column, value in AT.items() if re.search(rf"\b{column}\b", model["formula"])}
    job.configure(
        data={"path": "data.csv", "where": "x < 9.9"},
        model=model,
        predict={"at": [used]},
        check=[{"name": "Tight", "require": "sigma < 1.2"}],
    )
    for night in range(2):
        awkward_rows(night).write_csv(job.folder / "data.csv")
        whole, parts = both_ways(job)
    assert_same_run(whole, parts)

    found = tables(parts)
    assert {"predictions", "checks", "changes"} <= set(found)
    assert found["augmented"]["x"].to_list() == [x for x in awkward_rows(1)["x"] if x < 9.9]
    if name == "line":
        assert {"curvature", "unlike_others", "moved", "gone", "not_fitted"} <= set(
            found["findings"]["finding"]
        )
        assert {None, "007", "7", "NA"} <= set(found["glance"]["site"])
        assert found["pooling"].height == 2


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([0.0, -0.0, float("nan"), None, 1.5]),
        pl.Series([2**60, 2**60 + 1, None, -1]),
        pl.Series([True, False, None]),
        pl.Series(["é", "e\u0301", " é ", "", None, "a key too long to be stored inline"]),
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
        pl.Series([0, 86_400_000_000, None]).cast(pl.Datetime("us", "Europe/Berlin")),
    ],
    ids=lambda keys: str(keys.dtype.base_type()),
)
def test_a_group_is_never_cut_in_two_whatever_its_keys_type(job, keys):
    rows = awkward_rows(rows=300)
    rows = rows.with_columns(site=keys.sample(rows.height, with_replacement=True, seed=1))
    rows.write_parquet(job.folder / "data.parquet")
    assert_same_run(*both_ways(job.configure(data={"path": "data.parquet"}), rows=30))


@pytest.mark.slow
def test_several_files_with_bad_cells_and_a_database(job):
    rows = awkward_rows(rows=600).with_columns(pl.col("x").cast(pl.String), pl.col("day").cast(pl.String))
    with closing(sqlite3.connect(job.folder / "lab.db")) as database, database:
        database.execute(f"create table readings ({', '.join(rows.columns)})")
        database.executemany(f"insert into readings values ({', '.join('?' * rows.width)})", rows.iter_rows())
    assert_same_run(
        *both_ways(job.configure(data={"database": "sqlite:///lab.db", "query": "select * from readings"}))
    )

    rows[500, "x"] = "1.8O"
    for number, part in enumerate(rows.iter_slices(250)):
        part.write_csv(job.folder / f"part{number}.csv")
    whole, parts = both_ways(
        job.configure(data={"path": "part*.csv", "bad_values": "exclude", "keys": "as-typed"})
    )
    assert_same_run(whole, parts)
    assert "1.8O" in tables(parts)["augmented"][500, ".excluded"]


@pytest.mark.slow
def test_the_report_is_the_same(job):
    awkward_rows().write_csv(job.folder / "data.csv")
    whole, parts = both_ways(job.configure(report={"formats": ["html"], "max_groups": 3}))
    first, second = (
        re.sub(
            rf"{folder.name}|&#34;{folder.parent.name}&#34;|\d{{4}}-\d\d-\d\d \d\d:\d\d UTC",
            "",
            (folder / "report.html").read_text("utf-8"),
        )
        for folder in (whole, parts)
    )
    assert first == second


def test_a_run_that_lacks_a_part_is_not_rendered(job):
    job(env=forced(10))
    min((job.latest / "augmented.parquet").iterdir()).unlink()
    assert "augmented.parquet has" in job("render", exits=3).stderr


@pytest.mark.slow
def test_the_budget_alone_brings_partitions(job):
    random, rows = np.random.default_rng(0), 800_000
    frame = pl.DataFrame({"site": random.integers(0, 500, rows), "x": random.normal(size=rows)})
    frame.with_columns(y=pl.col("x") + random.normal(size=rows)).write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"})
    folders = []
    for memory in ("4GB", "500MB"):
        job.configure(compute={"memory": memory}, output={"dir": memory, "tables": []})("fit")
        folders.append(job.latest)
    assert [(folder / "augmented.parquet").is_dir() for folder in folders] == [False, True]
    assert_same_run(*folders)


@pytest.mark.parametrize(
    ("model", "rows", "named"),
    [
        ({"formula": "y ~ x", "group_by": "site"}, 800_000, 'The group "Giant" has 799,990 rows'),
        ({"formula": "y ~ x"}, 800_000, "the table is one group. It has 800,000 rows"),
        # Few rows, but a wide design.
        ({"formula": "y ~ factor(x)", "group_by": "site"}, 40_000, 'The group "Giant" has 39,990 rows'),
    ],
)
@pytest.mark.slow
def test_a_group_too_large_is_named_with_the_memory_that_it_needs(job, model, rows, named):
    row = pl.int_range(rows, eager=True)
    frame = pl.DataFrame({"site": ["Small"] * 10 + ["Giant"] * (rows - 10), "x": row % 90, "y": row % 7})
    frame.write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"}, model=model, output={"dir": "out", "tables": []})
    stderr = job.configure(compute={"memory": "500MB"})("fit", exits=1).stderr
    assert named in stderr and not job.runs

    (advised,) = re.findall(r'compute.memory = "(.*?)"', stderr)
    job.configure(compute={"memory": advised})("fit")


@pytest.mark.parametrize("command", ["run", "validate"])
@pytest.mark.parametrize("scratch", [None, "shared"])
@pytest.mark.slow
def test_scratch_files_never_outlive_the_next_run(job, command, scratch):
    (temporary := job.folder / "tmp").mkdir()
    job.configure(compute={"scratch": scratch} if scratch else None)
    env = forced(30) | {"TMPDIR": str(temporary)}

    def scratch_files():
        places = (temporary, job.folder / "shared", job.output / ".regpipe/work")
        return [path for place in places for path in place.rglob("*")]

    for step in (2, 6, 10):
        job(
            command, env=env, prepare=partial(kill_at, step, {"os.rename"}, job.folder), exits=-signal.SIGKILL
        )
        assert any(path.suffix == ".parquet" for path in scratch_files())
        job(env=env)
        assert scratch_files() == []


def test_a_scratch_folder_keeps_what_is_not_this_jobs(job):
    (job.folder / "shared/regpipe-other").mkdir(parents=True)
    (job.folder / "shared/regpipe-other/rows.parquet").write_text("theirs")
    job.configure(compute={"scratch": "shared"}, model={"formula": "y ~ x", "min_rows": 100})(
        env=forced(9), exits=3
    )
    assert contents(job.folder / "shared") == {"regpipe-other/rows.parquet": b"theirs"}

import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import polars as pl
import pytest

from jobs import contents
from partitioned import forced
from regpipe.cli.commands import execute
from regpipe.config.delivery import PublishConfig
from regpipe.deliver.outcome import Outcome
from regpipe.deliver.sql_tables import ResultsDatabase
from regpipe.errors import ConfigError, DeliveryError
from regpipe.runs.saved import SavedRun

SAMPLE = Path(__file__).parents[1] / "runs/format-1/line"


@pytest.fixture
def append(database, tmp_path):
    """Publishes frames as the tables of a run that is grouped by site."""
    sample = SavedRun.open(SAMPLE)

    def append(run_id, **tables):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for name, columns in tables.items():
            pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet")
        run = replace(sample, folder=folder, manifest=sample.manifest.model_copy(update={"run_id": run_id}))
        return ResultsDatabase(PublishConfig(database=database.url), tmp_path).append(run, list(tables))

    return append


@pytest.mark.slow
def test_each_run_is_appended_once_and_reads_back_bit_for_bit(job, database):
    job.configure(publish={"database": database.url}).feed({"007": 2, "O'Neil": 3}, curved=["007"])()
    printed = job.feed()()
    assert "left to deliver" in job("deliver").stdout
    (job.latest / "delivery.json").unlink()
    job("deliver")
    for table in ("coefficients", "glance", "findings"):
        saved = [(run.name, *row) for run in job.runs for row in SavedRun.open(run).table(table).rows()]
        assert saved and database(f"select * from regpipe_{table}") == saved
    assert not any(b"s3cr3t" in text for text in [*contents(job.output).values(), printed.stdout.encode()])


def test_values_and_names_stay_as_they_are(append, database):
    texts = ["", None, 'a "b",\r\n\\.\n', "\\.", "\\N", "'); drop table regpipe_glance; --", "語😀"]
    numbers = [0.1 + 0.2, None, 5e-324, 1.7976931348623157e308, math.inf, -math.inf, 1e22]
    whole = [2**63 - 1, None, -(2**63), 0, 1, 2, 3]
    names = ['x"); drop table regpipe_glance; --', "%(a)s :b ? 100%", "^.*$"]
    append("1", glance={"select": texts})
    append("2", glance=dict(zip(names, [texts, numbers, whole], strict=True)))
    found = database("select * from regpipe_glance")
    assert [row[1] for row in found[:7]] == texts
    assert [row[2:] for row in found[7:]] == list(zip(texts, numbers, whole, strict=True))
    assert database.columns("regpipe_glance") == ["run_id", "select", *names]


def test_every_type_of_column_goes_in_night_after_night(append, database):
    moment = datetime(2026, 3, 1, 6, 30, 0, 250_000)
    row = {
        "passed": True,
        "day": date(2026, 3, 1),
        "naive": moment,
        "aware": moment.replace(tzinfo=UTC),
        "clock": time(6, 30),
        "span": timedelta(hours=2),
        "price": Decimal("0.10"),
        "raw": b"\x00\xff",
        "list": [1, 2],
    }
    frame = pl.DataFrame([row, dict.fromkeys(row)]).with_columns(
        nothing=None,
        kind=pl.lit("a", pl.Categorical),
        huge=pl.lit(2**64 - 1, pl.UInt64),
        half=pl.lit(0.5, pl.Float32),
    )
    append("1", augmented=frame)
    append("2", augmented=frame)
    *_, full, empty = database("select * from regpipe_augmented")
    times = [row["day"], moment, row["aware"]]
    if database.is_sqlite:
        times = ["2026-03-01", "2026-03-01 06:30:00.250000", "2026-03-01 06:30:00.250000+00:00"]
    assert full == (
        "2",
        True,
        *times,
        "06:30:00",
        "PT2H",
        "0.10",
        "00ff",
        "[1,2]",
        None,
        "a",
        str(2**64 - 1),
        0.5,
    )
    assert empty[1:11] == (None,) * 10


def test_each_name_keeps_its_own_column_whatever_comes_with_it(append, database):
    names = ["run_id", "Row", "row", ".row", "ROW", "xmin", "", "é" * 40 + "a", "é" * 40 + "b"]
    nights = [names, names[::-1], ["run_id", "row", "ROW"]]
    for number, night in enumerate(nights):
        append(str(number), glance={name: [name] for name in night})
    assert database("select * from regpipe_glance") == [
        (str(number), *(name if name in night else None for name in names))
        for number, night in enumerate(nights)
    ]
    row = f"row_{sha256(b'row').hexdigest()[:8]}" if database.is_sqlite else "row"
    assert database.columns("regpipe_glance")[:5] == [".run_id", "run_id", "Row", row, ".row"]


def test_rows_that_polars_loses_in_a_panic_are_missed(append, database, monkeypatch):
    bytes_as_json = pl.struct("raw").struct.json_encode()  # which it has not implemented
    monkeypatch.setattr(SavedRun, "scan", lambda *_: pl.LazyFrame({"raw": [b"a"]}).select(bytes_as_json))
    with pytest.raises(DeliveryError, match="not all the rows"):
        append("1", glance={"x": [1]})
    assert database.columns("regpipe_published") == []


def test_a_panic_fails_one_destination_and_an_interrupt_stops_all():
    outcome = Outcome()
    with outcome.attempt("Not published"):
        raise pl.exceptions.PanicException("not yet implemented")
    with pytest.raises(KeyboardInterrupt), outcome.attempt("Not mailed"):
        raise KeyboardInterrupt
    assert outcome.failures == ["Not published: PanicException: not yet implemented"]


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:"])
def test_a_database_that_would_keep_nothing_is_refused(url, tmp_path):
    with pytest.raises(ConfigError, match="needs a file"):
        ResultsDatabase(PublishConfig(database=url), tmp_path)


def test_a_table_gains_columns_and_loses_none(append, database):
    append("1", glance={"old": [1.5], "both": [2.5], "blank": [1]})
    append("2", glance={"new": ["a"], "both": [3], "blank": pl.Series([None], dtype=pl.String)})
    assert database("select * from regpipe_glance") == [("1", 1.5, 2.5, 1, None), ("2", None, 3.0, None, "a")]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({"x": [1]}, {"x": [1.5]}, 'column "x" of regpipe_glance has the type BIGINT'),
        ({"x": [1]}, {"x": ["007"]}, "in this run it is TEXT"),
        ({"x": [0.5]}, {"x": [2**53 + 1]}, "in this run it is BIGINT"),
        ({"x": [1]}, {"run_id": ["lab 7"]}, r"key of regpipe_glance is \(run_id, site\)"),
    ],
)
def test_a_changed_type_or_key_changes_nothing(append, database, before, after, message):
    append("1", glance=before, anova={"a": [1]})
    with pytest.raises(DeliveryError, match=message):
        append("2", findings={"f": [1]}, anova={"a": [2], "added": [2]}, glance=after)
    assert database("select * from regpipe_anova") == [("1", 1)]
    assert database("select distinct run_id from regpipe_published") == [("1",)]
    assert database.columns("regpipe_findings") == []


def test_publishers_at_once_double_nothing(append, database):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda run: append(run, glance={"x": [1]}), "1122"))
    assert sorted(added) == [[], [], ["glance"], ["glance"]]
    assert sorted(database("select * from regpipe_glance")) == [("1", 1), ("2", 1)]


@pytest.mark.slow
def test_runs_wait_for_the_database_until_the_advice_is_followed(job, database):
    job.configure(publish={"database": database.url, "tables": "glance"}, output={"dir": "out", "keep": 1})()
    job.configure(model={"formula": "y ~ x"})
    for _ in range(2):
        assert "key of regpipe_glance is (run_id, site), and this run's is (run_id)" in job(exits=4).stderr
    assert len(waiting := job.runs) == 2
    database("alter table regpipe_glance rename to by_site")
    job()
    assert job.runs == [job.latest]
    assert sorted(database("select run_id from regpipe_glance")) == [
        (r.name,) for r in (*waiting, job.latest)
    ]

    job.configure(publish={"database": database.url, "tables": ["glance", "augmented"]})("deliver")
    assert [database(f"select count(*) from regpipe_{t}") for t in ("glance", "augmented")] == [
        [(3,)],
        [(60,)],
    ]


def test_a_partitioned_table_goes_in_whole(job, database):
    job.configure(publish={"database": database.url, "tables": "augmented"})(env=forced(20))
    assert (job.latest / "augmented.parquet").is_dir()
    assert database('select ".row" from regpipe_augmented') == [(row,) for row in range(1, 61)]


def test_a_misspelled_table_stops_the_run_and_an_absent_one_is_noted(job):
    stderr = job.configure(publish={"database": "sqlite:///a.db", "tables": "glanse"})(exits=2).stderr
    assert 'Did you mean "glance"?' in stderr and not job.runs
    stderr = job.configure(publish={"database": "sqlite:///new/a.db", "tables": "predictions"})().stderr
    assert "predictions, which this run does not have" in stderr


def test_a_refused_login_shows_no_password(job, postgresql):
    stderr = job.configure(publish={"database_env": "DB"})(
        env={"DB": postgresql.url("s3cr3t")}, exits=4
    ).stderr
    assert "password authentication failed" in stderr and "s3cr3t" not in stderr


def test_a_file_that_is_no_database_is_left_alone(job):
    before = (job.folder / "data.csv").read_bytes()
    assert "not a database" in job.configure(publish={"database": "sqlite:///data.csv"})(exits=4).stderr
    assert (job.folder / "data.csv").read_bytes() == before


def test_a_destination_that_cannot_be_loaded_stops_no_other(job, hook, monkeypatch):
    job.configure(publish={"database": "sqlite:///a.db"}, webhook={"url_env": "CHAT_URL"})("fit")
    monkeypatch.setitem(sys.modules, "regpipe.deliver.publish", None)
    assert execute(["deliver", str(job.file)]) == 4
    assert "[publish] failed" in hook.posts[0].json["problems"][0]

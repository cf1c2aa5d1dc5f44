import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

import pytest
from pypdf import PdfReader

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError
from regpipe.prepare import open_table
from regpipe.schema.roles import Roles

READINGS = "select g, x, y from readings"


@pytest.fixture
def lab(tmp_path):
    with closing(sqlite3.connect(tmp_path / "lab #1.db")) as connection, connection:
        connection.execute("create table readings (g, x, y)")
        rows = [(7, n, 2) for n in range(50)] + [("007", "50", 2.75), (None, 51, "NA")]
        connection.executemany("insert into readings values (?, ?, ?)", rows)
    return "sqlite:///lab #1.db"


def test_sqlite_is_read_in_batches_and_no_late_value_is_cut(load, lab, small_pieces):
    table = load(database=lab, query=f"{READINGS};", keys=["g"], budget=500)
    assert len(table.batches) > 1
    assert table["g"] == ["7"] * 50 + ["007", None]
    assert table["x"] == list(range(52))
    assert table["y"] == [2] * 50 + [2.75, None]


@pytest.mark.parametrize("has_log", [False, True])
def test_sqlite_in_wal_mode_is_read_from_a_folder_that_cannot_be_written(tmp_path, has_log):
    with closing(sqlite3.connect(tmp_path / "live.db")) as live, tempfile.TemporaryDirectory() as name:
        live.executescript("pragma journal_mode = wal; create table t (x, y); insert into t values (1, 2);")
        if not has_log:
            live.close()
        (folder := Path(name, "in")).mkdir()
        for file in tmp_path.glob("live.db*"):
            if not file.name.endswith("-shm"):
                shutil.copy(file, folder)
        data, user = DataConfig(database="sqlite:///live.db", query="select * from t"), os.geteuid()
        open_table(data, Roles.of(), tmp_path, tmp_path, 10**6)  # for its imports, which nobody may not read
        folder.chmod(0o555)
        Path(name).chmod(0o777)
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            (rows,) = open_table(data, Roles.of(numbers=["y"]), folder, Path(name), 10**6).batches()
        finally:
            os.seteuid(user)
    assert rows.rows() == [(1, 2, 1)]


def test_the_digest_follows_the_rows(load, lab):
    def digest(query):
        return load(database=lab, query=query).account.inputs[0].sha256

    assert digest(READINGS) == digest(f"{READINGS} where 1") != digest(f"{READINGS} where x <> 3")


@pytest.mark.parametrize(
    "query",
    [
        "delete from readings returning *",
        "drop table readings",
        f"{READINGS}; delete from readings",
        "pragma user_version = 5",
        "vacuum into '{folder}/copy.db'",
        "attach '{folder}/other.db' as other",
    ],
)
def test_sqlite_is_never_written_to(load, lab, tmp_path, query):
    before = {file: file.read_bytes() for file in tmp_path.glob("*.db*")}
    with pytest.raises((DataError, ConfigError)):
        load(database=lab, query=query.format(folder=tmp_path))
    assert {file: file.read_bytes() for file in tmp_path.glob("*.db*")} == before


def test_a_missing_sqlite_file_is_not_created(load, tmp_path):
    with pytest.raises(DataError, match="There is no database"):
        load(database="sqlite:///absent.db", query=READINGS)
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from nowhere", "no such table: nowhere"),
        (f"{READINGS} where 0", "no rows of data"),
        ("select x, y, y from readings", 'two columns named "y"'),
        ("select x, y from readings union all select 1, '1.8O'", 'row 53: y is not a number: "1.8O"'),
    ],
)
def test_a_bad_result_is_explained(load, lab, query, message):
    with pytest.raises(DataError, match=message):
        load(database=lab, query=query)


def test_postgresql_values_arrive_whole(load, postgresql):
    query = """
        select 0.123456789012345::numeric as x, 2::bigint as y, 12345678901234567890123::numeric as id,
            date '2024-02-01' as day, timestamptz '2024-02-01 12:00+02' as moment, true as ok,
            '50% :a é' as note, '{"a": 1}'::jsonb as doc, 'NaN'::numeric as nan, null::int as nothing;
    """
    table = load(database=postgresql.url(), query=query, numbers=["y", "nan"])
    assert table.frame.drop(".row").row(0, named=True) == {
        "x": 0.123456789012345,
        "y": 2,
        "id": "12345678901234567890123",
        "day": date(2024, 2, 1),
        "moment": datetime(2024, 2, 1, 10, tzinfo=UTC),
        "ok": True,
        "note": "50% :a é",
        "doc": '{"a": 1}',
        "nan": None,
        "nothing": None,
    }


def test_postgresql_is_read_through_a_cursor_in_batches(load, postgresql, small_pieces):
    query = """
        select n as x, case when n < 99 then 2 else 2.75 end as y, (select count(*) from pg_cursors
        where name <> '') as cursors from generate_series(0, 99) as n
    """
    table = load(database=postgresql.url(), query=query, budget=500)
    assert len(table.batches) > 1
    assert table.frame.rows() == [(n, 2 if n < 99 else 2.75, 1, n + 1) for n in range(100)]


@pytest.mark.parametrize(
    "query",
    [
        "delete from kept returning *",
        "with gone as (delete from kept returning *) select * from gone",
        "select * from kept; commit; delete from kept",
        "select * into copied from kept",
        "select nextval('counter') as x, 1 as y",
        "select wipe() as x, 1 as y",
    ],
)
def test_postgresql_is_never_written_to(load, postgresql, query):
    postgresql.execute("""
        create table if not exists kept as select 1 as x, 2 as y; create sequence if not exists counter;
        create or replace function wipe() returns int language sql as 'delete from kept returning x'
    """)
    with pytest.raises(DataError):
        load(database=postgresql.url(), query=query)
    assert postgresql.execute("select x, y, is_called, to_regclass('copied') from kept, counter") == [
        (1, 2, False, None)
    ]


def test_no_message_shows_a_password(load, postgresql, monkeypatch):
    address = f"127.0.0.1:{postgresql.port}"
    for url, query in [
        (postgresql.url("wrong-s3cr3t"), "select 1"),
        (postgresql.url(f"s3cr3t@{address}/s3cr3t"), "select 1"),
        (postgresql.url(f"wrong@{address}/y?z=s3cr3t"), "select 1"),
        (postgresql.url(f"wrong@{address}?s3cr3t"), "select 1"),
        (postgresql.url(database="absent"), "select 1"),
        (postgresql.url(), "select nonsense"),
        (postgresql.url(), "select 1 as z"),
        (postgresql.url().replace("postgresql", "mysql"), "select 1"),
        (postgresql.url().replace("://", ":/"), "select 1"),
        (f"postgresql://owner@{address}/postgres?password=s3cr3t", "select 1"),
        (f"postgresql://owner@{address}/postgres?password=a@{address}/s3cr3t", "select 1"),
        (f"host=127.0.0.1 port={postgresql.port} password=s3cr3t", "select 1"),
    ]:
        monkeypatch.setenv("LAB", url)
        for setting in ({"database": url}, {"database_env": "LAB"}):
            with pytest.raises((DataError, ConfigError)) as refusal:
                load(query=query, **setting)
            assert "s3cr3t" not in str(refusal.value)


def test_an_unset_variable_is_named(load, monkeypatch):
    monkeypatch.delenv("LAB", raising=False)
    with pytest.raises(ConfigError, match="LAB"):
        load(database_env="LAB", query=READINGS)


@pytest.mark.parametrize("setting", ["database", "database_env"])
def test_no_output_holds_a_password(job, postgresql, setting):
    url = postgresql.url(quote(postgresql.password, safe=""))
    query = "select 'a' as site, n as x, n * n as y from generate_series(1, 9) as n"
    data = {setting: url if setting == "database" else "LAB", "query": query}
    job.configure(data=data, report={"formats": ["html", "pdf"]})
    results = [job(command, env={"LAB": url}) for command in ("validate", "run")]
    texts = [result.stdout + result.stderr for result in results]
    texts += [page.extract_text() for page in PdfReader(job.latest / "report.pdf").pages]
    texts += [file.read_text("latin-1") for file in job.latest.iterdir() if file.is_file()]
    assert f"127.0.0.1:{postgresql.port}" in (job.latest / "run.json").read_text()
    assert not any("s3cr3t" in text for text in texts)

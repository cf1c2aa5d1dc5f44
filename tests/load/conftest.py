import os
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from jobs import job  # noqa: F401
from regpipe.config.data import DataConfig
from regpipe.load import open_table, source
from regpipe.schema.account import Account
from regpipe.schema.roles import Roles


@dataclass
class Loaded:
    batches: list[pl.DataFrame]
    account: Account

    @property
    def frame(self):
        return pl.concat(self.batches)

    @property
    def notices(self):
        return " ".join(self.account.notices)

    def __getitem__(self, name):
        own = {column.name: column.input_name for column in self.account.columns}
        return self.frame[own.get(name, name)].to_list()


@pytest.fixture
def load(tmp_path):
    """Reads `content` as data.csv, for the model y ~ x. Other keywords are those of [data]."""

    def load(content=None, keys=(), numbers=("y",), predictors=("x",), factors=(), budget=10**9, **data):
        if content is not None:
            (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
            data["path"] = "data.csv"
        scratch = Path(tempfile.mkdtemp(prefix=".scratch", dir=tmp_path))
        roles = Roles.of(keys, numbers, predictors, factors)
        table = open_table(DataConfig(**data), roles, tmp_path, scratch, budget)
        loaded = Loaded(list(table.batches()), table.account())
        assert not list(scratch.iterdir())
        return loaded

    return load


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a table of a hundred rows take the path of a large one."""
    monkeypatch.setattr(source, "PIECE_BYTES", 300)
    monkeypatch.setattr("regpipe.load.sources.delimited.HEAD_BYTES", 300)


@dataclass
class PostgreSQL:
    port: int
    password = "s3cr3t/pa:ss#word"

    def url(self, password=password, database="postgres"):
        return f"postgresql://owner:{password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        login = {"user": "owner", "password": self.password, "dbname": "postgres"}
        with psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgresql():
    """A server of our own on loopback. Its user may do anything, so only regpipe keeps it from writing."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    # pytest's own temporary folder is closed to other users.
    with tempfile.TemporaryDirectory(prefix="regpipe-postgresql-") as folder:

        def run(program, *arguments):
            command = [Path(found[0]).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, timeout=300)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PostgreSQL.password)
        Path(folder, "password").chmod(0o644)
        run(
            "initdb",
            "-U",
            "owner",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield PostgreSQL(port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")

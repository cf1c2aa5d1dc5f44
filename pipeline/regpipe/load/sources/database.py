"""A query's rows, in batches, over a connection that cannot write."""

import hashlib
import os
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from regpipe.config.data import DataConfig, without_password
from regpipe.errors import ConfigError, DataError, require_extra
from regpipe.load import source as sources
from regpipe.load.sheet.headers import distinct_names
from regpipe.load.source import Pieces, Source, counting, first_line
from regpipe.load.sources.python_values import series_of

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

BYTES_PER_CELL = 32
FORMS = '"sqlite:///lab.db" or "postgresql://user:password@host/name"'


def read(source: Source, wanted: Sequence[str], data: DataConfig, folder: Path) -> Pieces:
    from sqlalchemy.exc import SQLAlchemyError

    url = _url(data)
    source.name = without_password(url.render_as_string(hide_password=True))
    engine = _sqlite(url, folder) if url.get_backend_name() == "sqlite" else _postgresql(url)
    digest, done = hashlib.sha256(), 0
    try:
        with engine.connect().execution_options(stream_results=True, no_parameters=True) as connection:
            result = connection.exec_driver_sql(data.query or "")
            if not result.returns_rows:
                raise ConfigError("data.query gives no table. It must be one SELECT.")
            names = distinct_names(list(result.keys()), wanted, "The result of data.query")
            for rows in result.partitions(max(1, sources.PIECE_BYTES // (BYTES_PER_CELL * len(names)))):
                piece = pl.DataFrame(dict(zip(names, map(series_of, zip(*rows, strict=True)), strict=True)))
                digest.update(piece.select(pl.all().to_physical()).write_csv().encode())
                yield piece, counting(done + 1, piece.height)
                done += piece.height
    except SQLAlchemyError as error:
        problem = str(getattr(error, "orig", None) or error)
        for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
            problem = problem.replace(secret, "***")
        raise DataError(
            f"Cannot read from {source.name}: {first_line(problem)}. "
            "Check the database's address, and that data.query is one SELECT."
        ) from None
    finally:
        engine.dispose()
    source.sha256 = digest.hexdigest()


def _url(data: DataConfig) -> "URL":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    setting = f"The variable {data.database_env}" if data.database_env else "data.database"
    text = data.database or os.environ.get(data.database_env or "", "").strip()
    if not text:
        raise ConfigError(f"{setting}, which data.database_env names, is not set. Set it to a URL.")
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # The URL is never shown here: where it cannot be parsed, its password cannot be told from the rest.
    if url is None or url.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise ConfigError(f"{setting} must be a URL like {FORMS}.")
    if url.get_backend_name() != "sqlite" and re.search(r"://[^:/]*:[^@]*@.*@|password=.*@", text):
        raise ConfigError(f"{setting} has an @ in or after its password. Write it as %40.")
    return url


def _sqlite(url: "URL", folder: Path) -> "Engine":
    from sqlalchemy import create_engine

    file = (folder / os.path.expanduser(url.database or "")).absolute()  # noqa: PTH111
    if not file.is_file():
        raise DataError(
            f"There is no database {file}. After sqlite:/// a path starts at the config's folder; "
            "an absolute one has a fourth slash."
        )

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=30)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO write other files
        return connection

    return create_engine("sqlite://", creator=connect)


def _postgresql(url: "URL") -> "Engine":
    require_extra("db", "psycopg", "Reading from PostgreSQL")
    from sqlalchemy import create_engine

    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "20", **url.query})
    return create_engine(url, execution_options={"postgresql_readonly": True}, client_encoding="utf8")

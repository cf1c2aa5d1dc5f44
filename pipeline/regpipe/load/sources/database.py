"""A query's rows, in batches, over a connection that cannot write."""

import hashlib
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from regpipe.config.data import SourceConfig
from regpipe.engine import database
from regpipe.errors import ConfigError, DataError
from regpipe.load import source as sources
from regpipe.load.sheet.headers import distinct_names
from regpipe.load.source import Pieces, Source, counting, first_line
from regpipe.load.sources.files import unchanging
from regpipe.load.sources.python_values import series_of

if TYPE_CHECKING:
    from sqlalchemy import Engine

BYTES_PER_CELL = 32


def read(source: Source, wanted: Sequence[str], data: SourceConfig, folder: Path, scratch: Path) -> Pieces:
    from sqlalchemy.exc import SQLAlchemyError

    url = database.parse_url(data.database, data.database_env, "data")
    source.name = database.shown(url)
    if file := database.sqlite_file(url, folder):
        engine = _sqlite(file, scratch)
    else:
        engine = database.postgresql(url, "Reading from PostgreSQL", postgresql_readonly=True)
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
        raise DataError(
            f"Cannot read from {source.name}: {first_line(database.problem(error, url))}. "
            "Check the database's address, and that data.query is one SELECT."
        ) from None
    finally:
        engine.dispose()
    source.sha256 = digest.hexdigest()


def _sqlite(file: Path, scratch: Path) -> "Engine":
    from sqlalchemy import create_engine

    if not file.is_file():
        raise DataError(
            f"There is no database {file}. After sqlite:/// a path starts at the config's folder; "
            "an absolute one has a fourth slash."
        )

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{_readable(file, scratch).as_uri()}?mode=ro", uri=True, timeout=30)
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO write other files
        return connection

    return create_engine("sqlite://", creator=connect)


def _readable(file: Path, scratch: Path) -> Path:
    """In WAL mode even a reader writes beside the database. Where it may not, it reads a copy."""
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith(("SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN")):
            copies, file = Path(tempfile.mkdtemp(dir=scratch)), file.resolve()
            parts = [each for each in (file, file.with_name(f"{file.name}-wal")) if each.exists()]
            with ExitStack() as stack:
                for part in [stack.enter_context(unchanging(each, each.name)) for each in parts]:
                    shutil.copyfile(part, copies / part.name)
            return copies / file.name
    return file

"""Appends a run's tables to SQLite or PostgreSQL: all or none, once, and dropping nothing."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from regpipe.config.delivery import PublishConfig
from regpipe.deliver.storage import check_writable
from regpipe.engine import database
from regpipe.errors import ConfigError, DeliveryError
from regpipe.load.cells.text import as_text
from regpipe.runs.saved import SavedRun
from regpipe.schema.names import beside_keys

PREFIX, RUN_ID = "regpipe_", "run_id"
BATCH_CELLS = 500_000
PATIENCE = 60  # seconds to wait for another writer
LONGEST_NAME = 63  # bytes; PostgreSQL cuts a longer one short without a word
SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")  # which every PostgreSQL table has
# Written in the transaction that appends, so it is right even where a kill has cost the run its receipt.
LEDGER = sa.Table(
    f"{PREFIX}published",
    sa.MetaData(),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column(RUN_ID, sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("config_name", sa.Text),
    sa.Column("created", sa.DateTime(timezone=True)),
    sa.Column("key_columns", sa.Text),
    sa.Column("row_count", sa.BigInteger),
    sa.UniqueConstraint(RUN_ID, "table_name"),
)


class ResultsDatabase:
    def __init__(self, publish: PublishConfig, folder: Path) -> None:
        """Makes no connection."""
        self._url = url = database.parse_url(publish.database, publish.database_env, "publish")
        self._file = file = database.sqlite_file(url, folder)
        self.name = str(file or database.shown(url))
        self._errors: tuple[type[Exception], ...] = (SQLAlchemyError, sqlite3.Error)
        if file and url.database in (None, "", ":memory:"):
            raise ConfigError('[publish] needs a file to keep the tables in, as in "sqlite:///results.db".')
        if file:
            # Left to itself, sqlite3 would commit CREATE and ALTER outside our transaction.
            self._engine = sa.create_engine(
                "sqlite://", creator=lambda: sqlite3.connect(file, PATIENCE, isolation_level=None)
            )
        else:
            self._engine = database.postgresql(url, "Publishing to PostgreSQL")
            self._errors += (self._engine.dialect.loaded_dbapi.Error,)

    def rehearse(self) -> None:
        """Proves the right to make a table, and commits nothing."""
        if self._file and not self._file.exists():
            return check_writable(self._file.parent)
        with self._transaction() as connection:
            connection.exec_driver_sql(f"CREATE TABLE {PREFIX}rehearsal (number INTEGER)")
        return None

    def append(self, run: SavedRun, tables: Sequence[str]) -> list[str]:
        """Returns the tables of which the database did not yet hold this run."""
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as connection:
            LEDGER.create(connection, checkfirst=True)
            held = set(
                connection.scalars(sa.select(LEDGER.c.table_name).filter_by(run_id=run.manifest.run_id))
            )
            for table in (added := [table for table in tables if PREFIX + table not in held]):
                _append(connection, PREFIX + table, run.scan(table), run)
            connection.commit()
        return added

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        """One publisher at a time. What the block does not commit is rolled back."""
        try:
            with self._engine.connect().execution_options(no_parameters=True) as connection:
                if self._file:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{PATIENCE}s'")
                    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('regpipe'))")
                yield connection
        except self._errors as error:
            raise DeliveryError(f"{self.name}: {database.problem(error, self._url)}.") from None
        finally:
            self._engine.dispose()


def _append(connection: sa.Connection, table: str, rows: pl.LazyFrame, run: SavedRun) -> None:
    sqlite, manifest = connection.dialect.name == "sqlite", run.manifest
    inspector = sa.inspect(connection)
    found = inspector.get_columns(table) if inspector.has_table(table) else []
    present = {column["name"]: column["type"] for column in found}
    # Where a group column is named run_id, ours has its dot in every table.
    run_column = beside_keys(RUN_ID, [*rows.collect_schema(), *run.keys])
    rows = rows.select(pl.lit(manifest.run_id).alias(run_column), pl.all())
    rows = rows.rename(_stored_names(rows.collect_schema().names(), present, sqlite))
    keys = [run_column, *sorted(run.keys)]
    _make_room(connection, table, present, rows, keys)
    names, count = rows.collect_schema().names(), 0
    target = f"{_quoted(table)} ({', '.join(map(_quoted, names))})"
    with closing(connection.connection.cursor()) as cursor:
        for batch in rows.collect_batches(chunk_size=max(1, BATCH_CELLS // len(names))):
            count += batch.height
            cells = pl.DataFrame([_storable(c.alias(str(number))) for number, c in enumerate(batch)])
            if sqlite:
                marks = ", ".join("?" * len(names))
                cursor.executemany(f"INSERT INTO {target} VALUES ({marks})", cells.rows())
            else:
                with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                    copy.write(cells.write_csv(include_header=False, quote_style="non_numeric"))
    if count != rows.select(pl.len()).collect().item():  # a panic in Polars ends the batches with no error
        raise DeliveryError(f"not all the rows for {table} could be read. Nothing was changed.")
    entry = {
        "number": (connection.scalar(sa.select(sa.func.max(LEDGER.c.number))) or 0) + 1,
        RUN_ID: manifest.run_id,
        "table_name": table,
        "config_name": manifest.config_name,
        "created": manifest.created,
        "key_columns": json.dumps(keys, ensure_ascii=False),
        "row_count": count,
    }
    connection.execute(LEDGER.insert().values(entry))


def _make_room(
    connection: sa.Connection, table: str, present: dict[str, Any], rows: pl.LazyFrame, keys: list[str]
) -> None:
    """Makes the table, or adds the columns that it lacks. Refuses a changed key or type."""
    dialect = connection.dialect
    wanted = {name: _sql_type(dtype) for name, dtype in rows.collect_schema().items()}
    declared = {name: f"{_quoted(name)} {kind.compile(dialect)}" for name, kind in wanted.items()}
    if not present:
        connection.exec_driver_sql(f"CREATE TABLE {_quoted(table)} ({', '.join(declared.values())})")
        return
    advice = f"Nothing was changed. Rename {table} so that a new one is made, or publish to another database."
    last = sa.select(LEDGER.c.key_columns).filter_by(table_name=table).order_by(LEDGER.c.number.desc())
    if (before := connection.scalar(last.limit(1))) and json.loads(before) != keys:
        was, now = ", ".join(json.loads(before)), ", ".join(keys)
        raise DeliveryError(f"the key of {table} is ({was}), and this run's is ({now}). {advice}")
    for number, (name, kind) in enumerate(wanted.items()):
        if (there := present.get(name)) is None:
            connection.exec_driver_sql(f"ALTER TABLE {_quoted(table)} ADD COLUMN {declared[name]}")
        elif not _holds(there, kind, rows.select(pl.nth(number)), dialect.name == "sqlite"):
            raise DeliveryError(
                f'the column "{name}" of {table} has the type {there}, and in this run it is '
                f"{kind.compile(dialect)}. {advice}"
            )


def _holds(there: Any, kind: Any, values: pl.LazyFrame, sqlite: bool) -> bool:
    """Whether a column takes these values unchanged. A file's column may be empty or whole for one night."""
    same_zone = sqlite or getattr(there, "timezone", None) == getattr(kind, "timezone", None)
    if isinstance(there, sa.types.NullType) or (there.python_type is kind.python_type and same_zone):
        return True
    if kind.python_type is int and there.python_type in (float, Decimal):
        return bool(values.select(pl.first().is_between(-(2**53), 2**53).all()).collect().item())
    return bool(values.select(pl.first().is_null().all()).collect().item())


def _sql_type(dtype: pl.DataType) -> sa.types.TypeEngine[Any]:
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return sa.BigInteger()
    if dtype.is_float():
        return sa.Double()
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=dtype.time_zone is not None)
    return sa.Boolean() if dtype == pl.Boolean else sa.Date() if dtype == pl.Date else sa.Text()


def _storable(cells: pl.Series) -> pl.Series:
    """Numbers and truth values as they are, and all else as text that both databases read."""
    if cells.dtype.is_temporal():
        return cells.dt.to_string("iso")
    if cells.dtype.is_float():
        return cells.cast(pl.Float64)
    return as_text(cells) if isinstance(_sql_type(cells.dtype), sa.Text) else cells


def _stored_names(names: list[str], present: Iterable[str], sqlite: bool) -> dict[str, str]:
    """For each name that the table cannot have, one that ends in its checksum, the same every night."""
    # SQLite ignores the case of ASCII letters, even in quotes. The spelling that came first keeps the name.
    first = {name.encode().lower(): name for name in reversed([*present, *names])}
    stored = {}
    for name in names:
        encoded = name.encode()
        unfit = not 0 < len(encoded) <= LONGEST_NAME or name in SYSTEM_COLUMNS
        if first[encoded.lower()] != name if sqlite else unfit:
            stored[name] = f"{encoded[:50].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"
    return stored


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""The same reader for what is small or already in memory: a caller's frame, rows to predict, side tables."""

import sys
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.config.model import Cell
from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load.cells.dtypes import kind_of
from regpipe.load.sheet.headers import ROW, absent, find, kept_apart
from regpipe.load.source import Pieces, Source, counting, quoted
from regpipe.load.sources import files
from regpipe.load.sources.python_values import frame_of_dicts
from regpipe.load.spool import Spool
from regpipe.load.survey import Reader, Request, Survey
from regpipe.load.table import Table, open_table
from regpipe.schema.account import Account, ColumnReading
from regpipe.schema.roles import Roles

ALL = sys.maxsize  # bytes: everything stays in memory, as one batch
NO_SETTINGS = DataConfig(path=("a frame",))


def _giving(frame: pl.DataFrame, first: int = 1) -> Reader:
    def read(source: Source, wanted: Sequence[str]) -> Pieces:
        yield frame, counting(first, frame.height)

    return read


def _in_memory(request: Request, name: str, read: Reader) -> Table:
    return Table(Survey(request, [name], read, Spool(Path(), ALL)), ALL)


def type_frame(
    frame: pl.DataFrame, roles: Roles, like: Sequence[ColumnReading] = ()
) -> tuple[pl.DataFrame, tuple[ColumnReading, ...]]:
    """A caller's frame, typed like a file or like an earlier reading. Key columns are left as they are."""
    where, apart = "The frame", kept_apart(frame.columns)
    keys = {}
    for name, role in roles.by_column.items():
        if role == "key":
            if not (found := find(name, frame.columns, where)):
                raise absent(name, frame.columns, where)
            own = apart.get(found, found)
            keys[name] = ColumnReading(name=name, input_name=own, kind=kind_of(frame.schema[found]))
    others = Roles({name: role for name, role in roles.by_column.items() if name not in keys})
    kinds = {column.name: column.kind for column in like if column.name in others.by_column}
    table = _in_memory(Request(NO_SETTINGS, others, set(), kinds), where, _giving(frame))
    readings = keys | {column.name: column for column in table.columns}
    return next(table.batches()), tuple(readings[name] for name in roles.by_column)


def read_new_rows(
    at: Sequence[dict[str, Cell]],
    paths: Sequence[str],
    data: DataConfig,
    like: Sequence[ColumnReading],
    required: Sequence[str],
    keys: Sequence[str],
    folder: Path,
    scratch: Path,
) -> tuple[list[pl.DataFrame], Account | None]:
    """The rows of [predict], in order and under the config's names. Rows of one frame give the same keys."""
    known = [column.name for column in like]
    roles = Roles({name: "key" if name in keys else "predictor" for name in known})
    settings = data.model_copy(
        update={"where": None, "sheet": None, "separator": None, "bad_values": "error"}
    )

    request = Request(
        settings, roles, set(known) - set(required), {column.name: column.kind for column in like}
    )

    def rows_of(name: str, read: Reader) -> tuple[pl.DataFrame, Account]:
        table = _in_memory(request, name, read)
        return _under_config_names(table), table.account()

    frames, first = [], 1
    rows = [{_known_name(name, known): value for name, value in row.items()} for row in at]
    for _, group in groupby(rows, key=frozenset):
        given = frame_of_dicts(alike := list(group))
        if lacking := [name for name in required if name not in given]:
            raise ConfigError(
                f"predict.at, row {first}, has no {quoted(lacking[0])}, which the formula needs."
            )
        try:
            frames.append(
                rows_of("predict.at", _giving(given, first))[0]
                if given.width
                else pl.DataFrame(height=len(alike))
            )
        except DataError as error:
            raise ConfigError(str(error).partition("\n")[0]) from None
        first += frames[-1].height
    accounts = []
    for name in files.expand(paths, folder):
        frame, account = rows_of(name, partial(files.read, data=settings, folder=folder, scratch=scratch))
        frames.append(frame)
        accounts.append(account)
    if not accounts:
        return frames, None
    return frames, Account(
        inputs=tuple(each for account in accounts for each in account.inputs),
        columns=accounts[0].columns,
        how=tuple(dict.fromkeys(note for account in accounts for note in account.how)),
        rows_read=sum(account.rows_read for account in accounts),
        notices=tuple(notice for account in accounts for notice in account.notices),
    )


def _known_name(name: str, known: Sequence[str]) -> str:
    if found := find(name, known, "The model"):
        return found
    hint = did_you_mean(name, known) or f" It uses: {', '.join(known)}."
    raise ConfigError(f"predict.at names {quoted(name)}, which the model does not use.{hint}")


def read_keyed(
    path: str, keys: Sequence[str], others: Sequence[str], folder: Path, scratch: Path
) -> pl.DataFrame:
    """A small table in which the named columns are read as keys are, under the names given here."""
    data = NO_SETTINGS.model_copy(update={"path": (path,)})
    return _under_config_names(open_table(data, Roles.of(keys=[*keys, *others]), folder, scratch, ALL))


def _under_config_names(table: Table) -> pl.DataFrame:
    return (
        next(table.batches()).drop(ROW).rename({column.input_name: column.name for column in table.columns})
    )

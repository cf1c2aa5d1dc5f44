"""The same reader for what is small or already in memory: a caller's frame, rows to predict, side tables."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import polars as pl

from regpipe.config.data import DataConfig, Shaping
from regpipe.config.model import Cell
from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load import Request, TypedInput, read_in_memory, read_source
from regpipe.load.sheet.headers import ROW, find
from regpipe.load.source import quoted
from regpipe.load.sources import files
from regpipe.load.sources.python_values import frame_of_dicts
from regpipe.load.typed import ALL
from regpipe.prepare.table import NO_SHAPING, PreparedTable, open_table
from regpipe.schema.account import Account, ColumnReading
from regpipe.schema.roles import Roles

NO_SETTINGS = DataConfig.model_construct(path=("a frame",))
AS_THEY_ARE = {"codes": "keep", "keys": "as-typed", "totals": "keep"}  # for rows that are not measurements
SHARED_WITH_PREDICT = {"decimal", "date_format", "encoding", "missing", "times", "zones"}


def read_frame(
    frame: pl.DataFrame,
    data: DataConfig,
    roles: Roles,
    shaping: Shaping = NO_SHAPING,
    like: Sequence[ColumnReading] = (),
) -> tuple[pl.DataFrame, Account]:
    """A caller's frame, typed like a file or like an earlier reading. Its keys are left as they are."""

    def read(request: Request) -> TypedInput:
        keys = [name for name, role in request.roles.items() if role == "key"]
        others = {name: role for name, role in request.roles.items() if name not in keys}
        kinds = {column.name: column.kind for column in like}
        request = replace(request, roles=others, carried=[*keys, *request.carried], like=kinds)
        return read_in_memory(frame, "the frame", data, request)

    with (
        tempfile.TemporaryDirectory(prefix="regpipe-")
        if data.join or shaping.exclude
        else nullcontext("") as scratch
    ):
        table = PreparedTable(
            data, shaping, roles, read, partial(read_source, folder=Path.cwd(), scratch=Path(scratch)), ALL
        )
    (typed,) = table.batches()
    return typed, table.account()


def type_frame(
    frame: pl.DataFrame, roles: Roles, like: Sequence[ColumnReading] = ()
) -> tuple[pl.DataFrame, tuple[ColumnReading, ...]]:
    typed, account = read_frame(frame, NO_SETTINGS.model_copy(update=AS_THEY_ARE), roles, like=like)
    return typed, account.columns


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
    settings = NO_SETTINGS.model_copy(update=data.model_dump(include=SHARED_WITH_PREDICT) | AS_THEY_ARE)
    kinds = {column.name: column.kind for column in like}

    def rows_of(read: Callable[[Request], TypedInput]) -> tuple[pl.DataFrame, Account]:
        def read_some(request: Request) -> TypedInput:
            return read(replace(request, optional=set(known) - set(required), like=kinds))

        table = PreparedTable(
            settings, NO_SHAPING, roles, read_some, partial(read_source, folder=folder, scratch=scratch), ALL
        )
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
                rows_of(partial(read_in_memory, given, "predict.at", settings, first=first))[0]
                if given.width
                else pl.DataFrame(height=len(alike))
            )
        except DataError as error:
            raise ConfigError(str(error).partition("\n")[0]) from None
        first += frames[-1].height
    accounts = []
    for name in files.expand(paths, folder):
        frame, account = rows_of(
            partial(
                read_source, settings.model_copy(update={"path": (name,)}), folder=folder, scratch=scratch
            )
        )
        frames.append(frame)
        accounts.append(account)
    if not accounts:
        return frames, None
    return frames, Account(
        inputs=tuple(each for account in accounts for each in account.inputs),
        columns=accounts[0].columns,
        how=tuple(dict.fromkeys(note for account in accounts for note in account.how)),
        rows_read=sum(account.rows_read for account in accounts),
        attention=tuple(notice for account in accounts for notice in account.attention),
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
    data = NO_SETTINGS.model_copy(update={"path": (path,)} | AS_THEY_ARE)
    return _under_config_names(open_table(data, Roles.of(keys=[*keys, *others]), folder, scratch, ALL))


def _under_config_names(table: PreparedTable) -> pl.DataFrame:
    (rows,) = table.batches()
    return rows.drop(ROW).rename({column.input_name: column.name for column in table.columns})

"""The second pass: the surveyed pieces as typed batches, and the account of how they were read."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import DataError
from regpipe.load.cells.column import Column
from regpipe.load.cells.dtypes import conformed
from regpipe.load.cells.spellings import as_text, cleaned, without_missing
from regpipe.load.condition import Condition
from regpipe.load.sheet.headers import BAD, FILE, ROW
from regpipe.load.source import UnsettledError, counting, size_in_memory
from regpipe.load.sources import database, files
from regpipe.load.spool import Piece, Spool
from regpipe.load.survey import Reader, Request, Survey
from regpipe.schema.account import Account, ColumnReading, Input
from regpipe.schema.roles import Roles

MOST_NOTICES = 20


def open_table(data: DataConfig, roles: Roles, folder: Path, scratch: Path, batch_bytes: int) -> "Table":
    """Read the whole input. What does not fit in `batch_bytes` waits in `scratch`."""
    read: Reader = partial(files.read, data=data, folder=folder, scratch=scratch)
    if not data.path:
        read = partial(database.read, data=data, folder=folder)
    names = files.expand(data.path, folder) if data.path else ["the database"]
    return Table(Survey(Request(data, roles), names, read, Spool(scratch, batch_bytes)), batch_bytes)


@dataclass(frozen=True)
class _Fault:
    column: Column
    cells: pl.Series
    bad: pl.Series


class Table:
    def __init__(self, survey: Survey, batch_bytes: int) -> None:
        self._survey, self._batch_bytes = survey, batch_bytes
        self._removed = self._unknown = 0
        self._empty_in: dict[str, None] = {}
        self.estimated_rows = survey.rows
        self.columns = tuple(
            ColumnReading(name=name, input_name=own, kind=column.kind, how=column.how)
            for name in survey.request.roles.by_column
            if (own := survey.names.get(name)) and (column := survey.columns[own])
        )

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows that pass `where`, typed and in input order. They can be had once."""
        held: list[pl.DataFrame] = []
        size = done = 0
        for piece in self._survey.spool.drain():
            if asides := self._survey.asides.get(piece.source):
                piece = asides.without(piece)
            typed = self._typed(piece, done + 1)
            done += piece.frame.height
            per_row = 1 + size_in_memory(typed) // max(1, typed.height)
            for part in typed.iter_slices(max(1, min(typed.height, self._batch_bytes // per_row))):
                if held and size + per_row * part.height > self._batch_bytes:
                    yield pl.concat(held)
                    held, size = [], 0
                held.append(part)
                size += per_row * part.height
        if not held:
            empty = f" In {self._unknown:,} of them, a cell that it needs is empty." if self._unknown else ""
            raise DataError(
                f"{self._where} keeps none of the {done:,} rows of {self._survey.described}.{empty}"
            )
        yield pl.concat(held)

    @property
    def _where(self) -> str:
        return f"data.where ({self._survey.request.data.where})"

    def _typed(self, piece: Piece, first_row: int) -> pl.DataFrame:
        survey = self._survey
        faults: list[_Fault] = []
        keep = self._passes(survey.condition, piece, faults) if survey.condition else None
        typed = pl.DataFrame(
            {
                name: _converted(piece, name, survey.columns[name], faults)
                if name in survey.columns
                else conformed(piece.cells(name), dtype)
                for name, dtype in survey.schema.items()
            }
            | {ROW: counting(first_row, piece.frame.height)}
        )
        if len(survey.sources) > 1:
            typed = typed.with_columns(pl.lit(piece.source.name).alias(FILE))
        if survey.request.data.bad_values == "exclude":
            reasons = (
                pl.when(fault.bad).then(f'{fault.column.complaint}: "' + fault.cells.str.strip_chars() + '"')
                for fault in faults
            )
            typed = typed.with_columns(pl.coalesce(*reasons, pl.lit(None, pl.String)).alias(BAD))
        else:
            _refuse_first(faults, piece, keep)
        return typed if keep is None else typed.filter(keep)

    def _passes(self, condition: Condition, piece: Piece, faults: list[_Fault]) -> pl.Series:
        views: list[tuple[str, pl.Series]] = []

        def view(name: str, as_typed: bool) -> pl.Series:
            own = self._survey.names[name]
            column, in_model = self._survey.filters[own], self._survey.columns.get(own)
            if in_model and in_model.kind == "text" and (as_typed or column.family == "text"):
                values = _converted(piece, own, in_model, faults)
            elif as_typed:
                text = cleaned(as_text(piece.cells(own)))
                values = without_missing(text, column.data, any_case=False, but=condition.literals)
            else:
                values = _converted(piece, own, column, faults)
            views.append((name, values))
            return values

        passed = condition.evaluate(view, piece.frame.height)
        for fault in faults:  # a row that a typo leaves undecided stays, to be reported
            passed = passed.set(passed.is_null() & fault.bad, True)
        self._removed += int((~passed).sum())
        if passed.has_nulls():
            self._unknown += passed.null_count()
            self._empty_in |= {
                name: None for name, cells in views if cells.filter(passed.is_null()).has_nulls()
            }
        return passed.fill_null(False)

    def account(self) -> Account:
        """Complete once all the batches have been taken."""
        sources = self._survey.sources
        notices = [notice for source in sources for notice in source.notices]
        first_with: dict[str, str] = {}
        for source in sources:
            if not source.rows:
                notices.append(f"{source.name} has no rows of data.")
            elif (first := first_with.setdefault(source.sha256, source.name)) != source.name:
                notices.append(f"{source.name} is a copy of {first}, so its rows count twice.")
        if (more := len(notices) - MOST_NOTICES) > 1:
            notices[MOST_NOTICES:] = [f"There are {more:,} more notices about the files."]
        for column in self._survey.columns.values():
            notices += column.census.notices(column.family)
        if self._unknown:
            removed = f"{self._where} removed {self._unknown:,} {'row' if self._unknown == 1 else 'rows'}"
            if name := next(iter(self._empty_in), None):
                notices.append(
                    f'{removed} only because a cell was empty. To keep such rows, add "OR {name} IS NULL".'
                )
            else:
                notices.append(f"{removed} for which it is undefined, as the log of a negative number is.")
        return Account(
            inputs=tuple(Input(name=each.name, sha256=each.sha256, rows=each.rows) for each in sources),
            columns=self.columns,
            how=tuple(dict.fromkeys(note for source in sources for note in source.how)),
            rows_read=self._survey.rows,
            removed_by_where=self._removed,
            removed_by_empty_cell=self._unknown,
            notices=tuple(notices),
        )


def _converted(piece: Piece, name: str, column: Column, faults: list[_Fault]) -> pl.Series:
    values, bad = column.convert(piece.source, piece.cells(name), piece.plain.get(name))
    if bad is not None:
        faults.append(_Fault(column, as_text(piece.cells(name)), bad))
    return values


def _refuse_first(faults: list[_Fault], piece: Piece, keep: pl.Series | None) -> None:
    """A bad cell in a row that `where` removes does no harm."""
    rows = [(fault.bad if keep is None else fault.bad & keep).arg_true() for fault in faults]
    if found := [(each[0], place) for place, each in enumerate(rows) if len(each)]:
        row, place = min(found)
        fault = faults[place]
        raise UnsettledError(
            f"{piece.source.place(piece.lines[row])}: {fault.column.refusal(fault.cells[row].strip())}"
        )

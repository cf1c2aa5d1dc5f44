"""All the inputs as one table: survey every piece, decide the columns, then give typed batches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import get_args

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError
from regpipe.load import database, files
from regpipe.load.asides import Asides
from regpipe.load.column import Column, common_dtype, conformed
from regpipe.load.condition import SYNTAX, Condition
from regpipe.load.evidence import decimal_marks
from regpipe.load.headers import BAD, FILE, LINE, ROW, UNNAMED, absent, find, fold, kept_apart
from regpipe.load.source import Pieces, Source, counting, quoted, size_in_memory
from regpipe.load.spellings import as_text, cleaned
from regpipe.load.spool import Piece, Spool
from regpipe.records import Account, ColumnReading, Input, Kind
from regpipe.roles import Role, Roles

Reader = Callable[[Source, Sequence[str]], Pieces]  # given the names that the header must hold
SAMPLE_ROWS = 200


def open_table(data: DataConfig, roles: Roles, folder: Path, scratch: Path, batch_bytes: int) -> "Table":
    read: Reader = partial(files.read, data=data, folder=folder, scratch=scratch)
    if not data.path:
        read = partial(database.read, data=data, folder=folder)
    names = files.expand(data.path, folder) if data.path else ["the database"]
    return Table(names, read, data, roles, Spool(scratch, batch_bytes), batch_bytes)


class Table:
    def __init__(
        self,
        names: Sequence[str],
        read: Reader,
        data: DataConfig,
        roles: Roles,
        spool: Spool,
        batch_bytes: int,
        *,
        optional: Collection[str] = (),
        like: Mapping[str, Kind] | None = None,
    ) -> None:
        """`optional` columns may be absent; those in `like` must be of that kind."""
        self._data, self._roles, self._spool, self._batch_bytes = data, roles.by_column, spool, batch_bytes
        self._optional, self._like = optional, like or {}
        self._sources = [Source(name) for name in names]
        self._condition = Condition(data.where) if data.where else None
        self._filter_names = self._condition.names if self._condition else []
        self._names: dict[str, str] = {}  # the config's -> the table's
        self._columns: dict[str, Column] = {}  # those in roles, by the table's name
        self._filters: dict[str, Column] = {}  # those in `where`, by the table's name
        self._dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
        self._filled: set[str] = set()
        self._samples: dict[Source, pl.DataFrame] = {}
        self._asides = Asides()
        self._removed = self._unknown = 0
        self._empty_in: dict[str, None] = {}
        for source in self._sources:
            self._survey(source, read)
        self._decide()
        self.estimated_rows = sum(source.rows for source in self._sources)
        self.columns = tuple(
            ColumnReading(name=name, input_name=own, kind=column.kind, how=", ".join(column.notes) or None)
            for name in self._roles
            if (own := self._names.get(name)) and (column := self._columns[own])
        )

    def _survey(self, source: Source, read: Reader) -> None:
        wanted = [name for name in self._roles if name not in self._optional]
        seen: dict[str, None] = {}
        for frame, lines in read(source, wanted or list(self._roles)):
            seen |= dict.fromkeys(frame.columns)
            if source.unit != "line" or source.laid_out:  # any line of JSON may bring a new column
                self._require(source, list(seen), wanted)
            piece = Piece(source, self._renamed(source, frame).with_columns(lines.alias(LINE)))
            for cells in piece.frame.drop(LINE):
                self._dtypes[cells.name].add(cells.dtype)
                if cells.null_count() < len(cells):
                    self._filled.add(cells.name)
            for name, column in self._observers():
                if (plain := column.observe(source, piece.cells(name), lines)) is not None:
                    piece.plain[name] = plain
            if frame.height and source not in self._samples:
                sample = piece.frame.head(SAMPLE_ROWS).select(pl.col(pl.String))
                self._samples[source] = pl.DataFrame(sample.to_dict(as_series=False), sample.schema)
            self._asides.observe(piece)
            source.rows += frame.height
            if frame.height:
                self._spool.add(piece)
        if seen:
            self._require(source, list(seen), wanted)

    def _require(self, source: Source, held: list[str], wanted: Sequence[str]) -> None:
        for name in (*wanted, *self._filter_names):
            if not find(name, held, source.name):
                error = absent(name, held, source.name)
                raise error if name in wanted else ConfigError(f"In data.where: {error} {SYNTAX}")

    def _renamed(self, source: Source, frame: pl.DataFrame) -> pl.DataFrame:
        """The piece under the table's names, which are those of the first input that had each column."""
        apart = kept_apart(frame.columns)
        source.how += [
            note for old, new in apart.items() if (note := f"{old} kept as {new}") not in source.how
        ]
        own = {name: apart.get(name, name) for name in frame.columns}
        known = {fold(name): name for name in self._dtypes if name not in own.values()}
        folds = Counter(map(fold, own.values()))
        for name, new in own.items():
            if new not in self._dtypes and folds[fold(new)] == 1:
                own[name] = known.get(fold(new), new)
        by_precedence = sorted(self._roles, key=lambda name: get_args(Role).index(self._roles[name]))
        for name in (*by_precedence, *self._filter_names):
            if name not in self._names and (found := find(name, frame.columns, source.name)):
                self._names[name] = own[found]
                if name in self._roles:
                    column = Column(name, self._roles[name], self._data, self._like.get(name))
                    self._columns.setdefault(own[found], column)
        for name in self._filter_names:
            if (found := self._names.get(name)) and found not in self._filters:
                self._filters[found] = Column(name, "condition", self._data)
        return frame.rename(own)

    def _observers(self) -> list[tuple[str, Column]]:
        return [*self._columns.items(), *self._filters.items()]

    def _decide(self) -> None:
        if not any(source.rows for source in self._sources):
            raise DataError(f"There are no rows of data in {self._described}.")
        labels = [name for name, column in self._columns.items() if column.is_label]
        neighbours = cache(
            lambda source: decimal_marks(self._samples[source].drop(labels, strict=False), self._data)
        )
        for _, column in self._observers():
            column.decide(neighbours)
        if self._condition:
            self._condition.bind(
                {name: self._filters[self._names[name]] for name in self._filter_names}, self._is_label
            )
        self._asides.decide(self._columns, self._filters, self._spool)
        for source in self._sources:
            source.rows -= len(self._asides.lines[source])
        self._schema = {
            name: self._columns[name].dtype if name in self._columns else common_dtype(dtypes)
            for name, dtypes in self._dtypes.items()
            if name in self._filled or name in self._columns or not name.startswith(UNNAMED)
        }

    def _is_label(self, name: str) -> bool:
        own = self._names[name]
        column = self._columns.get(own)
        return pl.String in self._dtypes[own] and (column is None or column.is_label or column.kind == "text")

    @property
    def _described(self) -> str:
        more = len(self._sources) - 1
        return self._sources[0].name + (f" and {more:,} more files" if more else "")

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows that pass `where`, typed and in input order. They can be had once."""
        held: list[pl.DataFrame] = []
        size = done = 0
        for piece in self._spool.drain():
            if asides := self._asides.lines[piece.source]:
                piece = piece.filter(~piece.lines.is_in(list(asides)))
            typed = self._typed(piece, done + 1)
            done += piece.frame.height
            per_row = size_in_memory(typed) / max(1, typed.height)
            for part in typed.iter_slices(max(1, int(self._batch_bytes / max(1, per_row)))):
                if held and size + per_row * part.height > self._batch_bytes:
                    yield pl.concat(held)
                    held, size = [], 0
                held.append(part)
                size += int(per_row * part.height)
        if not held:
            raise DataError(self._why_no_rows(done))
        yield pl.concat(held)

    def _typed(self, piece: Piece, first_row: int) -> pl.DataFrame:
        height = piece.frame.height
        faults: list[tuple[Column, pl.Series, pl.Series]] = []

        def convert(name: str, column: Column) -> pl.Series:
            values, bad = column.convert(piece.source, piece.cells(name), piece.plain.get(name))
            if bad is not None:
                faults.append((column, as_text(piece.cells(name)), bad))
            return values

        keep = self._passes(piece, convert, faults) if self._condition else None
        typed = pl.DataFrame(
            {
                name: convert(name, self._columns[name])
                if name in self._columns
                else conformed(piece.cells(name), dtype)
                for name, dtype in self._schema.items()
            }
            | {ROW: counting(first_row, height)}
        )
        if len(self._sources) > 1:
            typed = typed.with_columns(pl.lit(piece.source.name).alias(FILE))
        if self._data.bad_values == "exclude":
            reasons = (
                pl.when(bad).then(pl.format('{}: "{}"', pl.lit(column.complaint), cells.str.strip_chars()))
                for column, cells, bad in faults
            )
            typed = typed.with_columns(pl.coalesce(*reasons, pl.lit(None, pl.String)).alias(BAD))
        else:
            self._refuse(piece, [(c, cells, bad if keep is None else bad & keep) for c, cells, bad in faults])
        return typed if keep is None else typed.filter(keep)

    def _passes(
        self,
        piece: Piece,
        convert: Callable[[str, Column], pl.Series],
        faults: list[tuple[Column, pl.Series, pl.Series]],
    ) -> pl.Series:
        views: list[tuple[str, pl.Series]] = []

        def view(name: str, as_typed: bool) -> pl.Series:
            own = self._names[name]
            column, in_model = self._filters[own], self._columns.get(own)
            if in_model and in_model.kind == "text" and (as_typed or column.family == "text"):
                values = convert(own, in_model)
            else:
                values = cleaned(as_text(piece.cells(own))) if as_typed else convert(own, column)
            views.append((name, values))
            return values

        assert self._condition
        passed = self._condition.evaluate(view, piece.frame.height)
        for _, _, bad in faults:  # a row that a typo leaves undecided stays, to be reported
            passed = passed.set(passed.is_null() & bad, True)
        self._removed += int((~passed).sum())
        self._unknown += passed.null_count()
        self._empty_in |= {
            name: None for name, values in views if (values.is_null() & passed.is_null()).any()
        }
        return passed.fill_null(False)

    def _refuse(self, piece: Piece, faults: list[tuple[Column, pl.Series, pl.Series]]) -> None:
        found = [(bad.arg_true()[0], place) for place, (_, _, bad) in enumerate(faults) if bad.any()]
        if not found:
            return
        row, place = min(found)
        column, cells, _ = faults[place]
        cell = cells[row].strip()
        advice = [f"add it to data.missing if it means no value, as in missing = [{quoted(cell)}]"]
        if fold(cell) == fold(column.name):
            advice = ["remove this repeat of the header"]
        elif column.family == "date":
            advice.append('give data.date_format, as in date_format = "%d/%m/%Y"')
        if column.role == "predictor" and not self._like:
            advice.append(f"write factor({column.name}) if the column holds categories")
        if not self._like:
            advice.append('set data.bad_values = "exclude" to leave out such rows')
        raise DataError(
            f"{piece.source.place(piece.lines[row])}: {column.complaint}: {quoted(cell)}.\n"
            f"Correct the cell, or {', or '.join(advice)}."
        )

    def _why_no_rows(self, rows: int) -> str:
        if not self._condition or not rows:
            return f"There are no rows of data in {self._described}."
        empty = f" In {self._unknown:,} of them, a cell that it needs is empty." if self._unknown else ""
        return f"data.where ({self._condition.text}) keeps none of the {rows:,} rows of {self._described}.{empty}"

    def account(self) -> Account:
        """Complete once all the batches have been taken."""
        sources = self._sources
        notices = [notice for source in sources for notice in source.notices]
        notices += [f"{source.name} has no rows of data." for source in sources if not source.rows]
        first_with: dict[str, str] = {}
        for source in sources:
            if source.rows and first_with.setdefault(source.sha256, source.name) != source.name:
                notices.append(
                    f"{source.name} is a copy of {first_with[source.sha256]}, so its rows count twice."
                )
        if len(notices) > 20:
            notices[19:] = [f"There are {len(notices) - 19:,} more notices like these about the files."]
        notices += [notice for column in self._columns.values() for notice in column.notices()]
        if self._condition and self._unknown:
            name = next(iter(self._empty_in), "a column")
            notices.append(
                f"data.where ({self._condition.text}) removed {self._unknown:,} "
                f"{'row' if self._unknown == 1 else 'rows'} only because a cell was empty. "
                f'To keep such rows, add "OR {name} IS NULL".'
            )
        return Account(
            inputs=tuple(Input(name=each.name, sha256=each.sha256, rows=each.rows) for each in sources),
            columns=self.columns,
            how=tuple(dict.fromkeys(note for source in sources for note in source.how)),
            rows_read=sum(source.rows for source in sources),
            removed_by_where=self._removed,
            removed_by_empty_cell=self._unknown,
            notices=tuple(notices),
        )

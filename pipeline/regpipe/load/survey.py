"""The first pass: read every input once, match its columns by name, and decide what they hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import get_args

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError
from regpipe.load.cells.ambiguity import decimal_marks
from regpipe.load.cells.column import Column
from regpipe.load.cells.dtypes import common_dtype, lossless_dtypes
from regpipe.load.cells.quick_cast import bare_dtype
from regpipe.load.condition import Condition
from regpipe.load.sheet.extra_rows import Asides
from regpipe.load.sheet.headers import LINE, UNNAMED, absent, find, fold, kept_apart
from regpipe.load.source import Pieces, Source
from regpipe.load.spool import Piece, Spool
from regpipe.prepare.sql import SYNTAX
from regpipe.schema.account import Kind
from regpipe.schema.roles import Role, Roles

Reader = Callable[[Source, Sequence[str]], Pieces]  # given the names that the header must hold


@dataclass(frozen=True)
class Request:
    data: DataConfig
    roles: Roles
    optional: Collection[str] = ()  # columns that may be absent
    like: Mapping[str, Kind] = field(default_factory=dict)  # columns whose kind is settled already


class Survey:
    """A column goes by its name in the first input that had it."""

    def __init__(self, request: Request, names: Sequence[str], read: Reader, spool: Spool) -> None:
        self.request, self.spool = request, spool
        self.sources = [Source(name) for name in names]
        self.condition = Condition(request.data.where) if request.data.where else None
        self.names: dict[str, str] = {}  # the config's -> the input's
        self.columns: dict[str, Column] = {}  # those of the model
        self.filters: dict[str, Column] = {}  # those in `where`
        self.asides: dict[Source, Asides] = {}
        self._filter_names = self.condition.names if self.condition else []
        self._dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
        with ThreadPoolExecutor(1 + pl.thread_pool_size()) as pool:
            for source in self.sources:
                self._read(source, read, pool)
        self._decide()
        self._set_aside()
        self.schema = {
            name: self.columns[name].dtype if name in self.columns else self._spare_dtype(dtypes)
            for name, dtypes in self._dtypes.items()
            if dtypes - {pl.Null()} or name in self.columns or not name.startswith(UNNAMED)
        }

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources)

    @property
    def described(self) -> str:
        more = len(self.sources) - 1
        return self.sources[0].name + (f" and {more:,} more" if more else "")

    def _read(self, source: Source, read: Reader, pool: ThreadPoolExecutor) -> None:
        named = list(self.request.roles.by_column)
        wanted = [name for name in named if name not in self.request.optional]
        held: dict[str, None] = {}
        observing: Future[dict[int, pl.DataType]] | None = (
            None  # one piece is looked at while the next is read
        )
        with closing(read(source, wanted or named)) as pieces:
            for frame, lines in pieces:
                if observing:
                    source.bare = observing.result()
                if not held.keys() >= set(frame.columns):
                    held |= dict.fromkeys(frame.columns)
                    if not source.ragged:
                        self._require(source, list(held), wanted)
                is_first = not source.rows
                piece = Piece(source, self._renamed(source, frame).hstack([lines.alias(LINE)]))
                observing = pool.submit(self._observe, piece, pool)
                if is_first:  # what it shows speeds up the reading of the second
                    source.bare = observing.result()
        if observing:
            observing.result()
        if held:
            self._require(source, list(held), wanted)

    def _require(self, source: Source, held: list[str], wanted: Sequence[str]) -> None:
        for name in (*wanted, *self._filter_names):
            if not find(name, held, source.name):
                error = absent(name, held, source.name)
                raise error if name in wanted else ConfigError(f"In data.where: {error} {SYNTAX}")

    def _renamed(self, source: Source, frame: pl.DataFrame) -> pl.DataFrame:
        own = {name: name for name in frame.columns} | (apart := kept_apart(frame.columns))
        source.how += [f"{old} kept as {new}" for old, new in apart.items() if new not in self._dtypes]
        earlier = {fold(name): name for name in self._dtypes.keys() - own.values()}
        folds = Counter(map(fold, own.values())) if earlier else None
        for name, new in own.items():
            if folds and new not in self._dtypes and folds[fold(new)] == 1:
                own[name] = earlier.get(fold(new), new)
        data, roles = self.request.data, self.request.roles.by_column
        for name in (*sorted(roles, key=lambda name: get_args(Role).index(roles[name])), *self._filter_names):
            if name not in self.names and (found := find(name, frame.columns, source.name)):
                self.names[name] = own[found]
                if name in roles and own[found] not in self.columns:
                    self.columns[own[found]] = Column(name, roles[name], data, self.request.like.get(name))
        for name in self._filter_names:
            if name in self.names and self.names[name] not in self.filters:
                self.filters[self.names[name]] = Column(name, "condition", data)
        return frame.rename(own)

    def _observe(self, piece: Piece, pool: ThreadPoolExecutor) -> dict[int, pl.DataType]:
        """Gives the places of the columns whose text is no longer needed, with their type."""
        source, names = piece.source, piece.frame.columns[:-1]
        for name in names:
            self._dtypes.setdefault(name, set())  # in the input's order
        if piece.frame.is_empty():
            return source.bare

        def show(name: str) -> None:
            for column in filter(None, (self.columns.get(name), self.filters.get(name))):
                if plain := column.census.observe(source, piece.cells(name), piece.lines):
                    piece.plain[name] = plain

        list(pool.map(show, [name for name in names if name in self.columns or name in self.filters]))
        self._note_dtypes(piece)
        if source.laid_out:
            if source not in self.asides:
                self.asides[source] = Asides(piece)
            self.asides[source].observe(piece, source.rows)
        self.spool.add(piece)
        source.rows += piece.frame.height
        return {
            place: dtype
            for place, name in enumerate(names)
            if name in self.columns
            and self.columns[name].role in ("number", "predictor")
            and name not in self.filters
            and (dtype := bare_dtype(piece.cells(name), piece.plain.get(name)))
        }

    def _note_dtypes(self, piece: Piece) -> None:
        dtypes = {name: dtype for name, dtype in piece.frame.schema.items() if name != LINE}
        if piece.source.laid_out:  # where an empty column has no type, and text may be numbers
            dtypes = {name: dtype for name, dtype in dtypes.items() if piece.cells(name).count()}
            spare = [
                name
                for name, dtype in dtypes.items()
                if dtype == pl.String and name not in self.columns and pl.String not in self._dtypes[name]
            ]
            dtypes |= lossless_dtypes(piece.frame[spare]) if spare else {}
        for name, dtype in dtypes.items():
            self._dtypes[name].add(dtype)

    def _decide(self) -> None:
        if not self.rows:
            raise DataError(f"There are no rows of data in {self.described}.")
        labels = [name for name, column in self.columns.items() if column.is_label]
        for name, column in (*self.columns.items(), *self.filters.items()):

            def neighbours(source: Source, name: str = name) -> set[str]:
                sample = self.asides[source].head.frame if source in self.asides else pl.DataFrame()
                return decimal_marks(sample.drop(name, *labels, strict=False), self.request.data)

            column.decide(neighbours)
        if self.condition:
            filters = {name: self.filters[self.names[name]] for name in self._filter_names}
            self.condition.bind(filters, self._holds_labels)

    def _spare_dtype(self, dtypes: set[pl.DataType]) -> pl.DataType:
        """Where the decimal mark is a comma, 1.234 in a column that nobody looks at stays as it was typed."""
        has_commas = any("," in column.spellings.values() for column in self.columns.values())
        in_text = any(source.separator for source in self.sources)
        return pl.String() if has_commas and in_text and pl.Float64 in dtypes else common_dtype(dtypes)

    def _holds_labels(self, name: str) -> bool:
        own = self.names[name]
        column = self.columns.get(own)
        return pl.String in self._dtypes[own] if column is None else column.kind == "text"

    def _set_aside(self) -> None:
        for asides in self.asides.values():
            asides.find_notes(self.columns)
        if self.request.data.totals == "find":
            measures = {name: c for name, c in self.columns.items() if c.kind == "number" and not c.is_label}
            known = self.condition.literals if self.condition else []
            suspects = {
                source: asides
                for source, asides in self.asides.items()
                if asides.tail.frame.height and asides.totals.has_suspects(asides.tail, measures, known)
            }
            for piece in self.spool.of(suspects):
                suspects[piece.source].totals.add_up(piece, measures)
            for asides in suspects.values():
                asides.find_totals(self.columns)
        for source, asides in self.asides.items():
            source.rows -= len(set(asides.lines))
        if not self.rows:
            raise DataError(f"There are no rows of data in {self.described}.")

"""The first pass: read every input once, match its columns by name, and decide what they hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from fnmatch import fnmatchcase
from typing import get_args

import polars as pl

from regpipe.config.data import SourceConfig
from regpipe.errors import DataError
from regpipe.load.cells.ambiguity import decimal_marks
from regpipe.load.cells.column import InputColumn
from regpipe.load.cells.dtypes import common_dtype, lossless_dtypes
from regpipe.load.cells.quick_cast import bare_dtype
from regpipe.load.guards.agreement import check_filled, check_labels, check_unit_column, check_units
from regpipe.load.request import Request
from regpipe.load.sheet.extra_rows import ExtraRows
from regpipe.load.sheet.headers import LINE, UNNAMED, find, fold, is_pattern, kept_apart
from regpipe.load.source import IndivisibleError, Pieces, Source
from regpipe.load.spool import Piece, Spool
from regpipe.schema.roles import Role

Reader = Callable[[Source, Sequence[str]], Pieces]  # given the names that the header should hold


class Survey:
    """Of one share of the inputs, or of several merged. It is of use once it is settled.

    A column goes by its name in the first input that had it: its own name.
    """

    def __init__(
        self, config: SourceConfig, request: Request, sources: list[Source], read: Reader, spool: Spool
    ):
        self.config, self.request, self.sources = config, request, sources
        self.spools = [spool]  # one for each share
        self.names: dict[str, str] = {}  # the config's -> own
        self.columns: dict[str, InputColumn] = {}  # those of the model, by their own names
        self.views: dict[str, InputColumn] = {}  # those of SQL and joins, by the config's names
        self.matched: dict[str, str] = {}  # own names -> the pattern that each matches
        self.extra_rows: dict[Source, ExtraRows] = {}
        self.held: dict[Source, dict[str, str]] = {}  # each input's headers -> own names
        self._dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
        with ThreadPoolExecutor(1 + pl.thread_pool_size()) as pool:
            for source in sources:
                self._read(source, read, pool)

    def merge(self, later: "Survey") -> None:
        """Takes in the next share, unless one reading would have named a column or cut a file otherwise."""
        goes_on = later.sources[0] == self.sources[-1]  # with the next stretch of that file
        if goes_on and later.sources[0].skipped != self.sources[-1].rows:
            raise IndivisibleError
        if later.names != self.names or any(self._own(list(held)) != held for held in later.held.values()):
            raise IndivisibleError
        for ours, theirs in ((self.columns, later.columns), (self.views, later.views)):
            for name, column in theirs.items():
                if ours.setdefault(name, column) is not column:
                    ours[name].contents.merge(column.contents)
        for name, dtypes in later._dtypes.items():
            self._dtypes[name] |= dtypes
        self.matched |= later.matched
        self.extra_rows |= later.extra_rows
        self.held |= later.held
        self.spools += later.spools
        self.sources[-1].rows += later.sources[0].rows * goes_on
        self.sources += later.sources[goes_on:]

    def settle(self) -> None:
        for source in self.sources:  # what one input has, all must have
            self._require(source, [name for name in self.names if name not in self.matched])
        self._decide()
        self._set_aside()
        self._check()
        self.schema = {
            name: self.columns[name].dtype if name in self.columns else self._spare_dtype(dtypes)
            for name, dtypes in self._dtypes.items()
            if dtypes - {pl.Null()} or name in self.columns or not name.startswith(UNNAMED)
        }

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources)

    def rows_above(self, share: int) -> int:
        """Without the extra rows, whose inputs are never in two shares."""
        spooled = (each for spool in self.spools[:share] for each in spool.rows.items())
        return sum(source.rows if source in self.extra_rows else rows for source, rows in spooled)

    @property
    def described(self) -> str:
        more = len(self.sources) - 1
        return self.sources[0].name + (f" and {more:,} more" if more else "")

    def _read(self, source: Source, read: Reader, pool: ThreadPoolExecutor) -> None:
        request, held = self.request, self.held.setdefault(source, {})
        required = [name for name in request.names if name not in request.optional]
        wanted = list(dict.fromkeys([*map(request.header_of, request.names), *request.patterns]))
        observing: Future[dict[int, pl.DataType]] | None = None  # one piece, while the next is read
        above = pl.DataFrame()
        with closing(read(source, wanted)) as pieces:
            for frame, lines in pieces:
                if observing:
                    source.bare = observing.result()
                if not held.keys() >= set(frame.columns):
                    held |= self._own_names(source, frame.columns)
                    if not source.ragged:
                        self._require(source, required)
                is_first = not source.rows
                rows = frame.rename({name: held[name] for name in frame.columns})
                if self.config.keys == "fill-down" and rows.height:
                    rows = self._filled_down(rows, above)
                    above = rows.tail(1)
                observing = pool.submit(self._observe, Piece(source, rows.hstack([lines.alias(LINE)])), pool)
                if is_first:  # what it shows speeds up the reading of the second
                    source.bare = observing.result()
        if observing:
            observing.result()
        self._require(source, required)

    def _require(self, source: Source, names: Sequence[str]) -> None:
        held = list(self.held[source])
        for name in names if held else ():
            if not find(self.request.header_of(name), held, source.name):
                raise self.request.absent(name, held, source.name)

    def _filled_down(self, rows: pl.DataFrame, above: pl.DataFrame) -> pl.DataFrame:
        keys = [rows[name].forward_fill() for name in rows.columns if name in self._with_role("key")]
        return rows.with_columns(
            each.fill_null(above[each.name]) if each.name in above else each for each in keys
        )

    def _with_role(self, *roles: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.role in roles]

    def _own(self, headers: list[str]) -> dict[str, str]:
        own = {name: name for name in headers} | kept_apart(headers)
        earlier = {fold(name): name for name in self._dtypes.keys() - own.values()}
        folds = Counter(map(fold, own.values())) if earlier else None
        for name, new in own.items():
            if folds and new not in self._dtypes and folds[fold(new)] == 1:
                own[name] = earlier.get(fold(new), new)
        return own

    def _own_names(self, source: Source, headers: list[str]) -> dict[str, str]:
        own = self._own(headers)
        source.how += [f"{old} kept as {new}" for old, new in kept_apart(headers).items()]
        request, roles = self.request, self.request.roles
        for name in (*sorted(roles, key=lambda name: get_args(Role).index(roles[name])), *request.names):
            if name not in self.names and (
                found := find(header := request.header_of(name), headers, source.name)
            ):
                self.names[name] = column = own[found]
                if name in roles and column not in self.columns:
                    self.columns[column] = InputColumn(header, column, roles[name], request.like.get(name))
                if name in request.views:
                    self.views[name] = InputColumn(
                        header, column, request.views[name], None, name in request.links
                    )
        for name in own.values():
            self._match(name)
        return own

    def _match(self, name: str) -> None:
        """A pattern passes over the columns that the config names."""
        request, is_free = self.request, name not in self.names.values() and not name.startswith(UNNAMED)
        for pattern in request.patterns if name not in self.matched and name not in self.columns else ():
            if fold(name) == fold(pattern) or (
                is_free and is_pattern(pattern) and fnmatchcase(fold(name), fold(pattern))
            ):
                self.matched[name] = pattern
                if request.pattern_role:
                    self.columns[name] = InputColumn(name, name, request.pattern_role)
                if request.pattern_view:
                    self.views[name] = InputColumn(
                        name, name, request.pattern_view, None, "*" in request.links
                    )
                return

    def _observe(self, piece: Piece, pool: ThreadPoolExecutor) -> dict[int, pl.DataType]:
        """Gives the places of the columns whose text is no longer needed, with their type."""
        source, names = piece.source, piece.frame.columns[:-1]
        for name in names:
            self._dtypes.setdefault(name, set())  # in the input's order
        if piece.frame.is_empty():
            return source.bare

        def show(column: InputColumn) -> None:
            if cast := column.contents.observe(source, piece.cells(column.own), piece.lines):
                piece.casts[column.own] = cast

        list(pool.map(show, [each for each in self._all_columns if each.own in names]))
        self._note_dtypes(piece)
        if source.laid_out:
            if source not in self.extra_rows:
                self.extra_rows[source] = ExtraRows(piece)
            self.extra_rows[source].observe(piece, source.rows)
        self.spools[0].add(piece)
        source.rows += piece.frame.height
        measures = set(self._with_role("number", "predictor")) - {each.own for each in self.views.values()}
        return {
            place: dtype
            for place, name in enumerate(names)
            if name in measures and (dtype := bare_dtype(piece.cells(name), piece.casts.get(name)))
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

    @property
    def _all_columns(self) -> list[InputColumn]:
        return [*self.columns.values(), *self.views.values()]

    def _decide(self) -> None:
        self._require_rows()
        labels = self._with_role("key", "cluster")
        for column in self._all_columns:

            def neighbours(source: Source, name: str = column.own) -> set[str]:
                others = source.head.drop(name, *labels, strict=False)
                return decimal_marks(others, source)

            column.decide(neighbours)

    def _spare_dtype(self, dtypes: set[pl.DataType]) -> pl.DataType:
        """Where the decimal mark is a comma, 1.234 in a column that nobody looks at stays as it was typed."""
        has_commas = any("," in column.spellings.values() for column in self.columns.values())
        in_text = any(source.separator for source in self.sources)
        return pl.String() if has_commas and in_text and pl.Float64 in dtypes else common_dtype(dtypes)

    def _set_aside(self) -> None:
        columns = {each.own: each for each in self.views.values() if each.role == "number"} | self.columns
        measures = {
            name: each for name, each in columns.items() if each.kind == "number" and not each.is_label
        }
        suspects = {}
        for source, extra in self.extra_rows.items():
            extra.find_notes(columns)
            is_searched = source.settings.totals == "find" and extra.tail.frame.height
            if is_searched and extra.summaries.has_suspects(extra.tail, measures, self.request.known_labels):
                suspects[source] = extra
        for piece in (piece for spool in self.spools for piece in spool.of(suspects)):
            suspects[piece.source].summaries.add_up(piece, measures)
        for extra in suspects.values():
            extra.find_totals(columns)
        for source, extra in self.extra_rows.items():
            source.rows -= len(set(extra.lines))
        self._require_rows()

    def _require_rows(self) -> None:
        if not self.rows and not self.request.may_be_empty:
            raise DataError(f"There are no rows of data in {self.described}.")

    def _check(self) -> None:
        for column in self._all_columns:
            if column.family == "number" and not column.is_label:
                check_units(column)
        labels = [name for name, column in self.columns.items() if column.family == "text"]
        for name in self._with_role("number")[:1]:
            check_unit_column(self.columns[name], self.sources, set(self.names.values()), labels)
        for column in self.columns.values():
            if column.dtype == pl.String and column.role != "order":
                check_labels(column, self.sources, self.config)
            for source in self.sources if column.role == "key" and not self.config.keys else ():
                check_filled(column, source)

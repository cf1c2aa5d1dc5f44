"""The second pass: the surveyed pieces as typed frames, and what there is to say of how they were read."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.config.data import SourceConfig
from regpipe.load.cells.column import Converted, InputColumn
from regpipe.load.cells.dtypes import conformed
from regpipe.load.cells.keys import twin_notices
from regpipe.load.cells.text import as_text
from regpipe.load.guards.overlap import Overlaps
from regpipe.load.request import Request
from regpipe.load.sheet.headers import CENSORED, FILE, HELD_OUT, LINE, UNNAMED
from regpipe.load.sheet.second_table import refuse_second_header
from regpipe.load.source import AttentionNotice, Pieces, Source, counting
from regpipe.load.sources import database, files
from regpipe.load.spool import Piece, Spool
from regpipe.load.survey import Reader, Survey
from regpipe.load.views import FAULT, TEXT, VALUE, BadCells, model, view
from regpipe.schema.account import Input

ALL = sys.maxsize  # bytes: everything stays in memory
MOST_NOTICES = 20
MOST_RUNS = 1_000  # of evenly spaced lines that are recorded for an input
DATED = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d\d|\d\d?[- ]\pL{3}[- ]\d\d"


def read_source(
    config: SourceConfig, request: Request, folder: Path, scratch: Path, room: int = ALL
) -> "TypedInput":
    """Read all of some files, or a query. What does not fit in `room` bytes waits in `scratch`."""
    read: Reader = partial(database.read, data=config, folder=folder, scratch=scratch)
    sources = [Source("the database", config)]
    if config.path:
        read = partial(files.read, folder=folder, scratch=scratch)
        sources = files.sources_of(config, folder)
    return TypedInput(Survey(config, request, sources, read, Spool(scratch, room)))


def read_in_memory(
    frame: pl.DataFrame, name: str, config: SourceConfig, request: Request, first: int = 1
) -> "TypedInput":
    def read(source: Source, wanted: Sequence[str]) -> Pieces:
        yield frame, counting(first, frame.height)

    return TypedInput(Survey(config, request, [Source(name, config)], read, Spool(Path(), ALL)))


@dataclass(eq=False, repr=False)
class Given:
    """What is known of the frames that have been given out."""

    overlaps: Overlaps | None
    rows: Counter[Source] = field(default_factory=Counter)
    runs: dict[Source, list[tuple[int, int, int]]] = field(default_factory=dict)

    def merge(self, later: "Given") -> None:
        if self.overlaps and later.overlaps:
            self.overlaps.merge(later.overlaps)
        self.rows.update(later.rows)
        self.runs = later.runs | self.runs  # a file in stretches is one run, which the first has begun


class TypedInput:
    def __init__(self, survey: Survey) -> None:
        survey.settle()
        self.survey, self.described = survey, survey.described
        self.given = Given(self._overlaps())

    @property
    def has_dates(self) -> bool:
        survey = self.survey
        sample = survey.sources[0].head.head(5).select(pl.col(pl.String).str.contains(DATED).any())
        clocks = [name for name, column in survey.columns.items() if column.is_clock]
        dtypes = [dtype for name, dtype in survey.schema.items() if name not in clocks]
        return any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) or any(each[0] for each in sample)

    def keys_of(self, name: str) -> pl.Series:
        """A link's distinct texts as they were typed; none if it holds dates."""
        column = self.survey.views[name]
        return column.contents.texts.table()["text"].head(0 if column.family == "date" else sys.maxsize)

    def blank(self, bad: BadCells) -> pl.DataFrame:
        """The columns of `frames`, without rows."""
        return self._typed(Piece(self.survey.sources[0], pl.DataFrame(schema={LINE: pl.Int64})), bad, 0)

    def frames(self, bad: BadCells, share: int | None = None) -> Iterator[pl.DataFrame]:
        """All or a share's, in input order, with the columns that `views` describes. They can be had once."""
        survey, overlaps = self.survey, self.given.overlaps
        done, last_line = self.given.rows, dict[Source, int]()
        spools = survey.spools if share is None else [survey.spools[share]]
        for piece in (piece for spool in spools for piece in spool.drain()):
            if extra := survey.extra_rows.get(source := piece.source):
                piece = extra.without(piece)
            if piece.frame.is_empty():
                continue
            frame = self._typed(piece, bad, last_line.get(source, piece.lines[0] - 1))
            last_line[source] = piece.lines[-1]
            if overlaps and survey.config.overlap == "drop":
                frame = overlaps.without_repeats(source, frame)
            if overlaps:
                overlaps.see(source, frame)
            self._note_lines(self.given.runs.setdefault(source, []), done[source], frame[LINE])
            done[source] += frame.height
            yield frame
        if share is None:
            self.conclude()

    def conclude(self) -> None:
        """Once all the frames have been given."""
        survey, done = self.survey, self.given.rows
        if self.given.overlaps:
            self.given.overlaps.check()
        for source in survey.sources:
            if repeats := source.rows - done[source]:
                source.notices.append(
                    f"Of the rows of {source.name}, {repeats:,} repeat an earlier file's, and were left out."
                )
            elif not source.rows and not survey.request.may_be_empty:
                source.notices.append(AttentionNotice(f"{source.name} has no rows of data."))
            source.rows = done[source]

    def _overlaps(self) -> Overlaps | None:
        survey = self.survey
        if len(survey.sources) == 1 or survey.config.overlap == "keep":
            return None
        held = [set(own.values()) for source, own in survey.held.items() if source.rows]
        ignored = {name for name in survey.schema if name.startswith(UNNAMED)} | self._bookkeeping()
        shared = [name for name in survey.schema if all(name in own for own in held) and name not in ignored]
        shared += [name for name in survey.matched if name not in shared]
        numbers = [name for name, column in survey.columns.items() if column.role == "number"]
        last_number = [name for name in shared if survey.schema[name].is_numeric()][-1:]
        responses = list(survey.matched) or numbers[:1] or last_number
        return Overlaps(shared, responses, set(survey.names.values()), self.has_dates, survey.rows)

    def _bookkeeping(self) -> set[str]:
        """Columns that differ between two exports of the same rows: their numbers, and the export's date."""
        head = self.survey.sources[0].head.drop(LINE, strict=False)
        texts = {each.name: as_text(each.alias("")).drop_nulls() for each in head if head.height > 2}
        dated = {name: text.n_unique() for name, text in texts.items() if text.str.contains(DATED).all()}
        if max(dated.values(), default=0) < 2:  # without a date of its own, a row may need them
            return set()
        counted = [[str(n + first) for n in range(head.height)] for first in (0, 1)]
        found = {name for name, text in texts.items() if dated.get(name) == 1 or text.to_list() in counted}
        return found - set(self.survey.names.values())

    def _typed(self, piece: Piece, bad: BadCells, line_above: int) -> pl.DataFrame:
        survey, source, beside = self.survey, piece.source, dict[str, pl.Series]()
        measures: list[Converted] = []

        def convert(column: InputColumn, name: str) -> pl.Series:
            cells = piece.cells(column.own)
            values, is_bad, is_censored = converted = column.convert(
                source, cells, piece.casts.get(column.own)
            )
            if column.role != "sql":
                measures.append(converted)
            if is_bad is not None:
                beside[view(FAULT, name)] = bad.faults(source, column, cells, piece.lines, is_bad)
            if is_censored is not None:
                typed = (f"{column.name} " + as_text(cells).str.strip_chars()).set(~is_censored, None)
                if source.settings.censored == "exclude":
                    reason = pl.when(is_censored).then(pl.lit(f"{column.name} is beyond a limit"))
                    beside[view(HELD_OUT, name)] = pl.select(reason).to_series()
                beside[view(CENSORED, name)] = typed
            return values

        shown = {
            name: convert(survey.columns[name], model(name))
            if name in survey.columns
            else conformed(piece.cells(name), dtype)
            for name, dtype in survey.schema.items()
        }
        for name, column in survey.views.items():
            is_text = column.own in shown and shown[column.own].dtype == pl.String
            is_taken_as_shown = column.own in survey.columns or name in survey.request.only_linked
            is_label = is_text and is_taken_as_shown and column.family == "text"
            values = shown[column.own] if is_label else convert(column, name)
            # A column that is empty tonight has no type, so SQL may take it for any.
            beside[view(VALUE, name)] = values if column.contents.filled else piece.nulls
            if is_text:
                beside[view(TEXT, name)] = shown[column.own]
        if source.laid_out:
            refuse_second_header(piece, measures, line_above)
        frame = pl.DataFrame(shown | beside | {LINE: piece.lines})
        return frame.with_columns(pl.lit(source.name).alias(FILE)) if len(survey.sources) > 1 else frame

    @staticmethod
    def _note_lines(runs: list[tuple[int, int, int]], above: int, lines: pl.Series) -> None:
        if lines.is_empty() or len(runs) > MOST_RUNS:
            return
        found = [(above, lines[0], 1)]
        if lines[-1] - lines[0] >= len(lines):
            steps = np.diff(lines.to_numpy())
            starts = np.flatnonzero(np.diff(steps, prepend=0))[: MOST_RUNS + 1].tolist()
            found = [(above + start, lines[start], int(steps[start])) for start in starts]
        for row, line, step in found:
            first, start, before = runs[-1] if runs else (0, 0, 0)
            if len(runs) == MOST_RUNS:
                runs.append((row, 0, 0))
            elif len(runs) < MOST_RUNS and (step, line) != (before, start + before * (row - first)):
                runs.append((row, line, step))

    def inputs(self) -> tuple[Input, ...]:
        """This and `notices` are complete once all the frames have been taken."""
        return tuple(
            Input(
                name=each.name,
                sha256=each.sha256,
                rows=each.rows,
                unit=each.unit,
                lines=tuple(self.given.runs.get(each, ())),
            )
            for each in self.survey.sources
        )

    def how(self) -> list[str]:
        return list(dict.fromkeys(note for source in self.survey.sources for note in source.how))

    def notices(self) -> list[str]:
        notices = [notice for source in self.survey.sources for notice in source.notices]
        if (more := len(notices) - MOST_NOTICES) > 1:
            notices.sort(key=lambda notice: not isinstance(notice, AttentionNotice))
            notices[MOST_NOTICES:] = [f"There are {more:,} more notices about the files."]
        for column in self.survey.columns.values():
            contents = column.contents
            if column.role == "key" and contents.cells / 2 < contents.empty < contents.cells:
                notices.append(
                    f"{column.name} is empty in {contents.empty:,} of {contents.cells:,} rows, which make a "
                    "group of their own."
                )
            if column.family == "text" and column.role != "order":
                levels = contents.labels["text"] if column.role == "key" else contents.levels(any_case=False)
                notices += twin_notices(column.name, levels)
        return notices

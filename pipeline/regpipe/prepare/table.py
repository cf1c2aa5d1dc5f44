"""The prepared rows in batches, and the account of how they came about."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.config.data import DataConfig, Shaping
from regpipe.errors import DataError
from regpipe.load import AttentionNotice, Request, TypedInput, read_source
from regpipe.load.cells.dtypes import kind_of
from regpipe.load.guards.codes import CodeWatch
from regpipe.load.sheet.headers import BAD, CENSORED, FILE, HELD_OUT, ID, ROW
from regpipe.load.source import IndivisibleError, counting, size_in_memory
from regpipe.load.views import FAULT, model, view
from regpipe.prepare.plan import ShapingPlan, SideReader
from regpipe.prepare.rows import Tally, first_flag, flagged, rows
from regpipe.prepare.unpivot import Unpivot
from regpipe.schema.account import Account, ColumnReading
from regpipe.schema.roles import Roles

NO_SHAPING = Shaping()


def open_table(
    data: DataConfig,
    roles: Roles,
    folder: Path,
    scratch: Path,
    batch_bytes: int,
    shaping: Shaping = NO_SHAPING,
) -> "PreparedTable":
    """Read the whole input. What does not fit in `batch_bytes` waits in `scratch`."""
    read = partial(read_source, folder=folder, scratch=scratch)
    return PreparedTable(data, shaping, roles, partial(read, data, room=batch_bytes), read, batch_bytes)


class PreparedTable:
    def __init__(
        self,
        data: DataConfig,
        shaping: Shaping,
        roles: Roles,
        read: Callable[[Request], TypedInput],
        read_side: SideReader,
        batch_bytes: int,
    ) -> None:
        self._plan = plan = ShapingPlan(data, shaping, roles, read, read_side)
        self._notices: list[str] = []
        self._id, self._batch_bytes, self._tally = data.id, batch_bytes, Tally()
        self._rows_per_line = next((len(step.columns) for step in plan.steps if isinstance(step, Unpivot)), 1)
        self.estimated_rows = plan.main.survey.rows * self._rows_per_line
        self.columns = tuple(
            ColumnReading(
                name=name, input_name=own, kind=kind_of(plan.blank[own].dtype), how=plan.how.get(own)
            )
            for name in roles.by_column
            if (own := plan.own.get(name))
        )
        self._spare = roles.spare
        self._keys = list(
            {plan.own[name] for name, role in roles.by_column.items() if role == "key" and name in plan.own}
        )
        settings = [
            source.settings for each in (plan.main, *plan.side_inputs) for source in each.survey.sources
        ]
        rules = {each.censored for each in settings} - {None}
        has = {
            CENSORED: bool(rules),
            BAD: any(each.bad_values == "exclude" for each in settings),
            HELD_OUT: bool(shaping.exclude) or "exclude" in rules,
        }
        self._rule = next(iter(rules)) if len(rules) == 1 else None
        self._flags = [name for name, is_there in has.items() if is_there]
        self._shown = [name for name in plan.shown if name not in roles.conditions]
        self._added = [ROW, *[FILE] * (FILE in plan.blank.columns), *self._flags, *roles.conditions]

    def batches(self, share: int | None = None) -> Iterator[pl.DataFrame]:
        """The rows that pass `where`, typed and in input order: all, or a share's. They can be had once."""
        held, size = list[pl.DataFrame](), 0
        for frame in self._frames(share):
            per_row = 1 + size_in_memory(frame) // max(1, frame.height)
            for part in frame.iter_slices(max(1, min(frame.height, self._batch_bytes // per_row))):
                if held and size + per_row * part.height > self._batch_bytes:
                    yield pl.concat(held)
                    held, size = [], 0
                held.append(part)
                size += per_row * part.height
        if share is None:
            self._conclude()
        if held:
            yield pl.concat(held)

    def tallies(self) -> list[Any]:
        """What the batches leave behind. Each can `merge` its like."""
        plan = self._plan
        if not all(isinstance(watch, CodeWatch) for watch in plan.watches.values()):
            raise IndivisibleError  # times of day are judged by the step from each row to the next
        return [plan.main.given, *plan.watches.values(), *(step.tally for step in plan.steps), self._tally]

    def merge(self, shares: Iterable[Sequence[Any]]) -> None:
        """In place of `batches`: the `tallies` of copies that have each given a share, in their order."""
        own = self.tallies()
        for tallies in shares:
            for ours, theirs in zip(own, tallies, strict=True):
                ours.merge(theirs)
        self._plan.main.conclude()
        self._conclude()

    def _conclude(self) -> None:
        plan = self._plan
        for watch in plan.watches.values():
            watch.check(plan.sql_text)
        self._notices = [notice for step in plan.steps for notice in step.notices()]
        if plan.where and not (counts := plan.where.tally.counts)["kept"]:
            unknown = f" In {counts['unknown']:,} of them, a cell that it needs is empty."
            raise DataError(
                f"{plan.where.sql} keeps none of the {self.estimated_rows:,} rows of "
                f"{plan.main.described}.{unknown if counts['unknown'] else ''}"
            )

    def _frames(self, share: int | None) -> Iterator[pl.DataFrame]:
        plan = self._plan
        done = plan.main.survey.rows_above(share or 0) * self._rows_per_line
        for whole in plan.main.frames(plan.bad, share):
            # `unpivot` repeats the other columns, so it is given a few rows at a time.
            room = self._batch_bytes * whole.height // (size_in_memory(whole) * self._rows_per_line + 1)
            for frame in whole.iter_slices(max(1_000, min(room, whole.height))):
                rows = frame.with_columns(counting(done + 1, frame.height).alias(ROW))
                for step in plan.steps:
                    rows = step.apply(rows)
                    if isinstance(step, Unpivot):
                        rows = rows.with_columns(counting(done + 1, rows.height).alias(ROW))
                done += frame.height * self._rows_per_line
                yield self._finished(rows)

    def _finished(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = flagged(
            frame, [model(each.input_name) for each in self.columns if each.name not in self._spare]
        )
        frame = frame.with_columns(
            pl.lit(None, pl.String).alias(name) for name in self._flags if name not in frame.columns
        )
        is_fitted = pl.col(HELD_OUT).is_null() if HELD_OUT in self._flags else pl.lit(True)
        fitted = frame.filter(is_fitted)
        if FAULT in frame.columns:  # a bad cell does no harm in a row that is excluded
            faults = frame.select(pl.when(is_fitted).then(FAULT)).to_series()
            frame = frame.with_columns(self._plan.bad.reasons(faults).alias(BAD))
        spare = (view(FAULT, model(self._plan.own[name])) for name in sorted(self._spare))
        if (unread := first_flag(fitted, spare)) is not None:
            reasons = self._plan.bad.reasons(unread).drop_nulls()
            self._tally.add(unread=len(reasons))
            self._tally.example = self._tally.example or next(iter(reasons.head(1)), None)
        for name, watch in self._plan.watches.items():
            if isinstance(watch, CodeWatch):
                watch.see(fitted[name])
            else:
                watch.see(fitted[name], [fitted[key] for key in self._keys])
        for step in self._plan.steps:
            step.count_kept(fitted)
        if HELD_OUT in self._flags:
            self._tally.met.update(frame[HELD_OUT].drop_nulls().unique())
        self._tally.add(censored=frame[CENSORED].count() if CENSORED in self._flags else 0)
        named = [frame[self._plan.own[self._id]].alias(ID)] if self._id else []
        return pl.DataFrame([*(frame[name] for name in (*self._shown, *self._added)), *named])

    def account(self) -> Account:
        """Once all the batches have been taken."""
        plan, inputs = self._plan, self._plan.main.inputs()
        tally, where = self._tally, plan.where.tally.counts if plan.where else Counter[str]()
        notices = [
            notice for each in (plan.main, *plan.side_inputs) for notice in each.notices()
        ] + self._notices
        if unread := tally.counts["unread"]:
            notices.append(f"The rivals leave out {rows(unread)} with a bad value, such as: {tally.example}.")
        steps = [line for step in plan.steps for line in step.summary()]
        if CENSORED in self._flags:
            steps.append(f"censored: {rows(tally.counts['censored'])} with a value beyond a limit")
        return Account(
            inputs=inputs,
            columns=self.columns,
            how=(
                *plan.main.how(),
                *(f"{each.described}: {how}" for each in plan.side_inputs for how in each.how()),
            ),
            rows_read=sum(each.rows for each in inputs) * self._rows_per_line,
            removed_by_where=where["removed"],
            removed_by_empty_cell=where["unknown"],
            notices=tuple(map(str, notices)),
            attention=tuple(str(notice) for notice in notices if isinstance(notice, AttentionNotice)),
            id_column=plan.own.get(self._id or ""),
            reasons=tuple(sorted(tally.met)),
            censored=self._rule,
            rows_per_line=self._rows_per_line,
            side_inputs=tuple(
                each.model_copy(update={"lines": ()}) for side in plan.side_inputs for each in side.inputs()
            ),
            steps=tuple(steps),
        )

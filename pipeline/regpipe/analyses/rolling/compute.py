"""The `rolling` table. Each window is fitted as a group of its own, a bounded number of rows at a time."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.monitor import OUTSIDE
from regpipe.analyses.rolling import COLUMNS, RollingConfig, Span
from regpipe.analyses.rolling.windows import Windows, spans
from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Ints
from regpipe.core.blocks import Segments
from regpipe.errors import ConfigError
from regpipe.model.design import Design
from regpipe.model.fitting import fit_groups
from regpipe.model.groups import GROUP, Groups
from regpipe.model.plan import Plan
from regpipe.model.usable_rows import HELD_OUT
from regpipe.tables.part import Part
from regpipe.tables.summary import counted

ROWS_AT_ONCE = 200_000


class Rolling(Computation[RollingConfig]):
    @classmethod
    def sample_of(cls, rows: pl.DataFrame, model: ModelConfig, design: Design) -> pl.DataFrame:
        """The table's first and last time."""
        time = pl.col(str(model.order_by))
        return rows.select(time.min().append(time.max()))

    def before_fit(self, rows: pl.DataFrame, threads: int) -> pl.DataFrame:
        name = str(self.model.order_by)
        if isinstance(self.settings.window, str) and rows.schema[name] not in (pl.Date, pl.Datetime):
            raise ConfigError(
                f'rolling.window = "{self.settings.window}" is a span of time, and {name} holds no dates or '
                "times. Give a number of rows, or order by a column of dates."
            )
        return rows

    def in_partition(self, part: Part) -> Frames:
        frame, plan = part.frame, part.plan
        if HELD_OUT in frame.columns:  # Windows are there to show a change, so they go on past a baseline.
            frame = frame.with_columns(pl.col(HELD_OUT).replace(OUTSIDE, None))
            plan = Plan.of(frame, plan.groups, self.model, self.columns)
        time = frame[str(self.model.order_by)]
        rows = plan.groups.segments.keeping(plan.rows.exclusions.usable & time.is_not_null().to_numpy())
        needed = frame.select(name for name in frame.columns if name in self.model.roles.by_column)
        batches = self._windows(rows, time).batches(ROWS_AT_ONCE)
        return {"rolling": pl.concat(self._fitted(needed, *each, part.results.threads) for each in batches)}

    def across(self, fleet: Fleet, own: Frames) -> Output:
        table = own["rolling"]
        if not (without := fleet.keys.height - table[GROUP].n_unique()):
            return Output(own)
        whose = f" for {counted(without, 'group')}" * bool(self.model.group_by)
        notice = (
            f"There is no rolling window{whose}: the usable rows do not fill one of {self.settings.size}."
        )
        return Output(own, notices=[notice])

    def _windows(self, rows: Segments, time: pl.Series) -> Windows:
        window, step = self.settings.window, self.settings.step
        if isinstance(window, int):
            return Windows.of_rows(rows, window, int(step or max(1, window // 4)))
        first, last = self.sample.to_series().dt.epoch("us").fill_null(0)
        length = Span.of(window)
        edges = spans(first, last, length, Span.of(str(step)) if step else length.quarter)
        return Windows.of_spans(rows, time.gather(rows.rows).dt.epoch("us").to_numpy(), *edges)

    def _fitted(self, frame: pl.DataFrame, group: Ints, rows: Segments, threads: int) -> pl.DataFrame:
        frame = frame[rows.rows]
        windows = Groups(
            pl.DataFrame({GROUP: np.arange(len(group))}), Segments.of(np.arange(frame.height), rows.counts)
        )
        model = self.model.changed(min_rows=1)  # that is for groups: the user has chosen the window's size
        part = Part(frame, fit_groups(Plan.of(frame, windows, model, self.columns), threads, bare=True))
        window, time = part.coefficients[GROUP].to_numpy(), frame[str(self.model.order_by)]
        # Unlike a group, a window has no note in which to say that its Huber fit did not converge.
        settled = pl.Series(part.results.group("converged")[window] != 0)
        return part.coefficients.with_columns(
            pl.when(settled).then(pl.col("estimate", "std_error", "conf_low", "conf_high")),
            pl.Series(GROUP, group[window]),
            window_start=time.gather(rows.starts[window]),
            window_end=time.gather((rows.starts + rows.counts - 1)[window]),
            nobs=part.plan.usable.counts[window],
        ).select(GROUP, *COLUMNS.split())

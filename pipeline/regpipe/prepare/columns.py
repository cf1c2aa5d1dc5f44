"""[columns]: a new column from SQL on one row."""

from collections.abc import Sequence

import polars as pl

from regpipe.load import cleaned
from regpipe.load.cells.dtypes import kind_of
from regpipe.load.sheet.headers import fold
from regpipe.load.views import FLAGS, KINDS, TEXT, VALUE, is_view, model, view
from regpipe.prepare.rows import Step, evaluate, first_flag, rows, without
from regpipe.prepare.sql import Sql
from regpipe.schema.roles import Role


class Derived(Step):
    def __init__(self, name: str, sql: Sql, role: Role | None, spellings: Sequence[str]) -> None:
        """`spellings` are those of its name in the config's SQL."""
        self.name, self.sql, self._role, self._spellings = name, sql, role, spellings

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        values, used = evaluate(self.sql, frame)
        text = None
        if values.dtype.is_numeric() and any(view(TEXT, name) in frame.columns for name in self.sql.copies):
            # A copy of `007` is 7 as a number, and stays `007` as a label.
            text, used_as_text = evaluate(self.sql, frame, as_label=True)
            if self._role in ("key", "cluster"):
                values, used = text, used_as_text
        values = values.cast(pl.Float64) if values.dtype == pl.Null else values
        if values.dtype == pl.Time:
            values = (values.cast(pl.Int64) // 1_000).cast(pl.Datetime("us"))
        self.tally.add(rows=len(values), filled=len(values) - values.null_count())
        added = [self._for_the_model(values).alias(self.name)]
        added += [values.alias(view(VALUE, name)) for name in self._spellings]
        added += [text.alias(view(TEXT, name)) for name in self._spellings if text is not None]
        names = [*self._spellings, model(self.name)]
        for kind in FLAGS:
            if (flags := first_flag(frame, [view(kind, name) for name in used])) is not None:
                added += [flags.alias(view(kind, name)) for name in names]
        for name in frame.columns:  # the input's column of that name stays beside it
            if fold(name) == fold(self.name) and not is_view(name):
                if (kept := f"{name}_input") in frame.columns:
                    raise self.sql.error(f"it would keep {name} as {kept}, which the data has already.")
                frame = frame.rename({name: kept})
        return without(frame, [view(kind, name) for kind in KINDS for name in names]).hstack(added)

    def _for_the_model(self, values: pl.Series) -> pl.Series:
        if self._role and (
            values.dtype.is_nested() or (self._role == "number" and kind_of(values.dtype) == "text")
        ):
            raise self.sql.error("the model needs numbers there, and it gives text.")
        if self._role == "number" and values.dtype == pl.Boolean:
            return values.cast(pl.Float64)
        return cleaned(values) if self._role and values.dtype == pl.String else values

    def summary(self) -> list[str]:
        counts = self.tally.counts
        return [f"{self.sql.setting}: has a value in {counts['filled']:,} of {rows(counts['rows'])}"]

"""A SQL expression from the config. It means the same in every setting; `sql_values` has the rules."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

import polars as pl

from regpipe.errors import ConfigError

if TYPE_CHECKING:
    from sqlglot import exp

SYNTAX = "Text goes in 'single quotes', and a column's name with spaces in \"double quotes\"."


class Sql:
    def __init__(self, text: str, setting: str, now: datetime | None = None, across_rows: bool = False):
        """`setting` names it in messages, as "data.where". `across_rows` allows `avg` and the like.

        A slip raises `ConfigError`: here if it shows without data.
        """
        from sqlglot import exp

        from regpipe.prepare.sql_values import copied, is_taken_for_number, labels_in, may_be_text

        self.text, self.setting, self._across_rows = text, setting, across_rows
        self._now = (now or datetime.now(UTC)).astimezone(UTC).replace(tzinfo=None)
        with self._explained():
            tree = _parsed(text)
        columns = list(tree.find_all(exp.Column, bfs=False))
        self.names = list(dict.fromkeys(each.name for each in columns))
        self.numbers = {each.name for each in columns if is_taken_for_number(each)}  # or dates
        self.labels = {each.name for each in (*labels_in(tree), *filter(may_be_text, columns))}
        self.copies = {each.name for each in copied(tree)}  # whose cells may be its value
        self.quoted = [each.name for each in tree.find_all(exp.Literal) if each.is_string]

    def __str__(self) -> str:
        return f"{self.setting} ({self.text[:300]})"

    def evaluate(
        self, frame: pl.DataFrame, texts: Mapping[str, pl.Series], as_label: bool = False
    ) -> tuple[pl.Series, set[str]]:
        """A value for each row, and the columns that were taken by value rather than from `texts`.

        `texts` has, as they were typed, the columns that are labels. `as_label` takes its `copies` for such.
        """
        from regpipe.prepare.sql_values import Evaluation

        evaluation = Evaluation(frame, texts, self._now, self._across_rows)
        with self._explained():
            values = evaluation.of(_parsed(self.text), as_label)
        if len(values) != frame.height:
            if self._across_rows:
                raise self.error("it is about all groups together.")
            values = values.new_from_index(0, frame.height)
        return values, evaluation.by_value

    def values(self, frame: pl.DataFrame) -> pl.Series:
        return self.evaluate(frame, {})[0]

    def holds(self, frame: pl.DataFrame) -> pl.Series:
        """True, false, or null where a missing or undefined value leaves it unknown."""
        return self.as_condition(self.values(frame))

    def as_condition(self, values: pl.Series) -> pl.Series:
        if values.dtype != pl.Boolean:
            name = self.names[0] if self.names else "year"
            raise self.error(f"it is not true or false. Compare it with something, as in {name} >= 1.")
        return values

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self} cannot be used: {problem}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from regpipe.prepare.sql_syntax import SqlSlip

        try:
            yield
        except SqlSlip as slip:
            raise self.error(str(slip)) from None
        except pl.exceptions.PolarsError as error:
            problem = str(error).splitlines()[0].partition(" at Line")[0].rstrip(".")
            problem = re.sub(r"""["']#\d+["']""", "…", problem)  # the names of its parts' values
            raise self.error(f"{problem}. {SYNTAX}") from None


@cache
def _parsed(text: str) -> "exp.Expr":
    from regpipe.prepare.sql_syntax import parse

    return parse(text)

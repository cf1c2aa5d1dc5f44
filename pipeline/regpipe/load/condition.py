"""`where`: a SQL condition, in which each column is compared as what the condition takes it for."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from regpipe.errors import ConfigError
from regpipe.load.cells.column import Column
from regpipe.load.cells.spellings import dates
from regpipe.prepare import sql

ORDERINGS = frozenset({"<", "<=", ">", ">=", "between"})
EQUALITIES = frozenset({"=", "==", "<>", "!=", "<=>", "in"})
PATTERNS = frozenset({"like", "ilike", "regexp", "rlike", "~", "!~", "||"})
TEXT_FUNCTIONS = frozenset(
    {"lower", "upper", "trim", "length", "left", "right", "substr", "substring", "starts_with", "ends_with"}
)
LONG_ID = r"\d{16,}"  # more digits than a float keeps


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        with self._explained():
            self._tokens = sql.tokens(text)
            self.names = list(dict.fromkeys(sql.parse(self._tokens).meta.root_names()))
        self.literals = [token[1:-1] for token in self._tokens if token.startswith("'")]
        self._views: dict[str, tuple[str, bool]] = {}  # what the bound condition reads: (column, as text)
        self._expr = pl.lit(True)

    def bind(self, columns: Mapping[str, Column], as_typed: Callable[[str], bool]) -> None:
        """Fit the condition to its columns, now that their kinds are known.

        `as_typed` says of a column whether its cells are labels, so that '007' is not 7.
        """
        tokens = list(self._tokens)
        words = ["", "", *(token.lower() for token in tokens), "", "", "", ""]
        for place, token in enumerate(self._tokens):
            name = token[1:-1].replace('""', '"') if token[0] in '"`' else token
            before, after = words[place : place + 2], words[place + 3 :]
            is_keyword = token[0] not in '"`' and (after[0][:1] in ("(", "'") or before[1] in ("as", "::"))
            if name not in columns or token[0] in "'0123456789" or is_keyword:
                continue
            column = columns[name]
            operator, others = self._compared_with(place)
            literals = [other for other in others if self._tokens[other].startswith("'")]
            if operator in EQUALITIES and any(re.fullmatch(LONG_ID, self._tokens[each]) for each in others):
                for other in others:
                    tokens[other] = re.sub(r"^(\d+)$", r"'\1'", tokens[other])
                operator = "like"
            as_text = operator in PATTERNS or (before[1] == "(" and before[0] in TEXT_FUNCTIONS)
            if literals and not as_text:
                values = [_literal(self._tokens[other][1:-1], column) for other in literals]
                is_label = operator in EQUALITIES and column.family == "number" and as_typed(name)
                as_text = is_label or None in values
                if as_text and column.family == "date" and operator in ORDERINGS:
                    raise self._error(f"{name} holds dates. Write a date as '2026-01-31'.")
                if not as_text:
                    for other, value in zip(literals, values, strict=True):
                        tokens[other] = str(value)
            elif any(re.match(r"[\d.]", self._tokens[other]) for other in others):
                if column.family == "date":
                    raise self._error(f"{name} holds dates. Write a date in quotes, as '2026-01-31'.")
                if column.family == "text":
                    column.insist_on_numbers()
            view = f"{name} as text" if as_text else name
            self._views[view] = (name, as_text)
            tokens[place] = '"' + view.replace('"', '""') + '"'
        with self._explained():
            self._expr = sql.parse(tokens)

    def evaluate(self, view: Callable[[str, bool], pl.Series], height: int) -> pl.Series:
        """True, false, or null where an empty cell or an undefined value leaves it unknown."""
        frame = pl.DataFrame({alias: _comparable(view(*source)) for alias, source in self._views.items()})
        with self._explained():
            kept = sql.evaluate(self._expr, frame, "year >= 2008")
        if not self._expr.meta.is_row_separable(schema=frame.schema):
            raise self._error("it looks at other rows, as AVG and OVER do. Give the number itself.")
        return kept if len(kept) == height else kept.new_from_index(0, height)

    def _compared_with(self, place: int) -> tuple[str, list[int]]:
        """The operator beside a column, and the places of the tokens on its other side."""
        words = [*(token.lower() for token in self._tokens), "", "", "", "", ""]
        at = place + 1 + (words[place + 1] == "not")
        operator = words[at]
        if operator == "in" and ")" in words[at:]:
            return operator, list(range(at + 2, words.index(")", at)))
        if operator in ORDERINGS | EQUALITIES | PATTERNS:
            others = [at + 1, at + 3] if operator == "between" and words[at + 2] == "and" else [at + 1]
            return operator, [other for other in others if words[other]]
        if place >= 2 and words[place - 1] in ORDERINGS | EQUALITIES | PATTERNS:
            is_typed = words[place - 3] in ("date", "timestamp")
            return words[place - 1], [] if is_typed else [place - 2]
        return "", []

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sql.SqlError as error:
            raise self._error(str(error)) from None

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"data.where ({self.text[:300]}) cannot be used: {problem}")


def _literal(text: str, column: Column) -> str | None:
    """A quoted value as SQL of the column's kind; None if it is not of that kind."""
    if column.family == "number":
        return text if re.fullmatch(r"-?\d+(\.\d+)?", text) else None
    if column.family == "boolean":
        return text if text.lower() in ("true", "false") else None
    if column.family == "date":
        moment = dates(pl.Series([text]), column.data.date_format or "%Y-%m-%d")["value"][0]
        return moment and f"TIMESTAMP '{moment:%Y-%m-%d %H:%M:%S.%f}'"
    return None


def _comparable(values: pl.Series) -> pl.Series:
    """Times in UTC without their zone, and a Float32 as the decimal that it was written as."""
    if values.dtype == pl.Datetime:
        return values.dt.replace_time_zone(None)
    return values.cast(pl.String).cast(pl.Float64) if values.dtype == pl.Float32 else values

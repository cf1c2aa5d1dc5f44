"""SQL conditions as users type them, for `where` and for checks. A slip raises `SqlError`."""

import operator
import re
import unicodedata
from collections.abc import Callable

import polars as pl

TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|--.*|\.?\d[\w.]*(?:(?<=[eE])[-+]\d+)?|[\w.]+|[<>!=~|:]+|\S"""
)
MAX_DEPTH = 50
SYNTAX = "Text goes in 'single quotes', and a column's name with spaces in \"double quotes\"."
SLIPS = (
    (r"[‘’“”]", "it has curly quotes. Retype them as straight ones: site = 'Leeds'."),
    (r"(?i)(=|<>) null\b", "nothing equals NULL. Write IS NULL or IS NOT NULL."),
    (r"(?<![!<>])= ''", "an empty cell is NULL. Write IS NULL."),
    (r"&| \| ", "join conditions with AND and OR."),
    (
        r"(?i) [<>]=? (?:(?!(?:and|or|when|then|else|,) )\S+ )+?[<>]=? ",
        "SQL does not chain comparisons. Write x > 1 AND x < 3.",
    ),
)
# AND, OR and NOT, as Polars builds them, by their number of inputs.
JOINS: dict[int, tuple[Callable[..., pl.Expr], ...]] = {
    1: (operator.inv, lambda each: each.cast(pl.Boolean)),
    2: (operator.and_, operator.or_),
}


class SqlError(Exception):
    """Its text completes "The condition cannot be used: "."""


def tokens(text: str) -> list[str]:
    found = [
        f'"{token}"' if re.fullmatch(r"(?!\.?\d)\w*\.[\w.]+", token) else token  # Sepal.Length is one name
        for token in TOKEN.findall(unicodedata.normalize("NFC", text))
        if not token.startswith("--")
    ]
    outline = " ".join("name" if len(token) > 2 and token[0] in "'\"`" else token for token in found)
    for pattern, problem in SLIPS:
        if re.search(pattern, outline):
            raise SqlError(problem)
    return found


def parse(tokens: list[str]) -> pl.Expr:
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if not 0 <= depth <= MAX_DEPTH:
            raise SqlError(f"its parentheses do not pair up, or are nested over {MAX_DEPTH} deep.")
    try:
        # Without the parentheses, Polars ignores a word that trails the condition.
        return pl.sql_expr(f"({' '.join(tokens)})")
    except pl.exceptions.PolarsError as error:
        raise _from_polars(error) from None


def evaluate(condition: pl.Expr, frame: pl.DataFrame, example: str) -> pl.Series:
    """True, false, or null where a missing or undefined value leaves it unknown."""
    try:
        outcome = frame.select(_unknown_at_nan(condition, frame.clear())).to_series()
    except pl.exceptions.PolarsError as error:
        raise _from_polars(error) from None
    if outcome.dtype != pl.Boolean:
        raise SqlError(f"it is not true or false. Compare the column, as in {example}.")
    return outcome


def _unknown_at_nan(condition: pl.Expr, blank: pl.DataFrame) -> pl.Expr:
    """Polars ranks NaN above all numbers, so `sqrt(-1) > 0` would be true."""
    inputs = condition.meta.pop()[::-1]
    for join in JOINS.get(len(inputs), ()):
        if condition.meta.eq(join(*inputs)):
            return join(*(_unknown_at_nan(each, blank) for each in inputs))
    computed = [each for each in inputs if each.meta.pop() and blank.select(each).dtypes[0].is_float()]
    if not computed:
        return condition
    return pl.when(~pl.any_horizontal(each.is_nan().fill_null(False) for each in computed)).then(condition)


def _from_polars(error: Exception) -> SqlError:
    return SqlError(f"{str(error).splitlines()[0].partition(' at Line')[0]}. {SYNTAX}")

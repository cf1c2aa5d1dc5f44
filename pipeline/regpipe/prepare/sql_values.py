"""What SQL means here, wherever it stands. The tree is worked out from its leaves, one Polars step a node.

Polars does the work. These rules differ from its own:

- a date less a date is days, and a number beside a date is days;
- a null argument makes `greatest` and `least` null, and an undefined value such as `sqrt(-1)` is null;
- `current_date` and `now()` are the run's time;
- `0.1` is a float, and text that is compared with a number or a date is compared by value.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import polars as pl
from sqlglot import exp

from regpipe.load import as_text
from regpipe.prepare.sql_syntax import ORDERINGS, SqlSlip, written

EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
COMPARISONS = (*EQUALITIES, *ORDERINGS, exp.Between)
PATTERNS = (exp.Like, exp.ILike, exp.RegexpLike, exp.DPipe, exp.Trim, exp.Substring, exp.StrPosition)
TEXT_FUNCTIONS = """lower upper initcap length char_length left right substr starts_with ends_with concat
replace reverse split_part strpos ltrim rtrim lpad rpad regexp_like"""
CHOICES = ("coalesce", "ifnull")
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg)
NULL_AWARE = (*CHOICES, "if", "concat", "concat_ws")
WINDOWS = (exp.Window, exp.Filter)
NOW = ("now", "current_timestamp")
LONG_ID = r"\d{16,}"  # more digits than a float keeps
DAY = 86_400_000_000  # microseconds
MOMENT = pl.Datetime("us")


def _others(node: exp.Expr) -> list[exp.Expr]:
    """What a node is compared with."""
    if not isinstance(node.parent, COMPARISONS):
        return []
    return [each.unnest() for each in node.parent.iter_expressions() if each is not node]


def _function(node: exp.Expr | None) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _is_long_id(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal) and node.is_number and bool(re.fullmatch(LONG_ID, node.name))


def is_taken_for_text(column: exp.Expr) -> bool:
    parent = column.parent
    is_first = isinstance(parent, exp.Anonymous) and (column.index == 0 or _function(parent) == "concat")
    if isinstance(parent, PATTERNS) or (is_first and _function(parent) in TEXT_FUNCTIONS.split()):
        return not isinstance(parent, exp.Substring) or column is parent.this
    return isinstance(parent, EQUALITIES) and any(map(_is_long_id, _others(column)))


def _outcomes(node: exp.Expr | None) -> list[exp.Expr]:
    """The parts that an expression may hand on unchanged, as CASE and `coalesce` do."""
    if isinstance(node, exp.Case):
        parts = [each.args["true"] for each in node.args["ifs"]] + [node.args.get("default")]
    elif isinstance(node, exp.Paren):
        parts = [node.this]
    elif node and _function(node) in (*CHOICES, "if"):
        parts = node.expressions[_function(node) == "if" :]
    else:
        return [node] if node else []
    return [each for part in parts for each in _outcomes(part)]


def copied(tree: exp.Expr) -> list[exp.Column]:
    return [each for each in _outcomes(tree) if isinstance(each, exp.Column)]


def labels_in(tree: exp.Expr) -> list[exp.Column]:
    """The columns whose cells end up in text. If they are numbers, `007` must stay as it was typed."""
    found = []
    for node in tree.walk():
        parent = node.parent
        is_cast = isinstance(parent, exp.Cast) and parent.is_type(*exp.DataType.TEXT_TYPES)
        is_beside_text = any(each.is_string for each in _outcomes(node))
        if is_cast or is_beside_text or is_taken_for_text(node) or _function(parent) == "concat_ws":
            found += copied(node)
    return found


def may_be_text(column: exp.Column) -> bool:
    return any(each.is_string for each in _others(column))


def is_taken_for_number(column: exp.Column) -> bool:
    """Or for a date, in arithmetic."""
    is_counted = isinstance(column.parent, ARITHMETIC) or any(each.is_number for each in _others(column))
    return is_counted and not is_taken_for_text(column)


class Evaluation:
    def __init__(
        self, frame: pl.DataFrame, texts: Mapping[str, pl.Series], now: datetime, across_rows: bool
    ) -> None:
        self._frame, self._texts, self._now, self._across_rows = frame, texts, now, across_rows
        self._known: dict[str, pl.Series] = {}  # a constant has one value
        self.by_value: set[str] = set()  # the columns that were not taken as text

    def of(self, tree: exp.Expr, as_label: bool) -> pl.Series:
        root = exp.Paren(this=tree.copy())
        labels = set(map(id, labels_in(root) + (copied(root) if as_label else [])))
        for column in list(root.find_all(exp.Column)):
            column.replace(self._column(column, id(column) in labels))
        for node in reversed(list(root.dfs())[1:]):
            if (better := self._rewritten(node)) is not node:
                node.replace(better)
        return self._value(root.this)

    def _named(self, values: pl.Series) -> exp.Expr:
        """A node that stands for these values."""
        if values.dtype == pl.Duration:
            values = values.dt.total_microseconds() / DAY
        elif values.dtype == pl.Datetime:
            values = values.cast(MOMENT)  # in UTC, without the zone
        elif values.dtype == pl.Float32:  # as the decimal that it was written as
            values = values.cast(pl.String).cast(pl.Float64)
        elif values.dtype.is_integer() and values.dtype not in (pl.UInt64, pl.Int128):
            values = values.cast(pl.Int64)  # or 3 - 5 would wrap around
        elif values.dtype in (pl.Decimal, pl.Categorical, pl.Enum):
            values = values.cast(pl.Float64 if values.dtype == pl.Decimal else pl.String)
        name = f"#{len(self._known)}"
        has_nan = values.dtype.is_float() and values.is_nan().any()
        self._known[name] = values.fill_nan(None) if has_nan else values
        return exp.column(name, quoted=True)

    def _value(self, node: exp.Expr) -> pl.Series:
        if isinstance(node, exp.Column):
            return self._known[node.name]
        used = {each.name: self._known[each.name] for each in node.find_all(exp.Column)}
        is_counted = _function(node) == "count" or isinstance(node, WINDOWS)  # which may name no column
        rows = pl.int_range(self._frame.height) if is_counted else pl.lit(0)
        frame = pl.select(rows.alias("#"), *(_broadcast(values).alias(name) for name, values in used.items()))
        is_strict = isinstance(node, (*ARITHMETIC, exp.Extract)) or _function(node) not in ("", *NULL_AWARE)
        if is_strict and any(values.dtype == pl.Null for values in used.values()):
            return pl.repeat(None, frame.height, dtype=pl.Null, eager=True)
        return frame.sql(f"SELECT ({written(node)}) AS value FROM self").to_series()

    def _column(self, node: exp.Column, is_label: bool) -> exp.Expr:
        values = self._frame[node.name].alias("")  # or a name like ^x$ would be taken for a pattern
        text, others = self._texts.get(node.name), _others(node)
        quoted = pl.Series([each.name for each in others if each.is_string], dtype=pl.String)
        is_equality = isinstance(node.parent, EQUALITIES)
        if is_taken_for_text(node) or (is_label and values.dtype.is_numeric()):
            for each in (each for each in others if each.is_number):
                each.replace(exp.Literal.string(each.sql()))
        elif quoted.is_empty() or not (
            values.dtype in (pl.String, pl.Categorical, pl.Enum)
            or (is_equality and values.dtype.is_numeric() and text is not None)  # a label '007' is not 7
            or _converted(quoted, values.dtype).has_nulls()
        ):
            self.by_value.add(node.name)
            return self._named(values)
        elif values.dtype.is_temporal() and not is_equality:
            raise SqlSlip(f"{node.name} holds dates. Write a date as '2026-01-31'.")
        return self._named(as_text(values) if text is None else text)

    def _rewritten(self, node: exp.Expr) -> exp.Expr:
        function = _function(node)
        if isinstance(node.parent, WINDOWS) and node.arg_key == "this":
            return node
        if isinstance(node, WINDOWS) and not self._across_rows:
            raise SqlSlip("it looks at other rows, as OVER does.")
        if isinstance(node, exp.Literal) and node.is_number and re.fullmatch(r"\d*\.\d*", node.name):
            return exp.Literal(this=f"{node.name}e0", is_string=False)
        if isinstance(node, exp.CurrentDate) or function in ("today", "current_date"):
            return self._named(pl.Series([self._now.date()]))
        if isinstance(node, exp.CurrentTimestamp) or function in NOW:
            return self._named(pl.Series([self._now]))
        if function in ("greatest", "least"):
            parts = [self._named(self._value(each)) for each in node.expressions]
            node = exp.Anonymous(this=function, expressions=parts)
            if gaps := [each.is_(exp.null()).not_() for each in parts if self._value(each).has_nulls()]:
                node = exp.case().when(exp.and_(*gaps), node)
        elif function in ("pow", "power") and node.expressions:  # whole numbers would overflow
            node.expressions[0].replace(self._named(self._value(node.expressions[0]) * 1.0))
        elif isinstance(node, exp.Mul):
            self._refuse_overflow(self._value(node.left), self._value(node.right))
        elif isinstance(node, exp.Add | exp.Sub):
            return self._sum(node)
        elif isinstance(node, COMPARISONS):
            self._compare_by_value(node)
        elif function and not self._across_rows:
            with suppress(pl.exceptions.PolarsError):
                if not pl.sql_expr(written(node)).meta.is_row_separable(schema=self._schema):
                    raise SqlSlip("it looks at other rows, as AVG does. Give the number itself.")
        is_whole = isinstance(node, (*ARITHMETIC, *COMPARISONS, *WINDOWS, exp.Anonymous, exp.Case, exp.Cast))
        return self._named(self._value(node)) if is_whole and not node.is_number else node

    @staticmethod
    def _refuse_overflow(left: pl.Series, right: pl.Series) -> None:
        if left.dtype.is_integer() and right.dtype.is_integer():
            product = _broadcast(left).cast(pl.Float64) * _broadcast(right)
            if pl.select((product.abs() >= 2.0**63).any()).item():
                raise SqlSlip("a product is too large for a whole number. Start it with 1.0 *.")

    @property
    def _schema(self) -> pl.Schema:
        return pl.Schema({name: values.dtype for name, values in self._known.items()})

    def _sum(self, node: exp.Add | exp.Sub) -> exp.Expr:
        if isinstance(node.right, exp.Interval):
            is_short = re.search(r"(?i)hour|minute|second", written(node.right))
            if is_short and (start := self._value(node.left)).dtype == pl.Date:
                node.left.replace(self._named(start.cast(MOMENT)))
            return self._named(self._value(node))
        left, right = self._value(node.left), self._value(node.right)
        dtypes = (left.dtype, right.dtype)
        if pl.Null in dtypes or not any(each in (pl.Date, pl.Datetime) for each in dtypes):
            return self._named(self._value(node))
        if isinstance(node, exp.Add) and left.dtype.is_numeric():
            left, right = right, left
        if right.dtype.is_numeric():
            step = (
                (right.cast(pl.Float64) * (DAY if isinstance(node, exp.Add) else -DAY))
                .round()
                .cast(pl.Duration("us"))
            )
            is_date = left.dtype == pl.Date and right.dtype.is_integer()
            moved = pl.select(_broadcast(left).cast(MOMENT) + _broadcast(step)).to_series()
            return self._named(moved.cast(pl.Date) if is_date else moved)
        if isinstance(node, exp.Add) or left.dtype.is_numeric():
            raise SqlSlip("a date may have days added to it, or days or a date taken from it.")
        for side in (node.left, node.right):
            if side.is_string and _converted(pl.Series([side.name]), MOMENT).has_nulls():
                raise SqlSlip("write a date as '2026-01-31'.")
        later, earlier = (_broadcast(_converted(each, MOMENT)) for each in (left, right))
        return self._named(pl.select(later - earlier).to_series())

    def _compare_by_value(self, node: exp.Expr) -> None:
        for each in list(node.iter_expressions()):
            if isinstance(each, exp.Interval):
                each.replace(self._named(self._value(each)))
        sides = list(node.iter_expressions())
        dtypes = [
            pl.String() if each.is_string else pl.Float64() if each.is_number else self._value(each).dtype
            for each in sides
        ]
        is_dated = any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes)
        is_counted = any(dtype.is_numeric() for dtype in dtypes)
        if is_dated and is_counted:
            raise SqlSlip("it compares a date with a number. Write a date in quotes, as '2026-01-31'.")
        if not (is_dated or is_counted or pl.Boolean in dtypes):
            return
        common: pl.DataType = MOMENT if is_dated else pl.Float64() if is_counted else pl.Boolean()
        for each, dtype in zip(sides, dtypes, strict=True):
            if dtype == common or dtype.is_numeric() or dtype == pl.Null:
                continue
            values = _converted(pl.Series([each.name]) if each.is_string else self._value(each), common)
            if each.is_string and values.has_nulls():
                raise SqlSlip(f"'{each.name}' is not a {'date like 2026-01-31' if is_dated else 'number'}.")
            each.replace(self._named(values))


def _broadcast(values: pl.Series) -> pl.Expr:
    return pl.lit(values).first() if len(values) == 1 else pl.lit(values)


def _converted(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype != pl.String:
        return values.cast(dtype)
    if dtype == pl.Boolean:
        return values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if not dtype.is_temporal():
        return values.cast(pl.Float64, strict=False)
    # A time alone falls on 1970-01-01, as it does in the data.
    text = values.str.replace("T", " ").str.replace(r"^(\d\d?:)", "1970-01-01 $1")
    text = text.str.replace(r"^(\d{4}-\d\d?)$", "$1-01").str.replace(r"^(\d{4}-\d\d?-\d\d?)$", "$1 00:00")
    text = text.str.replace(r"( \d\d?:\d\d)($|[Z +-])", "$1:00$2").str.replace(r"( [\d:.]+)$", "${1}Z")
    moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False)
    return moments.cast(MOMENT).set(~text.str.contains(r"^\d{4}-").fill_null(False), None)

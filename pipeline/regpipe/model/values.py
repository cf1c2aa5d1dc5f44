"""A formula's arithmetic, evaluated on a frame's columns. Missing and undefined values are NaN."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from regpipe.core import double
from regpipe.core.arrays import Floats, Ints
from regpipe.core.double import Double
from regpipe.formula import Call, Column, Node, Number, Operation, Variable
from regpipe.formula.functions import options
from regpipe.model.bases import orthogonal_powers, standardized
from regpipe.model.groups import GROUP
from regpipe.model.numbering import Numbers, numbered

MICROSECONDS_A_DAY = 86_400_000_000
MAX_EXACT_POWER = 30

Cells = tuple[Numbers, pl.DataFrame]

FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": lambda x: x * np.sign(x.real),  # unlike np.abs, it keeps the slope that a complex step carries
    "sin": np.sin,
    "cos": np.cos,
}
ARITHMETIC: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
EXACT: dict[str, Callable[[Double, Double], Double]] = {
    "+": double.add,
    "-": lambda a, b: double.add(a, b.negated()),
    "*": double.multiply,
}
COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def is_comparison(node: Node) -> bool:
    if isinstance(node, Call) and node.function in ("", "I"):
        return is_comparison(node.arguments[0])
    return isinstance(node, Operation) and node.operators[0] in COMPARISONS


def scale_calls(node: Node) -> list[Call]:
    """Inner calls first."""
    return [each for each in node.walk() if isinstance(each, Call) and each.function == "scale"]


@dataclass(frozen=True, eq=False, repr=False)
class Values:
    frame: pl.DataFrame
    group_of_row: Callable[[], Ints]  # costs a pass over the rows, and most formulas never ask
    constants: Mapping[str, Floats]  # of each scale() and poly(), by its label: (groups, constants)
    _columns: dict[str, Double] = field(default_factory=dict)
    _cells: dict[object, Cells] = field(default_factory=dict)

    def column(self, name: str) -> Double:
        if name not in self._columns:
            self._columns[name] = _as_numbers(self.frame[name])
        return self._columns[name]

    @np.errstate(all="ignore")
    def plain(self, node: Node) -> Floats:
        # Times and huge integers do not fit one float, and their differences would lose digits.
        return self._evaluate(node, any(self.column(name).low is not None for name in node.columns)).high

    def rounded_at(self, node: Node) -> Floats:
        """The size of the numbers whose rounding is in `node`: in y − x, more than that of the result."""
        match node:
            case Call("" | "I", (argument,)):
                return self.rounded_at(argument)
            case Operation(("+" | "-", *_), operands):
                return reduce(np.add, map(self.rounded_at, operands))
            case Column(name) if not self.frame.schema[name].is_float():
                return np.zeros(self.frame.height)
        return np.abs(self.plain(node))

    @np.errstate(all="ignore")
    def exact(self, node: Node) -> Double:
        """Sums, products and whole powers keep their rounding error, on which a polynomial's digits rest."""
        return self._evaluate(node, exactly=True)

    @np.errstate(all="ignore")
    def components(self, variable: Variable) -> list[Double]:
        """A numeric variable's design columns."""
        x = self.exact(variable.argument)
        if variable.kind == "poly" and not variable.raw:
            powers = orthogonal_powers(x, self.constants[variable.label], self.group_of_row())
            return [Double(power) for power in powers]
        return _powers(x, variable.degree)

    def cells(self, variable: Variable) -> Cells:
        """Each row's place in a table of the values that a factor has in each group; and that table.

        It has `.group`, the `.level` as R would print it, and the `.value` by which levels sort.
        """
        if (key := (variable, self.group_of_row)) not in self._cells:
            both = pl.DataFrame({GROUP: self.group_of_row(), ".value": self._factor(variable)})
            place, table = numbered(both, 1)
            self._cells[key] = place, table.with_columns(level_labels(table[".value"]).alias(".level"))
        return self._cells[key]

    def _factor(self, variable: Variable) -> pl.Series:
        if variable.column is not None:
            return self.frame[variable.column]
        value = pl.Series(self.plain(variable.argument)).fill_nan(None)
        return value.cast(pl.Boolean) if is_comparison(variable.argument) else value

    def _evaluate(self, node: Node, exactly: bool) -> Double:
        match node:
            case Column(name):
                return self.column(name)
            case Number(value):
                return Double(np.array([value], dtype=float))
            case Operation((sign,), (operand,)):
                inner = self._evaluate(operand, exactly)
                return inner.negated() if sign == "-" else inner
            case Operation(operators, operands):
                result = self._evaluate(operands[0], exactly)
                for operator, operand in zip(operators, operands[1:], strict=True):
                    if exactly and operator == "^" and (power := _whole_power(operand)):
                        result = _powers(result, power)[-1]
                    else:
                        result = _operate(result, operator, self._evaluate(operand, exactly), exactly)
                return result
            case Call("" | "I", (argument,)):
                return self._evaluate(argument, exactly)
            case Call("scale", (argument, *_)):
                x = self._evaluate(argument, exactly=True)
                return Double(standardized(x, self.constants[str(node)], self.group_of_row()))
            case Call(function, (argument, *_)):
                values = FUNCTIONS[function](self._evaluate(argument, exactly).rounded())
                return Double(values / np.log(base) if (base := options(node).get("base")) else values)
        raise TypeError(f"not an expression: {node}")


def level_labels(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Boolean:
        return values.cast(pl.String).str.to_uppercase()
    if values.dtype == pl.Float64:
        # R tells levels apart by 15 digits, so 0.1 + 0.2 and 0.3 are one level, as are 0 and -0.
        distinct = values.drop_nulls().unique()
        printed = np.char.mod("%.15g", distinct.to_numpy() + 0.0).tolist()
        return values.replace_strict(distinct, printed, default=None, return_dtype=pl.String)
    if values.dtype == pl.Float32:
        return level_labels(values.cast(pl.String).cast(pl.Float64))
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.strftime("%Y-%m-%d %H:%M:%S%.f")
    return values.dt.to_string("polars") if values.dtype == pl.Duration else values.cast(pl.String)


def _as_numbers(column: pl.Series) -> Double:
    """Dates and times become days since 1970."""
    if isinstance(column.dtype, pl.Datetime):
        microseconds = column.dt.epoch("us")
        days, rest = microseconds // MICROSECONDS_A_DAY, microseconds % MICROSECONDS_A_DAY
        # One float holds today's date only to a third of a microsecond.
        return double.add(_as_numbers(days), Double(_as_numbers(rest).high / MICROSECONDS_A_DAY))
    high = column.cast(pl.Float64, strict=False)
    if column.dtype.is_integer() and (np.abs(high.to_numpy()) > 2**53).any():
        low = column.cast(pl.Int128, strict=False) - high.cast(pl.Int128, strict=False)
        return Double(high.to_numpy(), low.cast(pl.Float64).fill_null(0).to_numpy())
    return Double(high.to_numpy())


def _whole_power(node: Node) -> int | None:
    return (
        int(node.value) if isinstance(node, Number) and node.value in range(1, MAX_EXACT_POWER + 1) else None
    )


def _powers(x: Double, degree: int) -> list[Double]:
    powers = [x]
    while len(powers) < degree:
        powers.append(double.multiply(powers[-1], x))
    return powers


def _operate(a: Double, operator: str, b: Double, exactly: bool) -> Double:
    if exactly and operator in EXACT:
        high, low = both = EXACT[operator](a, b)
        # The error term is NaN beside an infinity, which exp(-x) or 1 / x could still make finite.
        if low is None or (sound := np.isfinite(both.rounded())).all():
            return both
        return Double(np.where(sound, high, ARITHMETIC[operator](a.high, b.high)), np.where(sound, low, 0))
    if operator in ARITHMETIC:
        return Double(ARITHMETIC[operator](a.high, b.high))
    result = COMPARISONS.get(operator, np.power)(a.high, b.high)
    return Double(np.where(np.isnan(a.high) | np.isnan(b.high), np.nan, result))

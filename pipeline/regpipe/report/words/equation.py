"""The fit as an equation, and what its intercept stands for."""

from collections.abc import Iterator

import numpy as np

from regpipe.formula import Call, Column, Node, Number, Operation, Variable
from regpipe.model.values import Values
from regpipe.report.fitted import Group
from regpipe.report.groups import Record
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import MINUS, cell, digits_for, moment, number
from regpipe.report.words.labels import Labels
from regpipe.report.words.sentences import log_of
from regpipe.report.words.tables import r_squared

MOST_TERMS = 5
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def caption(shape: ModelKind, labels: Labels, group: Group) -> str:
    value = group.glance["r_squared"]
    explained = f"R² = {r_squared(value)}" if value is not None and group.glance["df"] else ""
    parts = equation(shape, labels, group), explained.replace(" ", "\N{NO-BREAK SPACE}")
    return "\N{EM SPACE}".join(filter(None, parts))


def equation(shape: ModelKind, labels: Labels, group: Group) -> str:
    """With enough digits to give the fitted values, though large terms may cancel."""
    rows = [row for row in group.coefficients if row["estimate"] is not None]
    if not rows or not _has_equation(shape, group):
        return ""
    values = Values(group.drawn, lambda: np.zeros(group.drawn.height, np.intp), {})
    misses, response = (group.drawn[name].to_numpy() for name in (".resid", ".response"))
    precision = float(np.abs(misses).mean() if group.glance["sigma"] else np.ptp(response) / 100)
    parts = []
    for row in rows:
        powers = _powers(shape, group, row)
        column = np.prod([values.plain(variable.argument) ** power for variable, power in powers], axis=0)
        size, reach = abs(row["estimate"]), float(np.abs(column).max())
        factors = [
            number(size, digits_for(size, reach and precision / reach)),
            *(_raised(labels, variable.argument, power) for variable, power in powers),
        ]
        parts.append(f"{MINUS if row['estimate'] < 0 else '+'}\N{NO-BREAK SPACE}{' × '.join(factors)}")
    parts[0] = parts[0].replace("\N{NO-BREAK SPACE}", "", 1).removeprefix("+")
    parts += [f"+ {labels.name(offset)}" for offset in shape.formula.offsets]
    return f"{labels.name(shape.formula.response)} = {' '.join(parts)}"


def remarks(shape: ModelKind, labels: Labels, group: Group) -> Iterator[str]:
    dated = any(map(labels.is_dated, shape.number_columns)) or labels.is_dated(shape.formula.response)
    if dated and _has_equation(shape, group):
        yield "The equation counts dates in days since 1970-01-01 UTC."
    if not shape.formula.intercept or not group.cells:
        return
    for column in shape.number_columns:
        origin, (low, high) = _origin(shape, column), group.extent(column)
        if origin is not None and low < high and not low <= origin <= high:
            dated = labels.is_dated(column)
            digits = digits_for(max(-low, high), (high - low) / 10)
            at, start, end = (
                moment(each) if dated else cell(float(each), digits) for each in (origin, low, high)
            )
            yield (
                f"The intercept refers to {labels.name(column)} = {at}, outside the data "
                f"({start} to {end}{'' if dated else labels.suffix(column)}), so it only places the "
                f"{'line' if shape.is_straight else 'fit'}."
            )
            return


def _has_equation(shape: ModelKind, group: Group) -> bool:
    """Only where a reader could work it out from the raw columns."""
    formula = shape.formula
    nodes = (formula.response, *formula.offsets, *(variable.argument for variable in formula.variables))
    scaled = any(
        isinstance(each, Call) and each.function == "scale" for node in nodes for each in node.walk()
    )
    bases = any(
        variable.kind == "poly" and (not variable.raw or len(term.variables) > 1)
        for term in formula.terms
        for variable in term.variables
    )
    return (
        bool(formula.terms)
        and len(group.coefficients) <= MOST_TERMS
        and not (shape.factors or scaled or bases)
    )


def _powers(shape: ModelKind, group: Group, row: Record) -> list[tuple[Variable, int]]:
    """What a coefficient multiplies. Only a raw polynomial has several coefficients in one term."""
    if (index := row[".term_index"]) is None:
        return []
    power = 1 + group.of_term(index).index(row)
    return [(variable, power) for variable in shape.formula.terms[index].variables]


def _raised(labels: Labels, node: Node, power: int) -> str:
    if power == 1 and (whole := _whole_power(node)):
        node, power = whole
    name = f"({labels.name(node)})" if isinstance(node, Operation) else labels.name(node)
    return name if power == 1 else name + str(power).translate(SUPERSCRIPTS)


def _whole_power(node: Node) -> tuple[Column, int] | None:
    match node:
        case Call("I", (Operation(("^",), (Column() as base, Number(power))),)) if power in range(1, 10):
            return base, int(power)
    return None


def _origin(shape: ModelKind, column: str) -> int | None:
    """The value of a column at which all that is made of it is zero, if there plainly is one."""
    origins: set[int | None] = {None for node in shape.formula.offsets if column in node.columns}
    for variable in shape.formula.variables:
        if column not in (node := variable.argument).columns:
            continue
        if variable in shape.factors or (variable.kind == "poly" and not variable.raw):
            return None
        origins.add(0 if isinstance(node, Column) or _whole_power(node) else 1 if log_of(node) else None)
    return origins.pop() if len(origins) == 1 else None

"""A fit in plain words. A sentence claims no cause, and is left out unless it is true of the model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from regpipe.formula import Call, Column, Node, Term, Variable
from regpipe.formula.functions import options
from regpipe.model.own_units import LOG_BASES
from regpipe.report.fitted import Group
from regpipe.report.groups import Record
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import (
    interval,
    number,
    p_clause,
    percent,
    within,
)
from regpipe.report.words.labels import Labels
from regpipe.report.words.tables import whole

MOST_SENTENCES = 6
SPANS = {"day": 1, "hour": 1 / 24, "minute": 1 / 1_440, "second": 1 / 86_400}


def log_of(node: Node) -> tuple[Column, float] | None:
    """The column and the base, if `node` is the logarithm of a bare column."""
    if isinstance(node, Call) and node.function in LOG_BASES and isinstance(node.arguments[0], Column):
        return node.arguments[0], options(node).get("base", LOG_BASES[node.function])
    return None


@dataclass(frozen=True)
class Wording:
    shape: ModelKind
    labels: Labels
    group: Group

    def sentences(self) -> list[str]:
        # Without one of the terms, the others are no longer "held equal", and references shift.
        if any(row["estimate"] is None for row in self.group.coefficients):
            return []
        glance = self.group.glance
        varies = glance["sigma"] if self.shape.model.is_huber else glance["r_squared"] is not None
        if self.shape.formula.terms and not varies:
            return []
        if not self.shape.formula.terms:
            return [*self._means(self.group.coefficients), *self._test()]
        effects = [each for index in range(len(self.shape.formula.terms)) for each in self._term(index)]
        if len(effects) > MOST_SENTENCES:
            rest = "The table of coefficients has the other comparisons."
            effects = self._extremes() or [*effects[: MOST_SENTENCES - 1], rest]
        return [*self._test(), *effects, *self._curved()]

    def _term(self, index: int) -> Iterator[str]:
        formula = self.shape.formula
        term = formula.terms[index]
        rows = self.group.of_term(index)
        numeric = [variable for variable in term.variables if variable not in self.shape.factors]
        if len(term.variables) == 2 and len(numeric) == 1:
            yield from self._slopes_by_level(term, numeric[0], rows)
        if len(term.variables) > 1 or (condition := self._condition(index)) is None:
            return
        variable = term.variables[0]
        held = self._held_equal(variable)
        if numeric:
            if step := self._step(variable):
                for row in rows:
                    yield _opened(condition, f"where {step[0]}{held}, {self._difference(row, step[1])}")
        elif all(row["reference"] is not None for row in rows):
            for row in rows:
                contrast = f"{self._factor(variable)} is {row['.levels'][0]} rather than {row['reference']}"
                yield _opened(condition, f"where {contrast}{held}, {self._difference(row)}")
        elif len(formula.terms) == 1:
            yield from self._means(rows)

    def _condition(self, index: int) -> str | None:
        """The levels at which a main effect holds; None if no plain statement of it is true."""
        formula = self.shape.formula
        (variable,) = formula.terms[index].variables
        if self.shape.shares_columns(variable):
            return None
        partners: dict[Variable, None] = {}
        for other, term in enumerate(formula.terms):
            if other == index or variable not in term.variables:
                continue
            if any(each not in self.shape.factors for each in term.variables if each != variable):
                return None
            factors = [each for each in term.variables if each in self.shape.factors]
            # The interaction must vanish at its factors' reference levels.
            for row in self.group.of_term(other):
                levels = row[".levels"]
                if len(levels) != len(factors) or not all(
                    level != self.group.references.get(factor.label, level)
                    for factor, level in zip(factors, levels, strict=True)
                ):
                    return None
            partners |= dict.fromkeys(each for each in factors if each != variable)
        if any(partner.label not in self.group.references for partner in partners):
            return None
        return " and ".join(f"{self._factor(each)} {self.group.references[each.label]}" for each in partners)

    def _slopes_by_level(self, term: Term, variable: Variable, rows: list[Record]) -> Iterator[str]:
        """For x:f, whose coefficients are slopes if x has no term of its own, and else gaps between them."""
        formula = self.shape.formula
        (factor,) = (each for each in term.variables if each != variable)
        others = [each for each in formula.terms if variable in each.variables and each != term]
        if not (step := self._step(variable)) or self.shape.shares_columns(variable):
            return
        reference = self.group.references.get(factor.label)
        for row in rows:
            if not row[".levels"]:
                return
            level = f"{self._factor(factor)} {row['.levels'][0]}"
            if not others:
                held = self._held_equal(variable)
                yield _opened(level, f"where {step[0]}{held}, {self._difference(row, step[1])}")
            elif others == [Term((variable,))] and all(reference not in each[".levels"] for each in rows):
                slope = f"the slope on {self.labels.name(variable.argument)}"
                gap = self._compared(row["estimate"], row["conf_low"], row["conf_high"], "")
                yield _opened(level, f"{slope} is {gap[0]} than for {reference}{gap[1]}")

    def _held_equal(self, variable: Variable) -> str:
        formula = self.shape.formula
        named = {each for term in formula.terms if variable in term.variables for each in term.variables}
        alone = named == set(formula.variables) and not formula.offsets
        return "" if alone else " and the other predictors are the same"

    def _step(self, variable: Variable) -> tuple[str, float] | None:
        """A difference in the predictor, and how many units of the variable that is."""
        node = variable.argument
        if variable.kind != "value":
            return None
        if logged := log_of(node):
            return f"{self.labels.name(logged[0])} is twice as high", math.log(2, logged[1])
        if isinstance(node, Call) and node.function == "scale" and not options(node):
            return f"{self.labels.name(node.arguments[0])} is one standard deviation higher", 1
        if self.labels.is_dated(node):
            low, high = self.group.extent(node.columns[0])
            span = next((name for name, days in SPANS.items() if 2 * days <= high - low), "day")
            span = "day" if low % 1 == high % 1 == 0 else span
            return f"{self.labels.name(node)} is one {span} later", SPANS[span]
        unit = self.labels.suffix(node)
        return f"{self.labels.name(node)} is {f'1{unit} higher' if unit else 'higher by 1'}", 1

    def _difference(self, row: Record, step: float = 1) -> str:
        response = self.shape.formula.response
        values = [
            None if row[key] is None else row[key] * step for key in ("estimate", "conf_low", "conf_high")
        ]
        logged = log_of(response)
        if logged and all(abs(value * math.log(logged[1])) < 7 for value in values if value is not None):
            rate = math.log(logged[1])
            estimate, low, high = (
                None if value is None else math.expm1(value * rate) * 100 for value in values
            )
            size, bounds = self._compared(estimate, low, high, "%")
            return f"{self.labels.name(logged[0])} is typically {size}{bounds}"
        unit = "\N{NO-BREAK SPACE}days" if self.labels.is_dated(response) else self.labels.suffix(response)
        size, bounds = self._compared(values[0], values[1], values[2], unit)
        usually = "typically" if self.shape.model.is_huber else "on average"
        return f"{self.labels.name(response)} is {usually} {size}{bounds}"

    def _compared(
        self, estimate: float | None, low: float | None, high: float | None, unit: str
    ) -> tuple[str, str]:
        """An estimate as "3 g higher", and the rest of its sentence."""
        assert estimate is not None
        margin = None if low is None or high is None else abs(high - low) / 2

        def worded(value: float) -> str:
            return f"{within(abs(value), margin)}{unit} {'lower' if value < 0 else 'higher'}"

        size = worded(estimate) if estimate else "no higher or lower"
        if low is None or high is None or low == high:
            return size, "."
        low, high = sorted((low, high))
        # In a list of comparisons, the short name keeps each to a line.
        name = "confidence interval" if len(self.group.coefficients) < 4 else "interval"
        level = f"{percent(self.shape.model.level)} {name}"
        if low <= 0 <= high:
            return size, f" ({level}: {worded(low)} to {worded(high)}, so the direction is not settled)."
        near, far = sorted((low, high), key=abs)
        return size, f" ({level}: {within(abs(near), margin)} to {worded(far)})."

    def _means(self, rows: list[Record]) -> Iterator[str]:
        formula = self.shape.formula
        if formula.offsets or self.labels.is_dated(formula.response):
            return
        mean = self._mean
        unit = self.labels.suffix(formula.response)
        for row in rows:
            level = f"{self._factor(formula.variables[0])} {row['.levels'][0]}" if row[".levels"] else ""
            size = within(row["estimate"], row["std_error"]) + unit
            bounds = f"{percent(self.shape.model.level)} confidence interval: "
            bounds += interval(row["conf_low"], row["conf_high"]) + unit
            end = f" ({bounds})." if row["std_error"] else "."
            yield _opened(level, f"the {mean} of {self.labels.name(formula.response)} is {size}{end}")

    def _extremes(self) -> list[str]:
        """For one factor with too many levels to go through."""
        formula, rows = self.shape.formula, self.group.coefficients
        if len(formula.variables) > 1 or formula.offsets or self.labels.is_dated(formula.response):
            return []
        means = {row[".levels"][0]: row["estimate"] for row in rows if row[".levels"]}
        if formula.intercept:
            means = {rows[1]["reference"]: 0.0, **means}
        base, gap = rows[0]["estimate"] * formula.intercept, max(means.values()) - min(means.values())
        low, high = (
            f"{within(base + means[level], gap / 10)}{self.labels.suffix(formula.response)} for {level}"
            for level in (min(means, key=means.__getitem__), max(means, key=means.__getitem__))
        )
        mean = self._mean
        return [f"The {mean} of {self.labels.name(formula.response)} ranges from {low} to {high}."]

    def _test(self) -> Iterator[str]:
        """The names that these models go by elsewhere."""
        model, formula, glance = self.shape.model, self.shape.formula, self.group.glance
        if model.weights or model.standard_errors != "classical" or formula.offsets or not formula.intercept:
            return
        last, df = self.group.coefficients[-1], whole(glance["df_residual"])
        if last["p_value"] is None or model.is_huber:
            return
        t_test = f"t = {number(last['statistic'])} on {df} df, {p_clause(last['p_value'])}."
        if not formula.terms:
            yield f"One-sample t-test against a mean of 0: {t_test}"
        elif len(formula.variables) > 1 or not self.shape.factors or glance["p_value"] is None:
            return
        elif len(self.group.coefficients) == 2:
            yield f"Two-sample t-test with equal variances: {t_test}"
        else:
            differ = glance["p_value"] < 1 - model.level
            yield (
                f"One-way ANOVA: the means of {self.labels.name(formula.response)} "
                f"{'differ' if differ else 'do not clearly differ'} by {self._factor(formula.variables[0])} "
                f"(F = {number(glance['statistic'])} on {whole(glance['df'])} and {df} df, "
                f"{p_clause(glance['p_value'])})."
            )

    def _curved(self) -> Iterator[str]:
        formula = self.shape.formula
        if self.shape.is_curve and (len(formula.terms) > 1 or any(v.degree > 1 for v in formula.variables)):
            name = self.labels.name(self.shape.number_columns[0])
            yield f"Several terms depend on {name}, so no one coefficient is the slope: see the plot."

    @property
    def _mean(self) -> str:
        model = self.shape.model
        return "resistant mean" if model.is_huber else "weighted mean" if model.weights else "mean"

    def _factor(self, variable: Variable) -> str:
        return self.labels.name(variable.argument)


def _opened(levels: str, clause: str) -> str:
    return f"For {levels}, {clause}" if levels else clause[0].upper() + clause[1:]

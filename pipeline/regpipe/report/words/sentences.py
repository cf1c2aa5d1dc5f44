"""A fit in plain words. A sentence claims no cause, and is left out unless it is true of the model."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from regpipe.formula import Call, Column, Node, Term, Variable
from regpipe.formula.functions import options
from regpipe.model.own_units import LOG_BASES
from regpipe.report.fitted import Group
from regpipe.report.groups import Record
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import (
    POOR_FIT,
    p_clause,
    percent,
    spoken,
    spoken_interval,
    statistic,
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


def poor_fit(shape: ModelKind, labels: Labels, group: Group) -> str:
    explained = group.glance["r_squared"]
    if not group.glance["df"] or explained is None or explained >= POOR_FIT:
        return ""
    share = "under 1%" if explained < 0.01 else f"only {explained:.0%}"
    return (
        f"The {'line' if shape.is_straight else 'model'} explains {share} of the variation in "
        f"{labels.name(shape.formula.response)}, so it says little about any one row."
    )


@dataclass(frozen=True)
class _Step:
    """A difference in a predictor."""

    predictor: str
    words: str  # "per mm of Length"
    size: float = 1  # in units of the variable


@dataclass(frozen=True)
class _Effect:
    """A difference in the response, in its unit or in per cent."""

    response: str
    usually: str
    unit: str
    estimate: float
    low: float | None
    high: float | None

    @property
    def is_unclear(self) -> bool:
        return (
            self.low <= 0 <= self.high
            if self.low is not None and self.high is not None
            else not self.estimate
        )

    @property
    def size(self) -> str:
        return spoken(abs(self.estimate), self.low, self.high) + self.unit

    def interval(self, level: str) -> str:
        """Of the size, where the sentence gives the direction; else with signs."""
        if self.low is None or self.high is None or self.low == self.high:
            return ""
        low, high = (self.low, self.high) if self.is_unclear else sorted(map(abs, (self.low, self.high)))
        return f"{level} {spoken_interval(low, high, '%' * (self.unit == '%'))}"

    def unclear(self, per: str, level: str) -> str:
        estimate = spoken(self.estimate, self.low, self.high) + self.unit
        return _bracketed(f"estimate {estimate}{per}", self.interval(level))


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
        by_term = [list(self._term(index)) for index in range(len(self.shape.formula.terms))]
        effects = [each for own in by_term for each in own]
        if len(effects) > MOST_SENTENCES:
            # A few of a factor's many levels would seem to be the ones that matter.
            short = [each for own in by_term if len(own) < MOST_SENTENCES - 2 for each in own]
            rest = f"The table of coefficients has the {'other ' * bool(short)}comparisons."
            effects = self._extremes() or [*short[: MOST_SENTENCES - 1], rest]
        return [*effects, *self._curved(), *self._test()]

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
                    yield _opened(condition, self._trend(row, step, held))
        elif all(row["reference"] is not None for row in rows):
            for row in rows:
                yield _opened(condition, self._contrast(row, self._factor(variable), held))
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
                yield _opened(level, self._trend(row, step, self._held_equal(variable)))
            elif others == [Term((variable,))] and all(reference not in each[".levels"] for each in rows):
                slope = f"the slope on {self.labels.name(variable.argument)}"
                gap = _Effect("", "", "", row["estimate"], row["conf_low"], row["conf_high"])
                if gap.is_unclear:
                    ending = (
                        f"does not clearly differ from that for {reference}{gap.unclear('', self._level)}"
                    )
                else:
                    ending = f"is {gap.size} {_way(gap)} than for {reference}"
                    ending += _bracketed(gap.interval(self._level))
                yield _opened(level, f"{slope} {ending}.")

    def _held_equal(self, variable: Variable) -> str:
        formula = self.shape.formula
        named = {each for term in formula.terms if variable in term.variables for each in term.variables}
        alone = named == set(formula.variables) and not formula.offsets
        return "" if alone else ", other predictors being equal"

    def _step(self, variable: Variable) -> _Step | None:
        node = variable.argument
        if variable.kind != "value":
            return None
        if logged := log_of(node):
            name = self.labels.name(logged[0])
            return _Step(name, f"for each doubling of {name}", math.log(2, logged[1]))
        if isinstance(node, Call) and node.function == "scale" and not options(node):
            name = self.labels.name(node.arguments[0])
            return _Step(name, f"per standard deviation of {name}")
        name = self.labels.name(node)
        if self.labels.is_dated(node):
            low, high = self.group.extent(node.columns[0])
            span = next((name for name, days in SPANS.items() if 2 * days <= high - low), "day")
            span = "day" if low % 1 == high % 1 == 0 else span
            return _Step(
                name, f"per {span}" + f" of {name}" * (len(self.shape.number_columns) > 1), SPANS[span]
            )
        return _Step(name, self.labels.per(node))

    def _effect(self, row: Record, step: float = 1) -> _Effect:
        response = self.shape.formula.response
        values = [
            None if row[key] is None else row[key] * step for key in ("estimate", "conf_low", "conf_high")
        ]
        if (logged := log_of(response)) and all(
            abs((each or 0) * math.log(logged[1])) < 7 for each in values
        ):
            values = [each and math.expm1(each * math.log(logged[1])) * 100 for each in values]
            name, usually, unit = self.labels.name(logged[0]), "typically", "%"
        else:
            name, usually = (
                self.labels.name(response),
                "typically" if self.shape.model.is_huber else "on average",
            )
            unit = (
                "\N{NO-BREAK SPACE}days" if self.labels.is_dated(response) else self.labels.suffix(response)
            )
        estimate, low, high = values
        if low is not None and high is not None:
            low, high = sorted((low, high))
        return _Effect(name, usually, unit, estimate or 0, low, high)

    def _trend(self, row: Record, step: _Step, held: str) -> str:
        effect = self._effect(row, step.size)
        if effect.is_unclear:
            figures = effect.unclear(f" {step.words}", self._level)
            return f"there is no clear trend in {effect.response} with {step.predictor}{held}{figures}."
        change = f"{'falls' if effect.estimate < 0 else 'rises'} by {effect.size} {step.words}"
        return (
            f"{effect.usually}, {effect.response} {change}{held}{_bracketed(effect.interval(self._level))}."
        )

    def _contrast(self, row: Record, factor: str, held: str) -> str:
        effect, level, reference = self._effect(row), f"{factor} {row['.levels'][0]}", row["reference"]
        if effect.is_unclear:
            ending = f"{level} against {reference}{held}{effect.unclear('', self._level)}"
            return f"there is no clear difference in {effect.response} for {ending}."
        gap = f"{effect.size} {_way(effect)} for {level} than for {reference}"
        return (
            f"{effect.usually}, {effect.response} is {gap}{held}{_bracketed(effect.interval(self._level))}."
        )

    @property
    def _level(self) -> str:
        # In a list of comparisons, the short name keeps each to a line.
        name = "confidence interval" if len(self.group.coefficients) < 4 else "interval"
        return f"{percent(self.shape.model.level)} {name}"

    def _means(self, rows: list[Record]) -> Iterator[str]:
        formula = self.shape.formula
        if formula.offsets or self.labels.is_dated(formula.response):
            return
        unit = self.labels.suffix(formula.response)
        for row in rows:
            level = f"{self._factor(formula.variables[0])} {row['.levels'][0]}" if row[".levels"] else ""
            low, high = row["conf_low"], row["conf_high"]
            size = spoken(row["estimate"], low, high) + unit
            end = f" ({self._level} {spoken_interval(low, high)})." if row["std_error"] else "."
            yield _opened(level, f"the {self._mean} of {self.labels.name(formula.response)} is {size}{end}")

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
            f"{spoken(base + means[level], 0, gap)}{self.labels.suffix(formula.response)} for {level}"
            for level in (min(means, key=means.__getitem__), max(means, key=means.__getitem__))
        )
        return [f"The {self._mean} of {self.labels.name(formula.response)} ranges from {low} to {high}."]

    def _test(self) -> Iterator[str]:
        """The names that these models go by elsewhere."""
        model, formula, glance = self.shape.model, self.shape.formula, self.group.glance
        if model.weights or model.standard_errors != "classical" or formula.offsets or not formula.intercept:
            return
        last, df = self.group.coefficients[-1], whole(glance["df_residual"])
        if last["p_value"] is None or model.is_huber:
            return
        t_test = f"t = {statistic(last['statistic'])} on {df} df, {p_clause(last['p_value'])}."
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
                f"(F = {statistic(glance['statistic'])} on {whole(glance['df'])} and {df} df, "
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


def _way(effect: _Effect) -> str:
    return "lower" if effect.estimate < 0 else "higher"


def _bracketed(*figures: str) -> str:
    return f" ({'; '.join(filter(None, figures))})" if any(figures) else ""


def _opened(levels: str, clause: str) -> str:
    """A clause never starts with a name from the data, whose case must be kept."""
    if not levels:
        return clause[0].upper() + clause[1:]
    return f"For {levels}, {re.sub('^(on average|typically), ', '', clause)}"

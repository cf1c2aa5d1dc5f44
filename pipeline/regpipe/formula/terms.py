"""Syntax tree -> the model's terms, expanded, ordered and named as by R's `terms()`."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

from regpipe.formula.functions import checked, options
from regpipe.formula.parser import parse
from regpipe.formula.syntax import Call, Column, FormulaError, Node, Number, Operation

MAX_TERMS = 1_000
TERM_OPERATORS = ("+", "-", ":", "*", "/", "%in%")


@dataclass(frozen=True)
class Variable:
    """One thing that terms are made of: `x`, `log(x)`, `factor(g)`, `poly(x, 2)`."""

    label: str
    kind: Literal["value", "factor", "poly"]  # a value is a factor too if it holds text or true/false
    argument: Node
    degree: int = 1
    raw: bool = False

    @property
    def column(self) -> str | None:
        """The column, where the argument is nothing more than one."""
        return self.argument.name if isinstance(self.argument, Column) else None


@dataclass(frozen=True)
class Term:
    variables: tuple[Variable, ...]

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)


@dataclass(frozen=True)
class Formula:
    response: Node
    intercept: bool
    terms: tuple[Term, ...]
    variables: tuple[Variable, ...]  # those that the terms use
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...]  # named and then taken out, as z in `x + z - z`; R still drops its missing rows

    @property
    def predictor_columns(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        nodes = (*(variable.argument for variable in self.variables), *self.offsets)
        return tuple(dict.fromkeys(column for node in nodes for column in node.columns))


def parse_formula(text: str) -> Formula:
    text = unicodedata.normalize("NFC", text)
    if text.lstrip().startswith("~"):
        raise FormulaError('The response is missing before ~, as in "y ~ x".', text, text.index("~"))
    tree = parse(text)
    if not isinstance(tree, Operation) or tree.operators != ("~",):
        raise FormulaError(
            'A formula has one ~ between the response and the predictors, as in "y ~ x".', text
        )
    response = checked(tree.operands[0], text)
    if not response.columns:
        raise FormulaError("The response must use a column.", text, response.place)
    expansion = _Expansion(text, response)
    sets = sorted(expansion.terms(tree.operands[1]), key=len)
    if not sets and not expansion.intercept:
        raise FormulaError("The formula leaves nothing to estimate.", text, tree.place)
    named, used = list(expansion.variables), frozenset().union(*sets)
    return Formula(
        response,
        expansion.intercept,
        tuple(Term(tuple(named[index] for index in sorted(each))) for each in sets),
        tuple(named[index] for index in sorted(used)),
        tuple(expansion.offsets),
        tuple(variable.argument for index, variable in enumerate(named) if index not in used),
    )


def parse_weights(text: str) -> Node:
    """Arithmetic on columns."""
    text = unicodedata.normalize("NFC", text)
    node = checked(parse(text), text)
    if not node.columns:
        raise FormulaError("The weights must use a column.", text)
    return node


Terms = list[frozenset[int]]  # each term is a set of variables, numbered as they first appear


class _Expansion:
    def __init__(self, text: str, response: Node) -> None:
        self.text, self.response = text, response
        self.variables: dict[Variable, int] = {}
        self.offsets: dict[Node, None] = {}
        self.intercept = True

    def fail(self, problem: str, node: Node) -> FormulaError:
        return FormulaError(problem, self.text, node.place)

    def terms(self, node: Node, adding: bool = True, alone: bool = True) -> Terms:
        """`adding` is false under a minus, and `alone` is false inside an interaction."""
        match node:
            case Number(value=0 | 1) if alone:
                self.intercept = adding == bool(node.value)
                return []
            case Number():
                raise self.fail("Only 0 and 1 can be terms. Put arithmetic inside I(), as in I(2 * x).", node)
            case Call(function="", arguments=(inner,)):
                return self.terms(inner, adding, alone)
            case Operation(operators=(sign,), operands=(inner,)):
                terms = self.terms(inner, adding == (sign == "+"), alone)
                return terms if sign == "+" else []
            case Operation(operators=("^",), operands=(base, power)):
                return self.power(self.terms(base, adding, False), power)
            case Operation(operators=(operator, *_)) if operator not in TERM_OPERATORS:
                raise self.fail(f'"{operator}" cannot join terms. A comparison goes inside I().', node)
            case Operation(operators, operands):
                alone = alone and operators[0] in "+-"
                terms = self.terms(operands[0], adding, alone)
                for operator, operand in zip(operators, operands[1:], strict=True):
                    others = self.terms(operand, adding == (operator != "-"), alone)
                    terms = self.combine(terms, operator, others, node)
                return terms
        return self.variable(node, adding and alone)

    def combine(self, left: Terms, operator: str, right: Terms, node: Node) -> Terms:
        match operator:
            case "+":
                terms = left + right
            case "-":
                terms = [term for term in left if term not in right]
            case ":":
                terms = [a | b for a in left for b in right]
            case "*":
                terms = left + right + [a | b for a in left for b in right]
            case "/":
                terms = left + [term.union(*left) for term in right]
            case _:  # %in%
                terms = [term.union(*right) for term in left]
        terms = list(dict.fromkeys(terms))
        if len(terms) > MAX_TERMS:
            raise self.fail(f"The formula expands past the limit of {MAX_TERMS:,} terms.", node)
        return terms

    def power(self, base: Terms, power: Node) -> Terms:
        if not isinstance(power, Number) or power.value < 1 or power.value % 1:
            raise self.fail("A power of terms is a whole number. For arithmetic, write I(x^0.5).", power)
        terms = base
        for _ in range(min(int(power.value), len(base)) - 1):
            terms = self.combine(base, ":", terms, power)
        return terms

    def variable(self, node: Node, summand: bool) -> Terms:
        node = checked(node, self.text, whole_term=True)
        if not node.columns:
            raise self.fail("A term must use a column.", node)
        if node == self.response:
            raise self.fail("The response cannot also be a predictor.", node)
        match node:
            case Call(function="offset"):
                if not summand:
                    raise self.fail("offset() can only be added to the other terms.", node)
                self.offsets[node.arguments[0]] = None
                return []
            case Call(function="factor" | "as.factor"):
                variable = Variable(str(node), "factor", node.arguments[0])
            case Call(function="poly"):
                given = options(node)
                degree, raw = int(given.get("degree", 1)), bool(given.get("raw"))
                variable = Variable(str(node), "poly", node.arguments[0], degree, raw)
            case _:
                variable = Variable(str(node), "value", node)
        return [frozenset([self.variables.setdefault(variable, len(self.variables))])]

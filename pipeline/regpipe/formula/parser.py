"""Text -> syntax tree, with R's precedence."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from regpipe.formula.syntax import PLAIN_NAME, Call, Column, FormulaError, Node, Number, Operation

MAX_LENGTH = 10_000
MAX_DEPTH = 50

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
SIGN = 7
PRECEDENCE = {
    "~": 1,
    **dict.fromkeys(COMPARISONS, 2),
    "+": 3,
    "-": 3,
    "*": 4,
    "/": 4,
    "%in%": 5,
    ":": 6,
    "^": 8,
}
CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "pi": math.pi}
SPELLINGS = {"**": "^", "\N{MINUS SIGN}": "-"}
HINTS = {
    "&": "For both of two conditions, write I((x > 1) * (z > 1)).",
    "|": "To fit each group on its own, set model.group_by.",
    "$": "Name the column alone.",
    **dict.fromkeys("'\"", "A text column is a factor as it stands, and a name with spaces takes backticks."),
}

TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)"
    rf"|(?P<name>{PLAIN_NAME.pattern})|`(?P<quoted>[^`]+)`"
    r"|(?P<symbol>\*\*|%in%|[<>=!]=|\S))"
)


class Token(NamedTuple):
    kind: str
    text: str
    place: int


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    parser = _Parser(unicodedata.normalize("NFC", text))
    tree = parser.expression(0, 0)
    parser.expect("")
    return tree


def _tokens(text: str) -> Iterator[Token]:
    for found in TOKEN.finditer(text.rstrip()):
        kind = found.lastgroup or ""
        spelled = SPELLINGS.get(found[kind], found[kind]) if kind == "symbol" else found[kind]
        yield Token(kind, spelled, found.start(kind) - (kind == "quoted"))
    yield Token("symbol", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.ahead = list(_tokens(text))[::-1]

    @property
    def symbol(self) -> str:
        """The next token, if it is a symbol; the end is the empty symbol."""
        return self.ahead[-1].text if self.ahead[-1].kind == "symbol" else "word"

    def fail(self, problem: str) -> FormulaError:
        return FormulaError(problem, self.text, self.ahead[-1].place)

    def expect(self, symbol: str) -> None:
        if self.symbol == symbol:
            self.ahead.pop()
        elif self.symbol == "":
            raise self.fail("A closing parenthesis is missing.")
        elif self.symbol == "=":
            raise self.fail('A formula has ~ between the response and the predictors, not =, as in "y ~ x".')
        else:
            raise self.unexpected()

    def unexpected(self) -> FormulaError:
        if self.symbol == "":
            return self.fail("The formula ends too soon.")
        if self.symbol in HINTS:
            return self.fail(f"{self.symbol} is not part of formulas. {HINTS[self.symbol]}")
        return self.fail(
            f'"{self.ahead[-1].text}" is not expected here. '
            "Put a column name with spaces or signs between backticks, as in `body mass (g)`."
        )

    def expression(self, above: int, depth: int) -> Node:
        """Reads on while operators bind tighter than `above`."""
        if depth > MAX_DEPTH:
            raise self.fail(f"The formula is nested deeper than the limit of {MAX_DEPTH}.")
        left = self.operand(depth)
        while (level := PRECEDENCE.get(self.symbol, 0)) > above:
            place, operators, operands = self.ahead[-1].place, [], [left]
            while PRECEDENCE.get(self.symbol) == level:
                operators.append(self.ahead.pop().text)
                # Powers group from the right, so each one nests.
                nests = operators[-1] == "^"
                operands.append(self.expression(SIGN if nests else level, depth + nests))
            left = Operation(tuple(operators), tuple(operands), place=place)
        return left

    def operand(self, depth: int) -> Node:
        if self.symbol not in ("word", "(", "+", "-"):
            raise self.unexpected()
        kind, text, place = self.ahead.pop()
        if kind == "number":
            if not math.isfinite(value := float(text.rstrip("L"))):
                raise FormulaError("This number is too large.", self.text, place)
            return Number(value, place=place)
        if kind == "quoted":
            return Column(text, place=place)
        if kind == "name" and self.symbol == "(":
            self.ahead.pop()
            return self.call(text, place, depth)
        if kind == "name":
            return (
                Number(CONSTANTS[text], text, place=place) if text in CONSTANTS else Column(text, place=place)
            )
        if text == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return Call("", (inner,), place=place)
        return Operation((text,), (self.expression(SIGN, depth + 1),), place=place)

    def call(self, function: str, place: int, depth: int) -> Call:
        arguments, keywords = [], []
        while True:
            keyword = None
            if self.ahead[-1].kind == "name" and self.ahead[-2][:2] == ("symbol", "="):
                keyword = self.ahead.pop().text
                self.ahead.pop()
            keywords.append(keyword)
            arguments.append(self.expression(0, depth + 1))
            if self.symbol != ",":
                self.expect(")")
                return Call(function, tuple(arguments), tuple(keywords), place=place)
            self.ahead.pop()

"""The syntax tree of a formula. `str(node)` spells it as R does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from regpipe.errors import ConfigError

PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
UNSPACED = frozenset("^:/")


class FormulaError(ConfigError):
    def __init__(self, problem: str, text: str = "", place: int = 0) -> None:
        start = max(0, place - 60)
        excerpt = re.sub(r"\s", " ", text[start : place + 40])
        super().__init__(f"{problem}\n    {excerpt}\n    {' ' * (place - start)}^" if text else problem)


@dataclass(frozen=True)
class Node:
    place: int = field(default=0, compare=False, kw_only=True)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    def walk(self) -> Iterator["Node"]:
        """Every node below this one, inner ones first, and then itself."""
        for child in self.children:
            yield from child.walk()
        yield self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Column)))


@dataclass(frozen=True)
class Column(Node):
    name: str

    def __str__(self) -> str:
        return self.name if PLAIN_NAME.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True)
class Number(Node):
    value: float
    word: str | None = None  # TRUE, FALSE or pi

    def __str__(self) -> str:
        if self.word:
            return self.word
        # R writes whichever notation is shorter.
        mantissa, exponent = f"{self.value:.14e}".split("e")
        mantissa = mantissa.rstrip("0").rstrip(".")
        decimals = max(0, len(mantissa.replace(".", "")) - 1 - int(exponent))
        return min(f"{self.value:.{decimals}f}", f"{mantissa}e{exponent}", key=len)


@dataclass(frozen=True)
class Operation(Node):
    """Operands joined by operators of one precedence, left to right; or a sign and its one operand.

    A long sum is one flat node, so the depth of a tree is only that of its nesting.
    """

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def __str__(self) -> str:
        first, *rest = self.operands
        if not rest:
            return f"{self.operators[0]}{first}"
        return str(first) + "".join(
            f"{operator}{operand}" if operator in UNSPACED else f" {operator} {operand}"
            for operator, operand in zip(self.operators, rest, strict=True)
        )


@dataclass(frozen=True)
class Call(Node):
    """A function and its arguments. Parentheses are a call of the function without a name."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...] = (None,)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def __str__(self) -> str:
        arguments = (
            f"{keyword} = {argument}" if keyword else str(argument)
            for keyword, argument in zip(self.keywords, self.arguments, strict=True)
        )
        return f"{self.function}({', '.join(arguments)})"

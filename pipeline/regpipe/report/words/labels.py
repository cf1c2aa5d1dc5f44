"""Columns and expressions by the names and units that [labels] gives them."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from regpipe.config.report import Label
from regpipe.errors import did_you_mean
from regpipe.formula import Call, Column, Node, Operation
from regpipe.schema.account import ColumnReading

PERIODS = ("year", "month", "week", "day", "hour", "minute", "second")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


@dataclass(frozen=True)
class _Verbatim(Column):
    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Labels:
    given: Mapping[str, Label]
    dated: frozenset[str]

    @classmethod
    def of(cls, given: Mapping[str, Label], columns: tuple[ColumnReading, ...]) -> Self:
        return cls(given, frozenset(each.name for each in columns if each.kind in ("date", "datetime")))

    def name(self, of: str | Node) -> str:
        if isinstance(of, str):
            return self._label(of).name or of
        if isinstance(of, Call) and of.function == "I":
            return f"({self._renamed(of.arguments[0])})"
        return str(self._renamed(of))

    def unit(self, of: str | Node) -> str:
        """Only a bare column has one: the log of grams is not in grams."""
        column = of.name if isinstance(of, Column) else of
        return (self._label(column).unit or "") if isinstance(column, str) else ""

    def suffix(self, of: str | Node) -> str:
        """The unit as it follows a number."""
        return f"\N{NO-BREAK SPACE}{unit}" if (unit := self.unit(of)) else ""

    def title(self, of: str | Node) -> str:
        return f"{self.name(of)} ({unit})" if (unit := self.unit(of)) else self.name(of)

    def per(self, of: str | Node) -> str:
        """One unit of a predictor: "per mm of Length", "per year"."""
        name, unit = self.name(of), self.unit(of)
        if (period := (unit or name).lower().removesuffix("s")) in PERIODS:
            return f"per {period}" + f" of {name}" * (name.lower().removesuffix("s") not in (period, "time"))
        # "per in of Height" would read as a slip.
        plain = len(unit) > 1 and unit != "in" and not unit.endswith("s")
        return f"per {unit if plain else f'1{self.suffix(of)}' if unit else 'unit'} of {name}"

    def is_dated(self, of: str | Node) -> bool:
        return (of.name if isinstance(of, Column) else of) in self.dated

    def misspellings(self, columns: list[str]) -> list[str]:
        """A label may be left over from another formula, so only a near miss is worth a notice."""
        known = set(map(folded, columns))
        unlabelled = [column for column in columns if self._label(column) == Label()]
        return [
            f'[labels] names "{key}", which the model does not use.{hint}'
            for key in self.given
            if folded(key) not in known and (hint := did_you_mean(key, unlabelled))
        ]

    def _label(self, column: str) -> Label:
        alike = (label for key, label in self.given.items() if folded(key) == folded(column))
        return self.given.get(column) or next(alike, Label())

    def _renamed(self, node: Node) -> Node:
        match node:
            case Column(name):
                return _Verbatim(self.name(name))
            case Call():
                return replace(node, arguments=tuple(map(self._renamed, node.arguments)))
            case Operation():
                return replace(node, operands=tuple(map(self._renamed, node.operands)))
        return node

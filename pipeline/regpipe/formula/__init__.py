"""R's formula language: text -> syntax tree -> terms. Nothing here runs the text or loads Polars."""

from regpipe.formula.syntax import Call, Column, FormulaError, Node, Number, Operation
from regpipe.formula.terms import Formula, Term, Variable, parse_formula, parse_weights

__all__ = [
    "Call",
    "Column",
    "Formula",
    "FormulaError",
    "Node",
    "Number",
    "Operation",
    "Term",
    "Variable",
    "parse_formula",
    "parse_weights",
]

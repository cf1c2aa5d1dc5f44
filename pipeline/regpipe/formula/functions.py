"""The functions that a formula may call, and their arguments."""

from regpipe.errors import did_you_mean
from regpipe.formula.parser import COMPARISONS
from regpipe.formula.syntax import Call, Column, FormulaError, Node, Number, Operation

ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
WHOLE_TERMS = ("factor", "as.factor", "poly", "offset")
# Each function's parameters after the first, in R's order.
PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("", "I", *ELEMENTWISE, *WHOLE_TERMS), ()),
    "log": ("base",),
    "poly": ("degree", "raw"),
    "scale": ("center", "scale"),
}
FLAGS = {Number(1, "TRUE"): 1.0, Column("T"): 1.0, Number(0, "FALSE"): 0.0, Column("F"): 0.0}


def options(call: Call) -> dict[str, float]:
    """The arguments after the first, by name. `checked` has made each of them a number."""
    named = {keyword for keyword in call.keywords if keyword}
    unnamed = (name for name in PARAMETERS[call.function] if name not in named)
    return {
        keyword or next(unnamed): argument.value
        for keyword, argument in zip(call.keywords[1:], call.arguments[1:], strict=True)
        if isinstance(argument, Number)
    }


def checked(node: Node, text: str, *, whole_term: bool = False) -> Node:
    """`node` as arithmetic on columns, or an error at the first place where it is not."""
    match node:
        case Column(name="."):
            raise FormulaError('"." for all other columns is not supported. Name them.', text, node.place)
        case Operation(operators, operands):
            if stray := set(operators) - {"+", "-", "*", "/", "^", *COMPARISONS}:
                raise FormulaError(f'"{stray.pop()}" cannot be used in arithmetic.', text, node.place)
            if len(operators) > 1 and operators[0] in COMPARISONS:
                raise FormulaError("Comparisons do not chain. Write I((1 < x) * (x < 3)).", text, node.place)
            return Operation(operators, tuple(checked(each, text) for each in operands), place=node.place)
        case Call(function, arguments, keywords):
            if function not in PARAMETERS:
                known = [name for name in PARAMETERS if name]
                hint = (
                    "Set model.reference instead." if function == "relevel" else f"Known: {', '.join(known)}."
                )
                problem = f'"{function}" is not a function of formulas.{did_you_mean(function, known)} {hint}'
                raise FormulaError(problem, text, node.place)
            if function in WHOLE_TERMS and not whole_term:
                problem = f"{function}() must stand by itself, on the right of ~."
                raise FormulaError(problem, text, node.place)
            rest = _checked_options(node, text)
            return Call(function, (checked(arguments[0], text), *rest), keywords, place=node.place)
    return node


def _checked_options(call: Call, text: str) -> list[Node]:
    parameters = PARAMETERS[call.function]
    named = [keyword for keyword in call.keywords[1:] if keyword]
    if (
        call.keywords[0] not in (None, "x")
        or len(call.arguments) > 1 + len(parameters)
        or len(set(named) & set(parameters)) < len(named)
    ):
        raise FormulaError(f"Expected {call.function}({', '.join(('x', *parameters))}).", text, call.place)
    unnamed = (name for name in parameters if name not in named)
    values: list[Node] = []
    for keyword, argument in zip(call.keywords[1:], call.arguments[1:], strict=True):
        name = keyword or next(unnamed)
        value = argument.value if isinstance(argument, Number) else 0
        if name == "degree":
            wanted, fits = "a whole number from 1 to 30", value in range(1, 31)
        elif name == "base":
            wanted, fits = "a positive number other than 1", value > 0 and value != 1
        else:
            wanted, fits = "TRUE or FALSE", argument in FLAGS
        if name == "raw" and not keyword:
            wanted, fits = "named, as in raw = TRUE", False
        if not fits:
            raise FormulaError(f"In {call.function}(), {name} must be {wanted}.", text, argument.place)
        values.append(Number(FLAGS[argument], argument.name) if isinstance(argument, Column) else argument)
    return values

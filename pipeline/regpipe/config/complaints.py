"""Pydantic's errors in plain words. No value is quoted back, since one may hold a password."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from regpipe.config.section import Section, UnknownKeys
from regpipe.config.whole import Config
from regpipe.errors import did_you_mean

EXPECTED = {
    "string_type": "give text, in quotes.",
    "string_too_short": "it is empty. Give a value, or remove the key.",
    "int_": "give a whole number.",
    "float_": "give a number.",
    "finite_number": "give a number.",
    "bool_": "give true or false.",
    "byte_size": 'give a size with its unit, as in "4GB".',
    "greater_than_equal": "it must be at least {ge:g}.",
    "greater_than": "it must be above {gt:g}.",
    "less_than_equal": "it must be at most {le:g}.",
    "less_than": "it must be below {lt:g}.",
    "dict_type": "give names with their values, as in { name = value }.",
}
UNION_MEMBERS = ("bool", "int", "float", "str", "datetime", "date")
EXAMPLES = {
    "data": '[data] with path = "data.csv"',
    "model": '[model] with formula = "y ~ x"',
    "model.formula": 'formula = "y ~ x" under [model]',
}


def explain(error: ValidationError) -> str:
    """The complaints, one to a line, each with its key."""
    by_key: dict[str, list[ErrorDetails]] = {}
    for fault in error.errors():
        by_key.setdefault(_key(fault), []).append(fault)
    lines = []
    for key, faults in by_key.items():
        # A value that may be of several types fails once for each.
        said = ["give one number, text, date, true or false."] if len(faults) > 2 else _plain(key, faults[0])
        lines += [f"{key}: {sentence}" if key else sentence for sentence in said]
    return "\n".join(lines[:20])


def _key(fault: ErrorDetails) -> str:
    """As in "model.level" or "check[2].name", without the names that pydantic gives to a union's members."""
    parts = list(fault["loc"])
    if len(parts) > 2 and parts[-1] in UNION_MEMBERS and fault["type"] != "value_error":
        parts.pop()
    while parts and isinstance(parts[-1], int) and not isinstance(fault["input"], dict):
        parts.pop()
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def _plain(key: str, fault: ErrorDetails) -> list[str]:
    kind, context = fault["type"], fault.get("ctx", {})
    if isinstance(unknown := context.get("error"), UnknownKeys):
        return [f'unknown key "{each}".{_hint(each, unknown.known)}' for each in unknown.keys]
    if kind == "missing":
        return ["it is missing." + (f" Add {EXAMPLES[key]}." if key in EXAMPLES else "")]
    if kind == "literal_error":
        choices = context["expected"].replace("'", '"')
        hint = did_you_mean(str(fault["input"]), re.findall(r'"(.+?)"', choices))
        return [f"give {choices}.{hint}"]
    if kind == "model_type":
        if key.startswith("labels."):
            return ['give a name, a unit or both, as in { name = "Body mass", unit = "g" }.']
        return [f"it is a section. Write {_heading(key)} on a line of its own, and its keys below."]
    for start, sentence in EXPECTED.items():
        if kind.startswith(start):
            hint = " 95% is 0.95." if key.endswith("level") else ""
            return [(sentence.format(**context) if ":g}" in sentence else sentence) + hint]
    return [fault["msg"].removeprefix("Value error, ")]


def _hint(key: str, known: list[str]) -> str:
    if key in Config.known_keys():
        if key in dict(_sections()):
            return f" It is a section: write {_heading(key)} on a line of its own."
        return " It belongs at the top of the file, above the first [section]."
    if homes := [_heading(name) for name, section in _sections() if key in section.known_keys()]:
        return f" It belongs under {' or '.join(homes)}."
    return did_you_mean(key, known) or f" The keys here are: {', '.join(known)}."


def _heading(section: str) -> str:
    return "[[check]]" if section == "check" else f"[{section}]"


def _sections() -> Iterator[tuple[str, type[Section]]]:
    for name, field in Config.model_fields.items():
        options: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
        for option in options:
            if isinstance(option, type) and issubclass(option, Section):
                yield field.alias or name, option

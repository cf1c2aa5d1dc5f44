"""The command line. A command's docstring is its help, and each of its parameters is described here."""

import inspect
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from regpipe.errors import did_you_mean

Command = Callable[..., None]

ABOUT = """Fit one linear regression per group, and report where to look.

To start: regpipe init data.csv --formula "y ~ x" --group-by site
then:     regpipe run data.toml"""
CODES = """Exit codes: 0 done; 1 the machine failed; 2 wrong command or config;
3 unusable data; 4 a delivery failed; 5 a check failed;
6 another run holds the output folder."""
GUARD = "\0"  # which no argument can hold
ON, PATH = {"action": "store_true"}, {"type": Path}
# The parameter -> how it is typed, its help, and more for argparse.
PARAMETERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "file": ("CONFIG", "The job's TOML file.", PATH),
    "output_dir": ("--output-dir DIR", "Replaces output.dir.", PATH),
    "quiet": ("-q --quiet", "Print nothing unless something is wrong.", ON),
    "as_of": ("--as-of TIME", "SQL's current_date and now(). Default: the run's start.", {}),
    "no_deliver": ("--no-deliver", "A trial: deliver nothing.", ON),
    "connect": ("--connect", "Also log in to each destination, and send nothing.", ON),
    "run_id": ("--run ID", "A run's id, or its folder. Default: the newest run.", {}),
    "saved_id": ("--run ID", 'A saved run, or "latest". Default: fit the data now.', {}),
    "group": ("--group KEY", "Only this group; join its keys by commas.", {}),
    "data": ("DATA", "A table, such as a CSV or Excel file.", PATH),
    "formula": ("--formula FORMULA", 'As in R: "y ~ x".', {"required": True}),
    "group_by": ("--group-by COL", "A group column; can be repeated.", {"action": "append"}),
    "to": ("--to FILE", "Default: DATA's name with .toml, here.", PATH),
}


def parse(commands: Sequence[Command], words: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """The chosen command, and its arguments by parameter. Help or a slip ends the process."""
    names = {command.__name__: command for command in commands}
    if words and (command := names.get(words[0])):
        return command, _parse_for(command, words[1:])
    whole = ArgumentParser("regpipe", None, ABOUT, CODES, formatter_class=RawDescriptionHelpFormatter)
    whole.add_argument("--version", action="store_true", help="Print the version.")
    listed = whole.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in names.items():
        listed.add_parser(name, help=command.__doc__)
    if not words:
        whole.exit(2, whole.format_help())
    if not (words[0].startswith("-") and whole.parse_args(words[:1]).version):
        whole.error(f'there is no command "{words[0]}".{did_you_mean(words[0], names)}')
    from importlib import metadata

    print(f"regpipe {metadata.version('regpipe')}")
    raise SystemExit


def _parse_for(command: Command, words: Sequence[str]) -> dict[str, Any]:
    parser = ArgumentParser(f"regpipe {command.__name__}", description=command.__doc__, allow_abbrev=False)
    takes_value: dict[str, bool] = {}
    for name in inspect.signature(command).parameters:
        typed, text, more = PARAMETERS[name]
        flags = [word for word in typed.split() if word.startswith("-")]
        shown: dict[str, Any] = {} if more is ON else {"metavar": typed.split()[-1]}
        if more is not ON:
            shown["type"] = partial(_unguarded, Path if more is PATH else str)
        parser.add_argument(*flags, dest=name, help=text, **(more | shown))
        takes_value |= dict.fromkeys(flags, more is not ON)
    # argparse would take the value in `--group -80C` for an option, and drop that in `--group=--`.
    rest, joined = iter(words), []
    for word in rest:
        flag, equals, own = word.partition("=")
        value = (own if equals else next(rest, None)) if takes_value.get(flag) else None
        joined.append(word if value is None else f"{flag}={GUARD}{value}")
    given, unknown = parser.parse_known_args(joined)
    if unknown:
        parser.error(f'"{unknown[0]}" is not expected here.{did_you_mean(unknown[0], takes_value)}')
    return vars(given)


def _unguarded(kind: Callable[[str], object], value: str) -> object:
    return kind(value.removeprefix(GUARD))

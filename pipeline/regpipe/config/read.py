"""A config file -> a `Config`, or a message that names the file and the key."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from regpipe.config.complaints import explain
from regpipe.config.encoding import detect_encoding
from regpipe.config.whole import Config
from regpipe.errors import ConfigError

__all__ = ["explain", "read_config"]

MAX_BYTES = 1_000_000
PATHS = {
    "data": ("path", "join"),
    "exclude": ("path",),
    "predict": ("path",),
    "report": ("logo", "templates"),
    "output": ("dir",),
    "email": ("ca_file", "recipients"),
    "archive": ("to",),
    "compute": ("scratch",),
}
# What "data\new.csv" and its like become, since they are valid TOML.
ESCAPED = str.maketrans({"\b": "/b", "\t": "/t", "\n": "/n", "\f": "/f", "\r": "/r", "\x1b": "/e"})
# The likely cause of a syntax error, by what its line holds. The line is not shown: it may hold a password.
SLIPS = (
    (
        r"[“”„‘’«»]",
        'It has curly quotes, as word processors make. Retype them as straight ones: "like this".',
    ),
    (r"\\", 'A backslash starts an escape in TOML. Write a path with forward slashes: "C:/data/file.csv".'),
    (r"[^\S \t]|[\u200b\ufeff]", "It has a no-break or invisible space. Retype the spaces on that line."),
    (r"^\s*```", "Remove the ``` lines around the config."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in small letters."),
    (r"=\s*\d+,\d+\s*(#|$)", "Write a number with a decimal point: 0.95."),
    (r"^[^\"'=]*=[\s\[]*(?!true|false)[^\s\"'\[{\d#+-]", 'Text goes in quotes: key = "text".'),
    (r"^\s*\w+\s*:", "Write key = value, with an equals sign."),
)


def read_config(file: Path, output_dir: Path | None = None) -> Config:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than the limit of 1 MB for a config.")
    given = _parsed(raw, file)
    for key, path in _paths(given):
        mended = path.translate(ESCAPED).replace("\\", "/")
        if path.translate(ESCAPED) != path or "\0" in path or (mended != path and os.sep == "/"):
            example = "" if "@" in path else f': "{mended}"'
            raise ConfigError(f"{file}: {key} has a backslash. Write the path with forward slashes{example}.")
    try:
        return Config.model_validate(given).located(file, output_dir)
    except ValidationError as error:
        raise ConfigError(f"{file}: {explain(error)}") from None


def _parsed(raw: bytes, file: Path) -> dict[str, Any]:
    try:
        text = re.sub(r"\r\n?", "\n", raw.decode(detect_encoding(raw)).removeprefix("\ufeff"))
        return tomllib.loads(text)
    except UnicodeError:
        raise ConfigError(f"{file} is not a text file. A config is TOML, saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{file} is not valid TOML: {error}.{_likely_slip(str(error), text, file)}"
        ) from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{file} is not valid TOML: a value is nested too deep or is too long.") from None


def _likely_slip(problem: str, text: str, file: Path) -> str:
    if file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        return " This looks like data, not a config: `regpipe init` writes a config for it."
    if "twice" in problem or "overwrite" in problem:
        return " Give each section and each key once."
    lines = text.rstrip().split("\n")
    at = re.search(r"at line (\d+)", problem)
    line = lines[min(int(at[1]), len(lines)) - 1] if at else lines[-1]
    return next((f" {advice}" for pattern, advice in SLIPS if re.search(pattern, line)), "")


def _paths(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def within(value: Any, key: str, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and "." in key:
                yield key, each
            for name in keys if isinstance(each, dict) else ():
                yield from within(each.get(name), f"{key}.{name}", keys)

    for name, keys in PATHS.items():
        yield from within(given.get(name), name, keys)

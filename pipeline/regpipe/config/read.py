"""A config file -> a `Config`, or a message that names the file and the key."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from regpipe.config.whole import Config
from regpipe.errors import ConfigError

MAX_BYTES = 1_000_000


def read_config(file: Path, output_dir: Path | None = None) -> Config:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than the limit of 1 MB for a config.")
    try:
        return Config.model_validate(tomllib.loads(raw.decode())).located(file, output_dir)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise ConfigError(f"{file}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Pydantic's complaints, one to a line, each with its key."""
    return "\n".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    )

"""Expected failures. Each says what is wrong, where, and what to do, and knows its exit code."""

import difflib
import importlib
from collections.abc import Iterable


class RegpipeError(Exception):
    exit_code = 1


class MachineError(RegpipeError):
    """The machine failed us: a full disk, a missing library, a cluster that does not answer."""


class ConfigError(RegpipeError):
    """The command line or the config is wrong, a column that it names being absent included."""

    exit_code = 2


class DataError(RegpipeError):
    """The data cannot be read, or no group could be fitted."""

    exit_code = 3


class DeliveryError(RegpipeError):
    """The outputs are complete, but some of them did not reach their destination."""

    exit_code = 4


class CheckError(RegpipeError):
    """The outputs are complete and delivered, and a check of severity `fail` was not met."""

    exit_code = 5


class BusyError(RegpipeError):
    """Another run holds the output folder."""

    exit_code = 6


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest known name; empty if none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(typed.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


def require_extra(extra: str, module: str, purpose: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise ConfigError(
            f"{purpose} needs the {extra} extra. In regpipe's source folder, run: pip install '.[{extra}]'"
        ) from None

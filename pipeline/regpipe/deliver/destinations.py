"""A destination is a section of the config, and a module that is loaded only for a config that has it."""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from regpipe.config import Config
from regpipe.deliver.outcome import Delivery

# Section -> module, in the order of delivery: those that people read come last, and list what failed before.
DESTINATIONS = {"archive": "archive", "publish": "publish", "email": "mail", "webhook": "webhook"}


class Destination(Protocol):
    """`folder` is where the section's relative paths start."""

    def check(self, section: Any, folder: Path, /) -> None:
        """Refuses what the machine lacks, such as a secret or an extra. Makes no connection."""

    def connect(self, section: Any, folder: Path, /) -> str:
        """Logs in, sends nothing, and says what that proved."""

    def send(self, section: Any, delivery: Delivery, /) -> None:
        """Sends what the run's receipts do not show as sent, and notes what became of it."""


def configured(config: Config) -> dict[str, Any]:
    """The sections that the config has, by name."""
    return {name: section for name in DESTINATIONS if (section := getattr(config, name))}


def destination(name: str) -> Destination:
    return import_module(f"regpipe.deliver.{DESTINATIONS[name]}")

"""A destination is a module with four functions, and a section of the config.

These modules import no numeric library at their top: a failure, exit 6 included, is told without one.
"""

from pathlib import Path
from typing import Any, Protocol

from regpipe.config import Config
from regpipe.deliver import archive, mail, publish, webhook
from regpipe.deliver.letters import Letter
from regpipe.deliver.outcome import Delivery


class Destination(Protocol):
    """`folder` is where the section's relative paths start."""

    def check(self, section: Any, folder: Path, /) -> None:
        """Refuses what the machine lacks, such as a secret or an extra. Makes no connection."""

    def connect(self, section: Any, folder: Path, /) -> str:
        """Logs in, sends nothing, and says what that proved."""

    def send(self, section: Any, delivery: Delivery, /) -> None:
        """Sends what the run's receipts do not show as sent, and notes what became of it."""

    def tell(self, section: Any, folder: Path, letter: Letter, /) -> None:
        """Passes on word of a failed run, if people read this destination."""


# By section, in the order of delivery: those that people read come last, and list what failed before.
DESTINATIONS: dict[str, Destination] = {
    "archive": archive,
    "publish": publish,
    "email": mail,
    "webhook": webhook,
}


def configured(config: Config) -> list[tuple[str, Destination, Any]]:
    """The name, module and section of each destination that the config has."""
    return [
        (name, each, section) for name, each in DESTINATIONS.items() if (section := getattr(config, name))
    ]

"""Tells `to` that a run failed."""

import socket
from datetime import UTC, datetime

from regpipe.config import Config
from regpipe.deliver.letters import Letter, title_of
from regpipe.deliver.outcome import Outcome
from regpipe.deliver.smtp import Mailer


def report_failure(config: Config, message: str) -> list[str]:
    """Returns what went wrong with the mail itself."""
    if not (email := config.email) or not email.to:
        return []
    letter = Letter(
        title_of(config),
        "The run failed",
        alerts=[message],
        closing=["Earlier runs and their reports are unchanged."],
        footer=f"{config.file} on {socket.gethostname()}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
    outcome, what_failed = Outcome(), "The failure could not be mailed"
    with outcome.attempt(what_failed):
        mailer = Mailer(email, config.folder)
        refused = mailer.send(letter.message(email.sender, email.to), email.to)
        outcome.failures += [f'{what_failed} to {address}: "{why}".' for address, why in refused.items()]
    return outcome.failures

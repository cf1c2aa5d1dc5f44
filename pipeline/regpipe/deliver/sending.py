"""Takes a run, or word of its failure, round the destinations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from regpipe.config import Config
from regpipe.deliver.destinations import DESTINATIONS, configured, destination
from regpipe.deliver.outcome import Delivery, Outcome
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.errors import ConfigError
from regpipe.runs import checksums
from regpipe.runs.folder import OutputFolder
from regpipe.runs.receipts import Receipts

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun


def check_deliverable(run: SavedRun, config: Config) -> None:
    if not configured(config):
        sections = ", ".join(f"[{name}]" for name in DESTINATIONS)
        raise ConfigError(f"{config.file} has none of {sections}, so there is nowhere to deliver.")
    if run.manifest.config_name != config.file.name:
        raise ConfigError(f"{run.folder} is a run of {run.manifest.config_name}, not of {config.file.name}.")
    if run.folder.parent != config.output_dir or checksums.is_archive_copy(run.folder):
        raise ConfigError(
            f"{run.folder} is a copy, with no record of what was sent. "
            f"Only the runs that were made in {config.output_dir} can be delivered."
        )


def deliver(run: SavedRun, config: Config, workers: Workers, progress: Progress) -> Outcome:
    """The caller holds the output folder."""
    outcome = Outcome()
    if not configured(config):
        return outcome
    check_deliverable(run, config)
    output = OutputFolder(config)
    with outcome.attempt("The delivery failed"), output.temporary("delivery") as scratch:
        delivery = Delivery(run, output, Receipts.read(run.folder), scratch, workers, progress, outcome)
        delivery.save_receipts()  # from here on, even a trial waits to be archived and published
        for name, section in configured(config).items():
            with outcome.attempt(f"The delivery to [{name}] failed"):
                destination(name).send(section, delivery)
        for step in delivery.afterwards:
            step()
        if outcome.failures:
            outcome.failures.append(delivery.how_to_finish())
    if not outcome.failures and not outcome.done:
        outcome.done.append(f"Nothing of run {run.manifest.run_id} is left to deliver.")
    return outcome


def report_failure(config: Config, message: str) -> list[str]:
    """Returns what went wrong with the telling itself. Loads no numeric library, so exit 6 comes at once."""
    from regpipe.deliver import letters, mail, webhook

    outcome, letter = Outcome(), letters.letter_of_failure(config.title, config.file, message)
    if config.email:
        with outcome.attempt("The failure could not be sent to [email]"):
            mail.tell(config.email, config.folder, letter)
    if config.webhook:
        with outcome.attempt("The failure could not be sent to [webhook]"):
            webhook.tell(config.webhook, letter)
    return outcome.failures

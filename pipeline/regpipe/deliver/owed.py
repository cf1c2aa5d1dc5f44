"""Works out what of a run is still owed, and sends it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.config import Config
from regpipe.deliver.archive import archive
from regpipe.deliver.outcome import Outcome, how_to_finish
from regpipe.deliver.stores import open_store
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.errors import ConfigError
from regpipe.runs import checksums
from regpipe.runs.folder import Output
from regpipe.runs.receipts import Receipts

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun


def check_deliverable(run: SavedRun, config: Config) -> None:
    if not (config.email or config.archive):
        raise ConfigError(f"{config.file} has neither [email] nor [archive], so there is nowhere to deliver.")
    if run.manifest.config_name != config.file.name:
        raise ConfigError(f"{run.folder} is a run of {run.manifest.config_name}, not of {config.file.name}.")
    if run.folder.parent != config.output_dir or checksums.is_archive_copy(run.folder):
        raise ConfigError(
            f"{run.folder} is a copy, with no record of what was sent. "
            f"Only the runs that were made in {config.output_dir} can be delivered."
        )


def deliver(run: SavedRun, config: Config, workers: Workers, progress: Progress) -> Outcome:
    """The caller holds the output folder. The archive goes first, so that the mail can point to it."""
    outcome = Outcome()
    if not (config.email or config.archive):
        return outcome
    check_deliverable(run, config)
    output = Output(config)
    with outcome.attempt("The delivery failed"), output.temporary("delivery") as scratch:
        state = Receipts.read(run.folder)
        if config.archive:
            _archive_all(run.folder, state, output, scratch, progress, outcome)
        if config.email:
            # Imported late: mailing a failure, exit 6 included, needs no numeric library.
            from regpipe.deliver.mailing import Mailing

            Mailing(run, config, config.email, state, outcome, progress).send_all(scratch, workers)
    if outcome.failures:
        outcome.failures.append(how_to_finish(config, run.folder))
    elif not outcome.done:
        outcome.done.append(f"Nothing of run {run.manifest.run_id} is left to deliver.")
    return outcome


def _archive_all(
    run_folder: Path, state: Receipts, output: Output, scratch: Path, progress: Progress, outcome: Outcome
) -> None:
    """This run and, if the archive is in order, the earlier runs that still wait for their copy."""
    config = output.config
    assert config.archive
    with outcome.attempt(f"The run was not archived to {config.archive.to}"):
        state.save(run_folder)  # from here on, even a trial waits for its copy
        store = open_store(config.archive, config)
        if store.location not in state.archived:
            archive(run_folder, store, state, scratch, progress)
            outcome.done.append(f"Archived to {store.location}/{run_folder.name}")
        for entry in output.own():
            if output.awaits_archive(entry):
                with outcome.attempt(f"The earlier run {entry.folder.name} was not archived"):
                    archive(entry.folder, store, Receipts.read(entry.folder), scratch, progress)
                    outcome.done.append(f"Archived to {store.location}/{entry.folder.name}")

"""The destination [publish]."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.config.delivery import PublishConfig
from regpipe.deliver.letters import Letter
from regpipe.deliver.outcome import Delivery
from regpipe.runs.receipts import Receipts

if TYPE_CHECKING:
    from regpipe.deliver.sql_tables import ResultsDatabase
    from regpipe.runs.saved import SavedRun


def check(publish: PublishConfig, folder: Path) -> None:
    _database(publish, folder)


def connect(publish: PublishConfig, folder: Path) -> str:
    database = _database(publish, folder)
    database.rehearse()
    return f"{database.name} can be written to."


def send(publish: PublishConfig, delivery: Delivery) -> None:
    from regpipe.runs.saved import SavedRun

    def append(run: SavedRun, receipts: Receipts) -> None:
        tables, held = (
            [name for name in publish.tables if run.has(name)],
            receipts.published.get(database.name),
        )
        if held is None or not set(tables) <= set(held):
            delivery.progress.show("Publishing the tables")
            added = database.append(run, tables)
            receipts.published[database.name] = sorted({*tables, *(held or ())})
            receipts.save(run.folder)
            if added:
                outcome.done.append(
                    f"Published {', '.join(added)} of run {run.folder.name} to {database.name}"
                )

    outcome = delivery.outcome
    if absent := [name for name in publish.tables if not delivery.run.has(name)]:
        outcome.notices.append(f"publish.tables names {', '.join(absent)}, which this run does not have.")
    with outcome.attempt("The run was not published"):
        database = _database(publish, delivery.folder)
        append(delivery.run, delivery.receipts)
        delivery.catch_up("publish", "published", lambda run: append(SavedRun.open(run), Receipts.read(run)))


def tell(publish: PublishConfig, folder: Path, letter: Letter) -> None:
    """A failed run has no tables."""


def _database(publish: PublishConfig, folder: Path) -> ResultsDatabase:
    from regpipe.deliver.sql_tables import ResultsDatabase

    return ResultsDatabase(publish, folder)

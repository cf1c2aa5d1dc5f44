"""The destination [publish]."""

from pathlib import Path

from regpipe.config.delivery import PublishConfig
from regpipe.deliver.outcome import Delivery
from regpipe.deliver.sql_tables import ResultsDatabase
from regpipe.runs.receipts import Receipts
from regpipe.runs.saved import SavedRun


def check(publish: PublishConfig, folder: Path) -> None:
    ResultsDatabase(publish, folder)


def connect(publish: PublishConfig, folder: Path) -> str:
    database = ResultsDatabase(publish, folder)
    database.rehearse()
    return f"{database.name} can be written to."


def send(publish: PublishConfig, delivery: Delivery) -> None:
    def append(run: SavedRun, receipts: Receipts) -> None:
        tables = [name for name in publish.tables if run.has(name)]
        held = receipts.published.get(database.name)
        if held is not None and set(tables) <= set(held):
            return
        delivery.progress.show("Publishing the tables")
        added = database.append(run, tables)
        receipts.published[database.name] = sorted({*tables, *(held or ())})
        receipts.save(run.folder)
        if added:
            outcome.done.append(f"Published {', '.join(added)} of run {run.folder.name} to {database.name}")

    outcome = delivery.outcome
    if absent := [name for name in publish.tables if not delivery.run.has(name)]:
        outcome.notices.append(f"publish.tables names {', '.join(absent)}, which this run does not have.")
    with outcome.attempt("The run was not published"):
        database = ResultsDatabase(publish, delivery.folder)
        append(delivery.run, delivery.receipts)
        delivery.catch_up("publish", "published", lambda run: append(SavedRun.open(run), Receipts.read(run)))

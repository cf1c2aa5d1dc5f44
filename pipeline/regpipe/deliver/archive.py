"""The destination [archive]: a run's files, then their checksums, then `run.json`, which marks the end."""

from pathlib import Path

from regpipe.config.delivery import ArchiveConfig
from regpipe.deliver.outcome import Delivery
from regpipe.deliver.storage import Archive, open_archive
from regpipe.engine.progress import Progress
from regpipe.errors import DeliveryError
from regpipe.runs import checksums, receipts
from regpipe.runs.receipts import Receipts

MANIFEST = "run.json"
OWNERS = "owners"  # the run's folder for owners' reports that were too large to mail


def check(archive: ArchiveConfig, folder: Path) -> None:
    open_archive(archive, folder)


def connect(archive: ArchiveConfig, folder: Path) -> str:
    return open_archive(archive, folder).rehearse()


def send(archive: ArchiveConfig, delivery: Delivery) -> None:
    def copy(run_folder: Path, state: Receipts) -> None:
        if store.location not in state.archived:
            copy_run(run_folder, store, state, delivery.scratch, delivery.progress)
            delivery.outcome.done.append(f"Archived to {store.location}/{run_folder.name}")

    with delivery.outcome.attempt(f"The run was not archived to {archive.to}"):
        store = open_archive(archive, delivery.folder)
        copy(delivery.run.folder, delivery.receipts)
        delivery.catch_up("archive", "archived", lambda run: copy(run, Receipts.read(run)))


def copy_run(run_folder: Path, store: Archive, state: Receipts, scratch: Path, progress: Progress) -> None:
    """Resumes an unfinished copy. Keeps `state` up to date, and saved."""
    digests = {name: checksums.sha256(run_folder / name) for name in _files(run_folder)}

    def offer(*more: str) -> None:
        state.offered = sorted({*state.offered, *more})
        state.save(run_folder)

    def put(name: str, source: Path, digest: str) -> str:
        """The checksum of what the archive now holds, which may be a report since rendered again."""
        key = f"{run_folder.name}/{name}"
        if (stored := store.sha256(key)) is None:
            store.create(key, source)
        elif stored not in state.offered:
            raise DeliveryError(
                f"{store.location}/{key} is there already and holds something else. "
                "regpipe never overwrites an archive: move that file away."
            )
        return stored or digest

    offer(*digests.values())
    names = [name for name in digests if name != MANIFEST]
    for done, name in enumerate(names):
        progress.show("Archiving file", done + 1, len(names))
        digests[name] = put(name, run_folder / name, digests[name])

    listing = scratch / checksums.FILE
    listing.write_bytes(checksums.listing(digests))
    offer(listing_digest := checksums.sha256(listing))
    put(checksums.FILE, listing, listing_digest)
    put(MANIFEST, run_folder / MANIFEST, digests[MANIFEST])

    state.archived, state.offered = [*state.archived, store.location], []
    state.save(run_folder)


def _files(run_folder: Path) -> list[str]:
    paths = (path.relative_to(run_folder) for path in sorted(run_folder.rglob("*")) if path.is_file())
    return [
        path.as_posix()
        for path in paths
        if path.parts[0] not in (receipts.FILE, OWNERS) and not path.name.startswith(".")
    ]

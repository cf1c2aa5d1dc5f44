"""Has the workers print many owners' reports, a few ahead of the mail."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from regpipe.config import Config
from regpipe.deliver.mail.owners import Owner
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.report import render
from regpipe.runs.saved import SavedRun

FEWEST_FOR_WORKERS = 20  # owners that repay starting them


def printed_ahead(
    run: SavedRun, config: Config, owners: list[Owner], workers: Workers, scratch: Path
) -> Iterator[bytes | None]:
    """Each owner's PDF in turn. For None, or past the end, the caller prints it, and so sees any fault."""
    if len(owners) < FEWEST_FOR_WORKERS or workers.count == 1 or workers.cluster:  # it may not see the run
        return iter(())
    return workers.map(partial(_printed, run, config, scratch), owners)


def _printed(run: SavedRun, config: Config, scratch: Path, owner: Owner) -> bytes | None:
    try:
        with TemporaryDirectory(dir=scratch) as into:
            render(run.restricted_to(owner.groups), config, Path(into), Workers(), Progress(), ["pdf"])
            return Path(into, "report.pdf").read_bytes()
    except Exception:
        return None

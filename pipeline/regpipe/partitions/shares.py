"""The two passes over the input, as a task for each share of it."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.config import Config
from regpipe.config.data import SourceConfig
from regpipe.engine.cluster import worker_folder
from regpipe.engine.workers import Answer, Workers
from regpipe.load import Request, TypedInput, read_source
from regpipe.load.source import IndivisibleError, Source
from regpipe.load.sources import shares as file_shares
from regpipe.load.spool import Spool
from regpipe.load.survey import Survey
from regpipe.partitions.store import FolderStore, SharedStore
from regpipe.prepare import PreparedTable
from regpipe.schema.account import Account


def read_in_shares(
    config: Config,
    shares: list[list[Source]],
    workers: Workers,
    pieces: SharedStore,
    batch_bytes: int,
    use: Callable[[PreparedTable, int], Answer],
) -> tuple[list[Answer], Account]:
    """What `use` makes of each share's batches. Between the passes, the rows wait in `pieces`."""

    def read(request: Request) -> TypedInput:
        surveys = workers.map(partial(_survey, config, request, pieces), shares)
        whole = next(surveys)
        for later in surveys:
            whole.merge(later)
        return TypedInput(whole)

    def read_side(source: SourceConfig, request: Request) -> TypedInput:
        return workers.run(partial(_read_side, source, request, config.folder, pieces))

    table = PreparedTable(config.data, config.shaping, config.roles, read, read_side, batch_bytes)
    # As bytes, so that every task, and every try of one, starts from a copy of its own.
    task, answers = partial(_prepare, pickle.dumps(table), _hashes(), use), []

    def tallies() -> Iterator[list[Any]]:
        for answer, own in workers.map(task, range(len(shares))):
            answers.append(answer)
            yield own

    table.merge(tallies())
    return answers, table.account()


@contextmanager
def own_scratch(store: SharedStore) -> Iterator[Path]:
    """In a task: a folder that no other needs to see."""
    near = store.folder if isinstance(store, FolderStore) else worker_folder()
    with tempfile.TemporaryDirectory(dir=near) as name:
        yield Path(name)


def _survey(config: Config, request: Request, pieces: SharedStore, share: list[Source]) -> Survey:
    spool = Spool(pieces.folder if isinstance(pieces, FolderStore) else pieces)
    with own_scratch(pieces) as scratch:
        read = partial(file_shares.read, folder=config.folder, scratch=scratch)
        return Survey(config.data, request, deepcopy(share), read, spool)


def _read_side(source: SourceConfig, request: Request, folder: Path, near: SharedStore) -> TypedInput:
    with own_scratch(near) as scratch:
        return read_source(source, request, folder, scratch)


def _prepare(
    pickled: bytes, hashes: list[int], use: Callable[[PreparedTable, int], Answer], share: int
) -> tuple[Answer, list[Any]]:
    if _hashes() != hashes:
        raise IndivisibleError
    table: PreparedTable = pickle.loads(pickled)
    return use(table, share), table.tallies()


def _hashes() -> list[int]:
    """Groups, joins and overlaps all go by Polars' hashes, which may differ from machine to machine."""
    probe = pl.DataFrame({"text": ["a", "a long key " * 30], "whole": [-1, None], "real": [0.5, 1e9]})
    return [each for frame in (probe, *map(pl.Series.to_frame, probe)) for each in frame.hash_rows()]

"""Files as shares of like size, which can be read side by side. Only a Parquet file is cut between two."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from regpipe.config.data import SourceConfig
from regpipe.errors import DataError
from regpipe.load.source import IndivisibleError, Pieces, Source, Stretch
from regpipe.load.sources import bucket, columnar, files

ASKED_AT_ONCE = 16  # for the sizes of objects on S3


def divided(config: SourceConfig, folder: Path, most: int, least_bytes: int) -> list[list[Source]]:
    """In input order. There are none where one task must read all, or is best placed to word a fault."""
    if not config.path or config.overlap == "drop":  # which holds each row against all those above it
        return []
    sources, shares = files.sources_of(config, folder), list[list[Source]]([] for _ in range(most))
    try:
        with ThreadPoolExecutor(ASKED_AT_ONCE) as pool:
            versions = list(pool.map(lambda source: _version(_place(source, folder)), sources))
        if not all(sizes := [size for size, _ in versions]):  # a pipe can be read only once
            return []
        total, end = sum(sizes), 0
        count = max(1, min(most, total // least_bytes))
        for source, version in zip(sources, versions, strict=True):
            start, end = end, end + (size := version[0])
            first, last = start * count // total, (end - 1) * count // total
            if first == last or config.keys == "fill-down" or not _is_parquet(_place(source, folder)):
                shares[(start + size // 2) * count // total].append(source)
                continue
            cuts = [0, *((n * total / count - start) / size for n in range(first + 1, last + 1)), 1]
            for n in range(last - first + 1):
                shares[first + n].append(replace(source, stretch=Stretch(cuts[n], cuts[n + 1], version)))
    except (OSError, DataError):
        return []
    return [share for share in shares if share]


def read(source: Source, wanted: Sequence[str], folder: Path, scratch: Path) -> Pieces:
    """A stretch is read where it lies, since each task would otherwise copy the whole file."""
    if not source.stretch:
        yield from files.read(source, wanted, folder, scratch)
        return
    place = _place(source, folder)
    try:
        with files.blaming(source.name):
            yield from columnar.read_parquet(source, place, wanted)
            source.sha256 = "" if source.stretch.start else files.sha256(place)
    finally:
        if _version(place) != source.stretch.version:  # it has changed, or this machine has a copy of its own
            raise IndivisibleError


def _place(source: Source, folder: Path) -> Path | str:
    return source.name if source.name.startswith("s3://") else folder / source.name


def _version(place: Path | str) -> tuple[int, object]:
    if isinstance(place, str):
        return bucket.version(place)
    return ((now := place.stat()).st_size, now.st_mtime_ns) if place.is_file() else (0, None)


def _is_parquet(place: Path | str) -> bool:
    if isinstance(place, str):
        return bucket.start(place, 4) == b"PAR1"
    with place.open("rb") as stream:
        return stream.read(4) == b"PAR1"

"""`path` -> the files that it means, and each file -> a snapshot, its digest and its reader."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.config.data import DataConfig
from regpipe.errors import DataError, MachineError, did_you_mean
from regpipe.load import bucket, columnar, delimited, workbook
from regpipe.load.source import Content, Pieces, Source, first_line, opened

SNAPSHOT_IN_MEMORY = 32_000_000
PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
# Files are known by their first bytes, since exports often bear the wrong extension.
READERS = (
    (rb"PAR1", columnar.read_parquet),
    (rb"ARROW1|\xff\xff\xff\xff", columnar.read_arrow),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", workbook.read),
    (rb'(\xef\xbb\xbf)?\s*\{\s*"', columnar.read_json_lines),
)
NOT_TABLES = (
    (rb"SQLite format 3", 'a SQLite database. Use database = "sqlite:///{name}" and a query instead of path'),
    (rb"(\xef\xbb\xbf)?\s*\[\s*\{", "one JSON array. Save it as JSON Lines, with one object on each line"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)", "a web page or XML. Save it as CSV or xlsx"),
    (rb"%PDF-", "a PDF. Export the table as CSV or xlsx"),
)


def expand(paths: Sequence[str], folder: Path) -> list[str]:
    """The files' names as the config would write them. A file that is named twice is read once."""
    names: dict[object, str] = {}
    for path in paths:
        remote = path.startswith("s3://")
        found = bucket.expand(path) if remote else _expand(path, folder)
        if not found:
            place = folder / os.path.expanduser(path)  # noqa: PTH111 - Path's raises for an unknown user
            beside = [each.name for each in place.parent.glob("*")] if not remote else []
            looked = "" if remote or str(place) == path else f" (looked for {os.path.normpath(place)})"
            raise DataError(f"There is no file {path}{looked}.{did_you_mean(place.name, beside)}")
        for name in sorted(found, key=_natural):
            names.setdefault(name if remote else (folder / name).resolve(), name)
    return list(names.values())


def _expand(path: str, folder: Path) -> list[str]:
    path = os.path.expanduser(path)  # noqa: PTH111
    if os.path.isdir(folder / path):  # noqa: PTH112 - false, not an error, without permission
        path = f"{glob.escape(path.rstrip('/'))}/**/[!_]*.parquet"
    elif os.path.lexists(folder / path):
        return [path]
    found = glob.glob(path, root_dir=folder, recursive=True)  # noqa: PTH207 - keeps the names as typed
    # Excel leaves a "~$" file beside a workbook that is open.
    return [name for name in found if (folder / name).is_file() and not Path(name).name.startswith("~$")]


def _natural(name: str) -> list[str | int]:
    """part_2 comes before part_10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))]


def read(source: Source, wanted: Sequence[str], data: DataConfig, folder: Path, scratch: Path) -> Pieces:
    with ExitStack() as stack:
        remote = source.name.startswith("s3://")
        chunks = bucket.chunks(source.name) if remote else _chunks(folder / source.name, source.name)
        content = _snapshot(chunks, scratch, stack)
        digest = stack.enter_context(ThreadPoolExecutor(1)).submit(_sha256, content)
        for magic, unpack in PACKED.items():
            if _start(content).startswith(magic):
                content = _snapshot(_unpacked(content, unpack, source.name), scratch, stack)
        start = _start(content)
        for magic, what in NOT_TABLES:
            if re.match(magic, start):
                raise DataError(f"{source.name} is {what.format(name=source.name)}.")
        reader = next((reader for magic, reader in READERS if re.match(magic, start)), delimited.read)
        try:
            yield from reader(source, content, wanted, data)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # Polars raises bare ones for damaged files
                raise
            raise DataError(
                f"{source.name} is damaged or incomplete: {first_line(error)}. Export it again."
            ) from None
        source.sha256 = digest.result()


def _chunks(path: Path, name: str) -> Iterator[bytes]:
    try:
        with path.open("rb") as stream:
            before = os.fstat(stream.fileno())
            yield from iter(lambda: stream.read(SNAPSHOT_IN_MEMORY), b"")
            after = os.fstat(stream.fileno())
    except OSError as error:
        kind = MachineError if isinstance(error, PermissionError) else DataError
        raise kind(f"Cannot read {name}: {error.strerror}.") from None
    changed = (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    if changed and stat.S_ISREG(before.st_mode):
        raise DataError(f"{name} changed while it was being read. Run again once it is written.")


def _unpacked(content: Content, unpack: Callable[..., Any], name: str) -> Iterator[bytes]:
    try:
        with opened(content) as packed, unpack(packed) as stream:
            yield from iter(lambda: stream.read(SNAPSHOT_IN_MEMORY), b"")
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{name} is damaged or cut off: {first_line(error)}. Copy it again.") from None


def _snapshot(chunks: Iterable[bytes], scratch: Path, stack: ExitStack) -> Content:
    """All the bytes, where nothing can change them between the digest and the last piece."""
    chunks, held, size = iter(chunks), [], 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size >= SNAPSHOT_IN_MEMORY:
            copy = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch))  # noqa: SIM115
            copy.writelines(chain(held, chunks))
            copy.flush()
            return Path(copy.name)
    return b"".join(held)


def _start(content: Content) -> bytes:
    with opened(content) as stream:
        return stream.read(200)


def _sha256(content: Content) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

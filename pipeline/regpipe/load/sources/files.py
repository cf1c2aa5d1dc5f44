"""`path` -> the files that it means, and each file -> its digest and its reader."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from regpipe.config.data import SourceConfig
from regpipe.errors import DataError, MachineError, RegpipeError, did_you_mean
from regpipe.load.source import Pieces, Source, first_line
from regpipe.load.sources import bucket, columnar, delimited, workbook

CHUNK_BYTES = 1_000_000
SCRATCH_FOLDERS = ("_temporary", "_delta_log", "_spark_metadata", "__MACOSX")
RUN_FILES = ("run.json", "glance.parquet")
PACKED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# Files are known by their first bytes, since exports often bear the wrong extension.
READERS = (
    (rb"PAR1", columnar.read_parquet),
    (rb"ARROW1|\xff\xff\xff\xff", columnar.read_arrow),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", workbook.read),
    (rb'(\xef\xbb\xbf)?\s*\{\s*"', columnar.read_json_lines),
)
# Polars maps these into memory, and the process would die if another program cut one short meanwhile.
MAPPED = (columnar.read_parquet, columnar.read_arrow)
NOT_TABLES = (
    (rb"SQLite format 3", 'a SQLite database. Use database = "sqlite:///{name}" and a query instead of path'),
    (rb"(\xef\xbb\xbf)?\s*\[\s*\{", "one JSON array. Save it as JSON Lines, with one object on each line"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)", "a web page or XML. Save it as CSV or xlsx"),
    (rb"%PDF-", "a PDF. Export the table as CSV or xlsx"),
)


def sources_of(config: SourceConfig, folder: Path) -> list[Source]:
    """A file that is named twice is read once, in its first place, with any settings that it was given."""
    sources: dict[object, Source] = {}
    for path, settings in config.entries:
        for name in expand([path], folder):
            source = sources.setdefault(
                name if name.startswith("s3://") else (folder / name).resolve(), Source(name, settings)
            )
            source.settings = settings if source.settings is config else source.settings
    return list(sources.values())


def expand(paths: Sequence[str], folder: Path) -> list[str]:
    """The files' names as the config would write them."""
    names = []
    for path in paths:
        remote = path.startswith("s3://")
        found = bucket.expand(path) if remote else _expand(path, folder)
        if not (found := [name for name in found if not _is_a_by_product(name, path, folder)]):
            place = folder / os.path.expanduser(path)  # noqa: PTH111 - Path's raises for an unknown user
            beside = [each.name for each in place.parent.glob("*")] if not remote else []
            looked = "" if remote or str(place) == path else f" (looked for {os.path.normpath(place)})"
            raise DataError(f"There is no file {path}{looked}.{did_you_mean(place.name, beside)}")
        names += sorted(found, key=_natural)
    return list(dict.fromkeys(names))


def _expand(path: str, folder: Path) -> list[str]:
    path = os.path.expanduser(path)  # noqa: PTH111
    if os.path.isdir(folder / path):  # noqa: PTH112 - false, not an error, without permission
        path = f"{glob.escape(path.rstrip('/'))}/**/[!_]*.parquet"
    elif os.path.lexists(folder / path):
        return [path]
    found = glob.glob(path, root_dir=folder, recursive=True)  # noqa: PTH207 - keeps the names as typed
    # Excel leaves a "~$" file beside a workbook that is open.
    files = (name for name in found if (folder / name).is_file() and not Path(name).name.startswith("~$"))
    return [name.replace(os.sep, "/") for name in files]


def _is_a_by_product(name: str, pattern: str, folder: Path) -> bool:
    """Whether a search through folders has strayed into a writer's scratch folder, or a run of regpipe."""
    fixed = re.split(r"[*?\[]", os.path.expanduser(pattern))[0]  # noqa: PTH111
    is_data_set = fixed == os.path.expanduser(pattern)  # noqa: PTH111 - a folder, unless it is the file itself
    start = len(fixed.rstrip("/")) + 1 if is_data_set else fixed.rfind("/") + 1
    for entered in re.finditer(r"([^/]+)/", name[start:]):
        if entered[1] in SCRATCH_FOLDERS or (is_data_set and re.fullmatch(r"[_.][^=]*", entered[1])):
            return True
        run = folder / name[: start + entered.end()]
        if not pattern.endswith(f"/{Path(name).name}") and all((run / each).exists() for each in RUN_FILES):
            return True
    return False


def _natural(name: str) -> list[str | int]:
    """part_2 comes before part_10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))]


def read(source: Source, wanted: Sequence[str], folder: Path, scratch: Path) -> Pieces:
    with ExitStack() as stack:

        def copy(chunks: Iterable[bytes]) -> Path:
            # In a folder of its own, since Windows lets nobody else open a NamedTemporaryFile.
            file = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)), "copy")
            with file.open("wb") as stream:
                stream.writelines(chunks)
            return file

        if source.name.startswith("s3://"):
            file = copy(bucket.chunks(source.name))
        else:
            file = stack.enter_context(unchanging(folder / source.name, source.name))
            if not file.is_file() or _reader(file, source.name) in MAPPED:  # a pipe can be read only once
                file = copy(_chunks(file, open, source.name))
        digest = stack.enter_context(ThreadPoolExecutor(1)).submit(sha256, file)
        for magic, unpack in PACKED.items():
            if re.match(magic, _start(file)):
                file = copy(_chunks(file, unpack, source.name))
        with blaming(source.name):
            yield from _reader(file, source.name)(source, file, wanted)
        source.sha256 = digest.result()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # Polars raises bare ones for damaged files
            raise
        raise _damaged(name, error) from None


@contextmanager
def unchanging(file: Path, name: str) -> Iterator[Path]:
    """A file that is written to while we read it gives half a table, or a fault that it does not have."""

    def version() -> tuple[int, ...] | None:
        now = file.stat() if file.is_file() else None
        return now and (now.st_ino, now.st_size, now.st_mtime_ns)

    try:
        before = version()
        if not file.is_fifo():
            file.open("rb").close()
    except OSError as error:
        kind = MachineError if isinstance(error, PermissionError) else DataError
        raise kind(f"Cannot read {name}: {error.strerror}.") from None
    try:
        yield file
    except (RegpipeError, OSError):
        if version() == before:
            raise
    else:
        if version() == before:
            return
    raise DataError(f"{name} changed while it was being read. Run again once it is written.")


def _reader(file: Path, name: str) -> Callable[[Source, Path, Sequence[str]], Pieces]:
    start = _start(file)
    for magic, what in NOT_TABLES:
        if re.match(magic, start):
            raise DataError(f"{name} is {what.format(name=name)}.")
    as_text = columnar.read_json_lines if name.lower().endswith((".jsonl", ".ndjson")) else delimited.read
    return next((reader for magic, reader in READERS if re.match(magic, start)), as_text)


def _chunks(file: Path, opener: Callable[..., Any], name: str) -> Iterator[bytes]:
    try:
        with opener(file, "rb") as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: BaseException) -> DataError:
    return DataError(f"{name} is damaged or cut off: {first_line(error)}. Export or copy it again.")


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(200)


def sha256(file: Path | str) -> str:
    """`file` may be the URL of an object on S3."""
    digest = hashlib.sha256()
    for chunk in bucket.chunks(file) if isinstance(file, str) else _chunks(file, open, file.name):
        digest.update(chunk)
    return digest.hexdigest()

"""Objects on S3."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import Any

from regpipe.engine.s3 import objects_under
from regpipe.errors import DataError


def expand(url: str) -> list[str]:
    bucket, _, pattern = url.removeprefix("s3://").partition("/")
    if pattern.endswith("/") or not pattern:
        pattern += "**/[!_]*.parquet"
    fixed = re.split(r"[*?\[]", pattern)[0]
    if fixed == pattern:
        return [url]
    with _objects(url) as objects:
        pages = objects.list(fixed.rpartition("/")[0] or None)
        sizes = [(each["path"], each["size"]) for page in pages for each in page]
        if any(key == pattern and size for key, size in sizes):
            return [url]
        folders = {key[: slash.start()] for key, _ in sizes for slash in re.finditer("/", key)}
        return [
            f"s3://{bucket}/{key}"
            for key, size in sizes
            if _matches(key.split("/"), pattern.split("/"))
            and (size or not (key in folders or _marks_a_folder(objects, key)))
        ]


def _marks_a_folder(objects: Any, key: str) -> bool:
    """Of an empty object. The console marks a folder as `name/`, which is listed without its slash."""
    try:
        objects.head(key)
    except FileNotFoundError:
        return True
    return key.endswith("_$folder$")  # Hadoop's way


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As on a disk: * stays within a folder, and ** crosses any number."""
    if not parts or not pattern:
        return parts == pattern or pattern == ["**"]
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def chunks(url: str) -> Iterator[bytes]:
    with _objects(url) as objects:
        try:
            stored = objects.get(_key(url))
        except FileNotFoundError:
            raise DataError(f"There is no file {url}. Check the bucket and the key.") from None
        yield from map(bytes, stored.stream())


def version(url: str) -> tuple[int, str]:
    """An object's size, and a tag of its content."""
    with _objects(url) as objects:
        head = objects.head(_key(url))
        return head["size"], head["e_tag"]


def start(url: str, length: int) -> bytes:
    with _objects(url) as objects:
        return bytes(objects.get_range(_key(url), start=0, length=length))


def _key(url: str) -> str:
    return url.removeprefix("s3://").partition("/")[2]


def _objects(url: str) -> AbstractContextManager[Any]:
    bucket = url.removeprefix("s3://").partition("/")[0]
    # `timeout` is for a whole download.
    return objects_under(
        bucket, "Reading from S3", DataError, f"Cannot read {url}: ", timeout="6h", read_timeout="60s"
    )

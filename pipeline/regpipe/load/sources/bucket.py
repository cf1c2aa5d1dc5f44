"""Objects on S3. The endpoint, region and keys come from the usual AWS_ variables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from regpipe.errors import DataError, require_extra
from regpipe.load.source import first_line


def expand(url: str) -> list[str]:
    bucket, _, pattern = url.removeprefix("s3://").partition("/")
    if pattern.endswith("/") or not pattern:
        pattern += "**/[!_]*.parquet"
    fixed = re.split(r"[*?\[]", pattern)[0]
    if fixed == pattern:
        return [url]
    with _store(url) as store:
        keys = [each["path"] for page in store.list(fixed.rpartition("/")[0] or None) for each in page]
    if pattern in keys:
        return [url]
    return [f"s3://{bucket}/{key}" for key in keys if _matches(key.split("/"), pattern.split("/"))]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As on a disk: * stays within a folder, and ** crosses any number."""
    if not parts or not pattern:
        return parts == pattern or pattern == ["**"]
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def chunks(url: str) -> Iterator[bytes]:
    with _store(url) as store:
        yield from map(bytes, store.get(url.removeprefix("s3://").partition("/")[2]).stream())


@contextmanager
def _store(url: str) -> Iterator[Any]:
    require_extra("s3", "obstore", "Reading from S3")
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    # The default of 30 s is for a whole download. As `client_options`, these would displace AWS_ALLOW_HTTP.
    patience: dict[str, Any] = {"timeout": "6h", "read_timeout": "60s"}
    try:
        yield S3Store(
            url.removeprefix("s3://").partition("/")[0],
            **patience,
            retry_config={"max_retries": 3},
        )
    except FileNotFoundError:
        raise DataError(f"There is no file {url}. Check the bucket and the key.") from None
    except (BaseError, OSError, ValueError) as error:
        raise DataError(
            f"Cannot read {url}: {first_line(error)}. Check the bucket's name, AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        ) from None

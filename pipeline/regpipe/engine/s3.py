"""A prefix of an S3 bucket to write under. The endpoint, region and keys come from the AWS_* variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from regpipe.errors import RegpipeError, require_extra


@contextmanager
def objects_under(url: str, purpose: str, failure: type[RegpipeError], opening: str = "") -> Iterator[Any]:
    """An obstore store, whose errors become a `failure` in plain words. Entering sends no request."""
    require_extra("s3", "obstore", purpose)
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    # Not as `client_options`, which would discard AWS_ALLOW_HTTP and the proxy settings.
    patience: dict[str, Any] = {"timeout": os.environ.get("AWS_TIMEOUT", "120s")}
    try:
        yield S3Store(
            bucket,
            prefix=prefix or None,
            checksum_algorithm="SHA256",  # so the server refuses what was damaged on the way
            **patience,
            retry_config={
                "max_retries": 4,
                "retry_timeout": timedelta(minutes=2),
                "backoff": {"init_backoff": timedelta(seconds=0.5)},
            },
        )
    except (BaseError, FileNotFoundError) as error:
        # Below its first paragraph, the library's message is a dump of Rust structures.
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise failure(
            f"{opening}{cause}\n"
            "Check that the bucket exists, and the AWS_* variables for its keys and region."
        ) from None

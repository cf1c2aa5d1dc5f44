"""The one way to S3, for input, scratch space and archive.

botocore finds the credentials, region and endpoint as the AWS command line does; obstore moves the bytes.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from regpipe.errors import RegpipeError, require_extra

# botocore renews temporary credentials at least this long before they end.
CREDENTIALS_LAST = timedelta(minutes=10)


def require(purpose: str) -> None:
    require_extra("s3", "obstore", purpose)
    require_extra("s3", "botocore", purpose)


@contextmanager
def objects_under(
    url: str, purpose: str, failure: type[RegpipeError], opening: str = "", **patience: Any
) -> Iterator[Any]:
    """An obstore store, whose errors become a `failure` in plain words."""
    require(purpose)
    from botocore.exceptions import BotoCoreError, ClientError
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    try:
        if _signed():
            _credentials()  # here, where its errors are still Python's
        yield S3Store(
            bucket,
            prefix=prefix or None,
            credential_provider=_credentials,
            checksum_algorithm="SHA256",  # so the server refuses what was damaged on the way
            # Not as `client_options`, which would discard AWS_ALLOW_HTTP and the proxy settings.
            **_location() | (patience or {"timeout": os.environ.get("AWS_TIMEOUT", "120s")}),
            retry_config={
                "max_retries": 4,
                "retry_timeout": timedelta(minutes=2),
                "backoff": {"init_backoff": timedelta(seconds=0.5)},
            },
        )
    except (BotoCoreError, ClientError) as error:
        raise failure(
            f"{opening}{str(error).strip().rstrip('.')}.\n"
            "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. With SSO, run: aws sso login"
        ) from None
    except (BaseError, FileNotFoundError, PermissionError, ValueError) as error:
        # Below its first paragraph, the library's message is a dump of Rust structures.
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise failure(
            f"{opening}{cause}\n"
            "Check that the bucket exists, and the keys, region and endpoint in AWS_* or your AWS profile."
        ) from None


def polars_options() -> dict[str, Any]:
    """The same way in, as keywords for Polars' scans."""
    return {"storage_options": _location() or None, "credential_provider": _polars_provider(_session())}


def _signed() -> bool:
    return os.environ.get("AWS_SKIP_SIGNATURE", "").lower() not in ("true", "1")


def _session() -> Any:
    return _session_for(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


@lru_cache(maxsize=1)
def _session_for(variables: tuple[tuple[str, str], ...]) -> Any:
    """Kept, so that a role is assumed once and not for each file."""
    from botocore.session import Session

    session = Session()
    if region := dict(variables).get("AWS_REGION"):  # the command line reads it, and botocore does not
        session.set_config_variable("region", region)
    return session


def _location() -> dict[str, Any]:
    from botocore.configprovider import ConfiguredEndpointProvider

    session = _session()
    endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
    found = {"region": session.get_config_variable("region"), "endpoint": endpoint}
    return {key: value for key, value in found.items() if value}


def _credentials() -> Any:
    from botocore.exceptions import NoCredentialsError

    if not (found := _session().get_credentials()):
        raise NoCredentialsError
    keys = found.get_frozen_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.now(UTC) + CREDENTIALS_LAST,
    }


@lru_cache(maxsize=1)
def _polars_provider(session: Any) -> Callable[[], tuple[dict[str, str], int]]:
    """One for each session, since Polars keeps a connection, and its keys, for each provider."""

    def provide() -> tuple[dict[str, str], int]:
        found = _credentials()
        keys = {f"aws_{name}": found[name] for name in ("access_key_id", "secret_access_key")}
        token = {"aws_session_token": found["token"]} if found["token"] else {}
        return keys | token, int(found["expires_at"].timestamp())

    return provide

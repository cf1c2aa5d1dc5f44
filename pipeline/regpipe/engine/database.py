"""A database's URL, for reading and for publishing. No message shows its password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regpipe.config.data import without_password
from regpipe.errors import ConfigError, require_extra

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

FORMS = '"sqlite:///lab.db" or "postgresql://user:password@host/name"'


def parse_url(database: str | None, database_env: str | None, section: str) -> "URL":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    setting = f"The variable {database_env}" if database_env else f"{section}.database"
    text = database or os.environ.get(database_env or "", "").strip()
    if not text:
        raise ConfigError(f"{setting}, which {section}.database_env names, is not set. Set it to a URL.")
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # The URL is never shown here: where it cannot be parsed, its password cannot be told from the rest.
    if url is None or url.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise ConfigError(f"{setting} must be a URL like {FORMS}.")
    if url.get_backend_name() != "sqlite" and re.search(r"://[^:/]*:[^@]*@.*@|password=.*@", text):
        raise ConfigError(f"{setting} has an @ in or after its password. Write it as %40.")
    return url


def shown(url: "URL") -> str:
    return without_password(url.render_as_string(hide_password=True))


def problem(error: Exception, url: "URL") -> str:
    """The first line of what the database said."""
    said = str(getattr(error, "orig", None) or error)
    for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        said = said.replace(secret, "***")
    return said.strip().partition("\n")[0].rstrip(".")


def sqlite_file(url: "URL", folder: Path) -> Path | None:
    """None for PostgreSQL."""
    if url.get_backend_name() != "sqlite":
        return None
    return (folder / os.path.expanduser(url.database or "")).absolute()  # noqa: PTH111


def postgresql(url: "URL", purpose: str, **options: Any) -> "Engine":
    require_extra("db", "psycopg", purpose)
    from sqlalchemy import create_engine

    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "20", **url.query})
    return create_engine(url, execution_options=options, client_encoding="utf8")

"""The sections of the destinations: [email], [archive], [webhook] and [publish]."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ByteSize, Field, field_serializer, field_validator, model_validator

from regpipe.config.data import without_password
from regpipe.config.section import OneOrMore, Section, Text

if TYPE_CHECKING:
    from email.headerregistry import Address

PORTS = {"starttls": 587, "tls": 465, "none": 25}
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_MAILBOX = re.compile(rf"{_ATOM}(\.{_ATOM})*@[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*")
_ENTRY = re.compile(
    r"""\s*(?:(?P<name>"[^"]*"|[^<>@";]*)\s*<(?P<inner>[^<>]*)>|(?P<bare>[^\s<>;,]+))[\s;,]*"""
)


def parse_addresses(text: str) -> "list[Address]":
    """`a@x`, `Name <a@x>`, or several, as mail programs list them: apart by commas or semicolons."""
    from email.headerregistry import Address

    if "=?" in text or len(text) > 10_000:  # the mail library would decode =?...?=, line breaks and all
        raise _not_an_address(text[:100])
    addresses, position = [], 0
    while position < len(text):
        if not (entry := _ENTRY.match(text, position)):
            raise _not_an_address(text)
        position = entry.end()
        name = (entry["name"] or "").strip().strip('"')
        local, _, domain = (entry["bare"] or entry["inner"]).strip().removeprefix("mailto:").rpartition("@")
        try:
            domain = domain.encode("idna").decode()
            if not _MAILBOX.fullmatch(f"{local}@{domain}") or not name.replace("\xa0", " ").isprintable():
                raise ValueError
            addresses.append(Address(name, local, domain))
        except ValueError:
            raise _not_an_address(text) from None
    return addresses


def mailbox(address: str) -> str:
    """`Name <a@x>` -> `a@x`."""
    return parse_addresses(address)[0].addr_spec


def _not_an_address(text: str) -> ValueError:
    return ValueError(f"{text!r} is not an email address like name@example.org, or a list of them.")


def _split(entries: tuple[str, ...]) -> tuple[str, ...]:
    """Each address once, bare, and one to an entry: smtplib would send `a@x; b@x` to the first alone."""
    by_mailbox: dict[str, str] = {}
    for entry in entries:
        for address in parse_addresses(entry):
            by_mailbox.setdefault(address.addr_spec.lower(), address.addr_spec)
    return tuple(by_mailbox.values())


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secure_url(url: str) -> str:
    """Refuses a URL that would carry a secret in the clear. It is not quoted back, since it may be one."""
    try:
        parts = urlsplit(url)
        sound = (
            parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", url) and "@" not in parts.netloc
        )
    except ValueError:
        sound = False
    if not sound:
        raise ValueError("give one URL that starts with https://, with no spaces, quotes or login in it.")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(parts.hostname or "")):
        raise ValueError("the URL must start with https://, or the secret would travel in the clear.")
    return url


def _variable(name: str) -> str:
    # The value is not quoted back, since it may well be the secret.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, and put the secret in that.")
    return name


Variable = Annotated[Text, AfterValidator(_variable)]


class _HasSecret(Section):
    SECRET: ClassVar[str]  # the key that `<SECRET>_env` stands in for

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, given: Any) -> Any:
        if isinstance(given, dict) and {cls.SECRET, f"client_{cls.SECRET}"} & set(given):
            raise ValueError(
                f"the {cls.SECRET} does not belong in a config. "
                f'Put it in an environment variable, and name that: {cls.SECRET}_env = "VARIABLE".'
            )
        return given


class _Messages(_HasSecret):
    when: Literal["always", "attention"] = "always"
    timeout: float = Field(30, gt=0, le=3600)
    retries: int = Field(3, ge=0, le=10)


class OAuthConfig(_HasSecret):
    SECRET = "secret"
    token_url: Annotated[Text, AfterValidator(secure_url)]
    client_id: Text
    secret_env: Variable
    scope: Text | None = None


class EmailConfig(_Messages):
    SECRET = "password"
    host: Text
    port: int | None = Field(None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Text | None = None
    password_env: Variable | None = None
    oauth: OAuthConfig | None = None
    ca_file: Text | None = None
    sender: Text = Field(alias="from")
    to: Annotated[OneOrMore[Text], AfterValidator(_split)] = ()
    recipients: Text | None = None
    max_size: ByteSize = ByteSize(20_000_000)
    rate: float | None = Field(None, ge=1)  # messages a minute

    @property
    def server_port(self) -> int:
        return self.port or PORTS[self.security]

    @field_validator("host")
    @classmethod
    def _is_a_host(cls, host: str) -> str:
        if re.search(r"[\s/@]|^\.|\.\.|[^.]{64}", host) or host.count(":") == 1:
            raise ValueError('give the name alone, as in "smtp.example.org". The port has its own key.')
        return host

    @field_validator("sender")
    @classmethod
    def _is_one_address(cls, sender: str) -> str:
        if len(addresses := parse_addresses(sender)) != 1:
            raise ValueError("give one address.")
        if len(addresses[0].display_name) > 50 or "\\" in sender:  # the mail library would mangle it
            raise ValueError("keep the name before the address to 50 characters, with no backslash.")
        return str(addresses[0])

    @field_validator("max_size")
    @classmethod
    def _has_a_unit(cls, size: ByteSize) -> ByteSize:
        if size < 1000:
            raise ValueError('give the unit, as in "20MB".')
        return size

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.oauth and self.password_env:
            raise ValueError("give oauth or password_env, not both.")
        if not self.oauth and bool(self.username) != bool(self.password_env):
            raise ValueError("username and password_env go together.")
        if self.security == "none" and (self.username or self.oauth):
            raise ValueError('security = "none" would send the login in the clear. Use "starttls" or "tls".')
        if self.port == PORTS["tls"] and self.security != "tls":
            raise ValueError('port 465 speaks TLS from the start. Set security = "tls".')
        return self


class ArchiveConfig(Section):
    to: Text

    def folder(self, start: Path) -> Path | None:
        """None for S3."""
        return None if self.to.startswith("s3://") else (start / Path(self.to).expanduser()).resolve()

    @field_validator("to")
    @classmethod
    def _is_a_folder_or_a_bucket(cls, to: str) -> str:
        if re.match(r"\w{2,}:/", to) and not re.fullmatch(r"s3://[\w.-]+(/[^/?#]+)*/?", to):
            raise ValueError('give a folder, or a bucket as in "s3://bucket/prefix".')
        return to


class WebhookConfig(_Messages):
    SECRET = "url"
    url_env: Variable
    format: Literal["json", "slack", "teams"] = "json"


class PublishConfig(Section):
    database: Text | None = Field(None, repr=False)
    database_env: Variable | None = None
    tables: OneOrMore[Text] = ("coefficients", "glance", "findings")

    @field_serializer("database")
    def _hide_password(self, database: str | None) -> str | None:
        return database and without_password(database)

    @field_validator("tables")
    @classmethod
    def _each_once(cls, tables: tuple[str, ...]) -> tuple[str, ...]:
        if not tables:
            raise ValueError("name at least one table, or remove the key.")
        return tuple(dict.fromkeys(tables))

    @model_validator(mode="after")
    def _has_one_database(self) -> Self:
        if bool(self.database) == bool(self.database_env):
            raise ValueError("give one of database and database_env.")
        return self

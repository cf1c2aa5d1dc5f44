"""Hands messages to a mail server, and says who did not get them."""

import base64
import os
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import Path
from time import sleep
from typing import Any

from regpipe.config.delivery import EmailConfig, parse_addresses
from regpipe.errors import ConfigError, DeliveryError

PAUSES = (1, 3, 9, 27, 60)  # seconds before each retry; the last one repeats
# A server that is still scanning a message may yet deliver it, so giving up early would send it twice.
TIMEOUTS_FOR_DATA = 20


@dataclass(frozen=True)
class Refusal:
    code: int
    text: str
    of_message: bool = False  # and not of one address

    @classmethod
    def of(cls, code: int, reply: bytes | str, of_message: bool = False) -> "Refusal":
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
        return cls(code, " ".join(text.split()), of_message)

    @property
    def passing(self) -> bool:
        return self.code < 500

    @property
    def too_large(self) -> bool:
        # RFC 1870 gives 552, which for one address may also mean a full mailbox; RFC 3463 gives the others.
        return (self.code == 552 and self.of_message) or self.text.startswith(("5.3.4", "5.2.3"))

    def __str__(self) -> str:
        return f"{self.code} {self.text}"


class _Connection(smtplib.SMTP):
    def data(self, msg: Any) -> tuple[int, bytes]:
        assert self.sock
        self.sock.settimeout(TIMEOUTS_FOR_DATA * self.timeout)
        reply = super().data(msg)
        self.sock.settimeout(self.timeout)
        return reply


class _TlsConnection(_Connection, smtplib.SMTP_SSL):
    pass


class Mailer:
    def __init__(self, email: EmailConfig, folder: Path) -> None:
        self.email = email
        self.server = f"{email.host}:{email.server_port}"
        self._password = _password(email)
        self._context = _tls_context(email, folder)
        self._fault: DeliveryError | None = None

    def check_usable(self) -> None:
        """A server that is down, or that refused the login, is not asked again for each owner."""
        if self._fault:
            raise self._fault

    def send(self, message: EmailMessage, addresses: Sequence[str]) -> dict[str, Refusal]:
        """The addresses that did not get the message. Raises if the server could not be used at all."""
        self.check_usable()
        content = message.as_bytes()
        pending, refused, answered = list(addresses), dict[str, Refusal](), False
        for attempt in range(self.email.retries + 1):
            if attempt:
                sleep(PAUSES[min(attempt, len(PAUSES)) - 1])
            try:
                refusals = self._offer(content, pending)
            except OSError as error:
                advice, passing = self._explain(error)
                if passing and attempt < self.email.retries:
                    continue
                self._fault = DeliveryError(advice)
                if answered:  # some may have it by now, and must not get it twice
                    break
                raise self._fault from None
            answered = True
            refused = {address: r for address, r in refused.items() if address not in pending} | refusals
            if not (pending := [address for address, refusal in refusals.items() if refusal.passing]):
                break
        return refused

    def _offer(self, content: bytes, addresses: list[str]) -> dict[str, Refusal]:
        with self._connection() as connection:
            try:
                replies = connection.sendmail(mailbox(self.email.sender), addresses, content)
            except smtplib.SMTPRecipientsRefused as error:
                # After a 421 the others were never asked, or were accepted and got nothing.
                replies = dict.fromkeys(addresses, (421, b"closed the connection")) | error.recipients
            except (smtplib.SMTPSenderRefused, smtplib.SMTPDataError) as error:
                refusal = Refusal.of(error.smtp_code, error.smtp_error, of_message=True)
                if isinstance(error, smtplib.SMTPSenderRefused) and not refusal.too_large:
                    raise
                return dict.fromkeys(addresses, refusal)
        return {address: Refusal.of(*reply) for address, reply in replies.items()}

    @contextmanager
    def _connection(self) -> Iterator[smtplib.SMTP]:
        host, port, timeout = self.email.host, self.email.server_port, self.email.timeout
        if self.email.security == "tls":
            connection: smtplib.SMTP = _TlsConnection(host, port, timeout=timeout, context=self._context)
        else:
            connection = _Connection(host, port, timeout=timeout)
        try:
            if self.email.security == "starttls":
                connection.starttls(context=self._context)
            if self.email.username:
                _log_in(connection, self.email.username, self._password)
            yield connection
            with suppress(OSError):  # the message is accepted, whatever becomes of the goodbye
                connection.quit()
        finally:
            connection.close()

    def _explain(self, error: OSError) -> tuple[str, bool]:
        """What to tell the user, and whether the fault may pass."""
        server = f"the mail server {self.server}"
        match error:
            case ssl.SSLCertVerificationError():
                return (
                    f"the certificate of {server} cannot be trusted ({error.verify_message.rstrip('.')}). "
                    "Check email.host. For a private authority, give its certificate as email.ca_file."
                ), False
            case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
                return f'{server} does not start with TLS. Try email.security = "starttls".', False
            case smtplib.SMTPNotSupportedError():
                return f"{server} cannot be used as set: {error} Check email.port and email.security.", False
            case smtplib.SMTPResponseException():
                reply = Refusal.of(error.smtp_code, error.smtp_error)
                if isinstance(error, smtplib.SMTPAuthenticationError) and not reply.passing:
                    check = f"Check email.username and the password in {self.email.password_env}."
                    return f'{server} refused the login ("{reply}"). {check}', False
                if isinstance(error, smtplib.SMTPSenderRefused) and not reply.passing:
                    check = "Check email.from, and whether the server wants a login."
                    return f'{server} refused the sender {error.sender} ("{reply}"). {check}', False
                return f'{server} answered "{reply}".', reply.passing
            case _:
                cause = error.strerror or str(error).rstrip(".")
                return f"{server} cannot be reached ({cause}). Check email.host, port and security.", True


def mailbox(address: str) -> str:
    """`Name <a@x>` -> `a@x`."""
    return parse_addresses(address)[0].addr_spec


def _password(email: EmailConfig) -> str:
    if not email.password_env:
        return ""
    # A secret that came from a file often ends in a line break.
    if password := os.environ.get(email.password_env, "").rstrip("\r\n"):
        return password
    # What is not spelled like a variable may be the password itself, so it is not repeated.
    name = f" ({email.password_env})" if email.password_env.isupper() else ""
    raise ConfigError(
        f"the environment variable that email.password_env names{name} is not set. "
        "Set it to the password; cron and systemd do not read your shell's profile."
    )


def _tls_context(email: EmailConfig, folder: Path) -> ssl.SSLContext:
    file = folder / Path(email.ca_file).expanduser() if email.ca_file else None
    try:
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        fault = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"email.ca_file {file} cannot be read: {fault}.") from None


def _log_in(connection: smtplib.SMTP, username: str, password: str) -> None:
    if (username + password).isascii():
        connection.login(username, password)
        return
    # smtplib sends only ASCII, though RFC 4616 asks for UTF-8.
    connection.ehlo_or_helo_if_needed()
    token = base64.b64encode(f"\0{username}\0{password}".encode(errors="surrogateescape"))
    code, reply = connection.docmd("AUTH", f"PLAIN {token.decode()}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)

"""Hands messages to a mail server over one connection, and says who did not get them."""

import base64
import re
import smtplib
import ssl
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import Path
from time import monotonic, sleep
from typing import Any, Self

from regpipe.config.delivery import EmailConfig, mailbox
from regpipe.deliver.mail.oauth import fetch_token
from regpipe.deliver.network import pauses, secret, untrusted
from regpipe.errors import ConfigError, DeliveryError, RegpipeError

USUAL_RATE = 30  # messages in any minute, which is what Microsoft 365 allows
LONGEST_COMMAND = 510  # RFC 5321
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
    """Connects for the first message, and again only if the server hangs up. Leaving `with` says goodbye."""

    def __init__(self, email: EmailConfig, folder: Path) -> None:
        self.email = email
        self.server = f"{email.host}:{email.server_port}"
        self._ca_file = folder / Path(email.ca_file).expanduser() if email.ca_file else None
        # A server that is down, or that refused the login, is not asked again for each owner.
        self.fault: str | None = None
        self._fault_may_pass = False
        self._connection: smtplib.SMTP | None = None
        # The times of the last few messages, which must span so many seconds before the next goes.
        self._sent = deque[float](maxlen=1 if email.rate else USUAL_RATE)
        self._span = 60 / (email.rate or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._connection and not error:
            with suppress(OSError):  # the messages are accepted, whatever becomes of the goodbye
                self._connection.quit()
        self._hang_up()

    def check(self) -> None:
        """Refuses a missing secret or certificate, as the first message otherwise would."""
        _secret(self.email)
        _tls_context(self._ca_file)

    def forget_passing_fault(self) -> None:
        if self._fault_may_pass:
            self.fault = None

    def insist(self, refused: dict[str, Refusal]) -> None:
        if said := [f'{self.server} refused {address} ("{why}").' for address, why in refused.items()]:
            raise DeliveryError(" ".join(said))

    def rehearse(self, addresses: Sequence[str]) -> dict[str, Refusal]:
        """Logs in and names the sender and the addresses, but gives no message."""
        try:
            connection, sender = self._connected(), mailbox(self.email.sender)
            code, reply = connection.mail(sender)
            if code != 250:
                raise smtplib.SMTPSenderRefused(code, reply, sender)
            replies = {address: Refusal.of(*connection.rcpt(address)) for address in addresses}
        except OSError as error:
            raise DeliveryError(self._explain(error)[0]) from None
        return {address: reply for address, reply in replies.items() if reply.code not in (250, 251)}

    def send(self, message: EmailMessage, addresses: Sequence[str]) -> dict[str, Refusal]:
        """The addresses that did not get the message. Raises if the server could not be used at all."""
        if self.fault:
            raise DeliveryError(self.fault)
        content = message.as_bytes()
        pending, refused, answered = list(addresses), dict[str, Refusal](), False
        for pause in pauses(self.email.retries):
            try:
                refusals = self._offer(content, pending)
            except (OSError, RegpipeError) as error:
                self._hang_up()
                advice, self._fault_may_pass = self._explain(error)
                if not self._fault_may_pass or pause is None:
                    self.fault = advice
                    if answered:  # some may have it by now, and must not get it twice
                        break
                    raise DeliveryError(advice) from None
            else:
                answered = True
                refused = {address: r for address, r in refused.items() if address not in pending} | refusals
                pending = [address for address, refusal in refusals.items() if refusal.passing]
                if not pending or pause is None:
                    break
            sleep(pause)
        return refused

    def _offer(self, content: bytes, addresses: list[str]) -> dict[str, Refusal]:
        if len(self._sent) == self._sent.maxlen and (wait := self._sent[0] + self._span - monotonic()) > 0:
            sleep(wait)
        connection = self._connected()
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
        finally:
            self._sent.append(monotonic())
        return {address: Refusal.of(*reply) for address, reply in replies.items()}

    def _connected(self) -> smtplib.SMTP:
        with suppress(OSError):  # a server may hang up on a client that waits or renders
            if self._connection and self._connection.rset()[0] == 250:
                return self._connection
        self._hang_up()
        email, password, context = self.email, _secret(self.email), _tls_context(self._ca_file)
        host, port, timeout = email.host, email.server_port, email.timeout
        # A token for each login, since a long mailing may outlast one.
        token = (
            fetch_token(email.oauth, password, timeout, email.retries, self._ca_file) if email.oauth else ""
        )
        if email.security == "tls":
            self._connection = _TlsConnection(host, port, timeout=timeout, context=context)
        else:
            self._connection = _Connection(host, port, timeout=timeout)
        if email.security == "starttls":
            self._connection.starttls(context=context)
        self._connection.ehlo_or_helo_if_needed()
        if password:
            _log_in(self._connection, email.username or mailbox(email.sender), password, token)
        return self._connection

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _explain(self, error: OSError | RegpipeError) -> tuple[str, bool]:
        """What to tell the user, and whether the fault may pass."""
        server = f"the mail server {self.server}"
        match error:
            case RegpipeError():  # a missing secret, or the token server, which has had its retries
                return str(error), False
            case ssl.SSLCertVerificationError():
                advice = "Check email.host. For a private authority, give its certificate as email.ca_file."
                return untrusted(error, server, advice), False
            case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
                return f'{server} does not start with TLS. Try email.security = "starttls".', False
            case smtplib.SMTPNotSupportedError():
                return f"{server} cannot be used as set: {error} Check email.port and email.security.", False
            case smtplib.SMTPResponseException():
                reply = Refusal.of(error.smtp_code, error.smtp_error)
                if isinstance(error, smtplib.SMTPAuthenticationError) and not reply.passing:
                    check = (
                        "Check email.oauth's scope, and that the application may send as this mailbox."
                        if self.email.oauth
                        else f"Check email.username and the password in {self.email.password_env}. "
                        "If the server takes no passwords, as Microsoft 365 by default, use email.oauth."
                    )
                    return f'{server} refused the login ("{reply}"). {check}', False
                if isinstance(error, smtplib.SMTPSenderRefused) and not reply.passing:
                    check = "Check email.from, and whether the server wants a login."
                    return f'{server} refused the sender {error.sender} ("{reply}"). {check}', False
                return f'{server} answered "{reply}".', reply.passing
            case _:
                cause = error.strerror or str(error).rstrip(".")
                return f"{server} cannot be reached ({cause}). Check email.host, port and security.", True


def _secret(email: EmailConfig) -> str:
    if email.oauth:
        return secret(email.oauth.secret_env, "email.oauth.secret_env", "client secret")
    return secret(email.password_env, "email.password_env", "password") if email.password_env else ""


def _tls_context(file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        fault = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"email.ca_file {file} cannot be read: {fault}.") from None


def _log_in(connection: smtplib.SMTP, user: str, password: str, token: str) -> None:
    credentials = f"user={user}\1auth=Bearer {token}\1\1" if token else f"\0{user}\0{password}"
    try:
        # smtplib has no XOAUTH2, and sends only ASCII, though RFC 4616 asks for UTF-8.
        if token or not credentials.isascii():
            _authenticate(connection, "XOAUTH2" if token else "PLAIN", _base64(credentials))
        else:
            connection.login(user, password)
    except smtplib.SMTPAuthenticationError as error:
        # A server may quote what it could not take, or only the start of it.
        text = Refusal.of(error.smtp_code, error.smtp_error).text
        for sent in (_base64(credentials), _base64(password), token or password):
            text = re.sub(rf"{re.escape(sent)}|{re.escape(sent[:12])}\S*", "***", text)
        raise smtplib.SMTPAuthenticationError(error.smtp_code, text) from None


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _authenticate(connection: smtplib.SMTP, mechanism: str, encoded: str) -> None:
    if len(command := f"AUTH {mechanism} {encoded}") <= LONGEST_COMMAND:
        code, reply = connection.docmd(command)
    else:  # RFC 4954 has it go on a line of its own, as Microsoft's tokens must
        code, reply = connection.docmd("AUTH", mechanism)
        if code == 334:
            code, reply = connection.docmd(encoded)
    if code == 334:  # XOAUTH2 gives the details of a refusal first, and waits for an empty line
        code, reply = connection.docmd("")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)

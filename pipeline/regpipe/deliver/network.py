"""What mail and webhooks share: secrets, pauses, certificates, and a POST that follows no redirect."""

import base64
import os
import ssl
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from time import sleep
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from regpipe.config.delivery import is_loopback
from regpipe.errors import ConfigError, DeliveryError

PAUSES = (1, 3, 9, 27, 60)  # seconds before each retry; the last one repeats
LONGEST_PAUSE = 300  # that a server may ask for
LONGEST_REPLY = 100_000  # bytes
# OpenSSL's codes for what only X509_V_FLAG_X509_STRICT refuses. Python sets that flag from 3.13 on.
STRICT_FAULTS = (78, *range(80, 95))


def secret(variable: str, key: str, what: str) -> str:
    # A secret that came from a file often ends in a line break.
    if value := os.environ.get(variable, "").rstrip("\r\n"):
        return value
    # What is not spelled like a variable may be the secret itself, so it is not repeated.
    name = f" ({variable})" if variable.isupper() else ""
    raise ConfigError(
        f"the environment variable that {key} names{name} is not set. "
        f"Set it to the {what}; cron and systemd do not read your shell's profile."
    )


def pauses(retries: int) -> Iterator[int | None]:
    """For each try, the seconds to wait should it fail; None for the last."""
    yield from (PAUSES[min(retry, len(PAUSES) - 1)] for retry in range(retries))
    yield None


def untrusted(error: ssl.SSLCertVerificationError, server: str, advice: str) -> str:
    if error.verify_code in STRICT_FAULTS:
        advice = (
            "Python 3.13 and later hold certificates strictly to RFC 5280, and so refuse some company "
            "authorities that earlier versions take. Have the certificate issued again without that fault, "
            "or run regpipe with Python 3.11 or 3.12."
        )
    # The rest of a mismatch's message names the host, which may be part of a secret.
    fault = error.verify_message.partition(", certificate is not valid for")[0].rstrip(".")
    return f"the certificate of {server} cannot be trusted ({fault}). {advice}"


class WebServer:
    """A URL to post to. It may be a secret, so messages call it by `name`."""

    def __init__(
        self, url: str, name: str, timeout: float, retries: int, ca_file: Path | None = None
    ) -> None:
        self.name, self._url, self._timeout, self._retries = name, urlsplit(url), timeout, retries
        self._ca_file = ca_file  # trusted besides the system's authorities

    def reach(self) -> None:
        """Connects and verifies the certificate, and makes no request."""
        self._connect().close()

    def post(self, body: bytes, headers: dict[str, str], repeatable: bool = False) -> tuple[int, bytes]:
        """The reply's status and body. Unless `repeatable`, what may have been taken is not sent again."""
        for pause in pauses(self._retries):
            try:
                status, reply, asked = self._request(body, headers)
            except _NoReply as error:
                if pause is None or (isinstance(error, _MayHaveArrived) and not repeatable):
                    raise
                sleep(pause)
                continue
            # 504 is a gateway's word that it passed the request on, and got no answer.
            if (
                pause is None
                or (status < 500 and status not in (408, 429))
                or (status == 504 and not repeatable)
            ):
                break
            if asked > LONGEST_PAUSE:
                raise DeliveryError(f"{self.name} is busy, and asks for a wait of {asked:,.0f} seconds.")
            sleep(max(pause, asked))
        if 300 <= status < 400:
            raise DeliveryError(
                f"{self.name} answered with a redirect ({status}), which is not followed. Give the final URL."
            )
        return status, reply

    def _request(self, body: bytes, headers: dict[str, str]) -> tuple[int, bytes, float]:
        target = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
        with closing(self._connect()) as connection:
            try:
                connection.request("POST", target, body, {"User-Agent": "regpipe", **headers})
                response = connection.getresponse()
            except (OSError, HTTPException) as error:  # whose text may quote the URL
                raise _MayHaveArrived(
                    f"{self.name} gave no answer ({type(error).__name__}), but may have got the request."
                ) from None
            reply = b""
            with suppress(OSError, HTTPException):  # the status stands, whatever becomes of the rest
                reply = response.read(LONGEST_REPLY)
            return response.status, reply, _seconds(response.getheader("Retry-After", ""))

    def _connect(self) -> HTTPConnection:
        try:
            connection = self._route()
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            advice = "Check the URL. For a private authority, name its certificate in SSL_CERT_FILE."
            raise DeliveryError(untrusted(error, self.name, advice)) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise _NoReply(f"{self.name} cannot be reached ({cause}). Check the URL and any proxy.") from None
        return connection

    def _route(self) -> HTTPConnection:
        host = self._url.hostname or ""
        if self._url.scheme == "http":
            return HTTPConnection(host, self._url.port or 80, self._timeout)
        context = ssl.create_default_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        port, proxy = self._url.port or 443, getproxies().get("https")
        if not proxy or is_loopback(host) or proxy_bypass(host):
            return HTTPSConnection(host, port, timeout=self._timeout, context=context)
        via = urlsplit(proxy if "://" in proxy else f"//{proxy}")
        login = base64.b64encode(unquote(f"{via.username}:{via.password or ''}").encode()).decode()
        connection = HTTPSConnection(
            via.hostname or "", via.port or 80, timeout=self._timeout, context=context
        )
        connection.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if via.username else None)
        return connection


class _NoReply(DeliveryError):
    pass


class _MayHaveArrived(_NoReply):
    pass


def _seconds(retry_after: str) -> float:
    """RFC 9110 allows a number of seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return (parsedate_to_datetime(retry_after).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    return 0

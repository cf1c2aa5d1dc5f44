"""Real servers on loopback, as pytest fixtures: moto for S3, and aiosmtpd with TLS and login."""

import asyncio
import email
import email.policy
import logging
import os
import ssl
import threading
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pytest

LOOPBACK = "127.0.0.1"
USERNAME = "reports"
PASSWORD = "correct horse"


@pytest.fixture(scope="session")
def s3_server():
    """The URL of an S3 server."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(LOOPBACK, port=0, verbose=False)
    server.start()
    yield f"http://{LOOPBACK}:{server.get_host_and_port()[1]}"
    server.stop()


def s3_environment(endpoint):
    """Dummy keys, and no way out of this machine."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": LOOPBACK,
        "no_proxy": LOOPBACK,
    }


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A fresh bucket, as "s3://name", with the environment pointed at it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_environment(s3_server).items():
        monkeypatch.setenv(name, value)
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(f"{s3_server}/{name}", method="PUT"), timeout=30).close()
    return f"s3://{name}"


@dataclass
class Mail:
    recipients: list[str]
    raw: bytes

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def subject(self):
        return str(self.message["Subject"])

    @property
    def text(self):
        return self.message.get_body(["plain"]).get_content()

    @property
    def html(self):
        return self.message.get_body(["html"]).get_content()

    @property
    def attachments(self):
        return {
            part.get_filename(): part.get_payload(decode=True) for part in self.message.iter_attachments()
        }


@dataclass
class MailServer:
    """What the server accepted, and the replies with which a test makes it misbehave."""

    security: str
    ca_file: str
    port: int = 0
    password: str = PASSWORD
    mails: list[Mail] = field(default_factory=list)
    logins: list[str] = field(default_factory=list)
    refuse: dict[str, str] = field(default_factory=dict)  # address -> the reply, every time
    refuse_once: dict[str, str] = field(default_factory=dict)
    data_replies: list[str] = field(default_factory=list)  # given to the next messages, in place of 250
    scanning: float = 0  # seconds between taking a message and saying so

    def settings(self, **changes):
        """An [email] section for this server."""
        section = {"host": LOOPBACK, "port": self.port, "security": self.security}
        if self.security != "none":
            section |= {"username": USERNAME, "password_env": "SMTP_PASSWORD", "ca_file": self.ca_file}
        section |= {"from": "reports@example.org", "to": ["team@example.org"]} | changes
        return {key: value for key, value in section.items() if value is not None}

    def to(self, address):
        return [mail for mail in self.mails if address in mail.recipients]

    def authenticate(self, server, session, envelope, mechanism, given):
        from aiosmtpd.smtp import AuthResult

        self.logins.append(given.login.decode())
        known = (given.login.decode(), given.password.decode()) == (USERNAME, self.password)
        return AuthResult(success=known, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.security != "none" and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if reply := self.refuse.get(address) or self.refuse_once.pop(address, None):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.data_replies:
            return self.data_replies.pop(0)
        self.mails.append(Mail(list(envelope.rcpt_tos), envelope.content))
        await asyncio.sleep(self.scanning)
        return "250 OK"


@pytest.fixture
def start_smtp(tmp_path_factory, monkeypatch):
    """Starts mail servers. With TLS they ask for a login, whose password is put in SMTP_PASSWORD."""
    import trustme
    from aiosmtpd.smtp import SMTP

    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)

    def start(security="starttls", certified_for=LOOPBACK, **options):
        authority = trustme.CA()
        ca_file = tmp_path_factory.mktemp("smtp") / "ca.pem"
        authority.cert_pem.write_to_path(ca_file)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(certified_for).configure_cert(context)
        server = MailServer(security, str(ca_file))
        if security != "none":
            options |= {"authenticator": server.authenticate}
        if security == "starttls":
            options |= {"tls_context": context, "require_starttls": True, "auth_required": True}
        if security == "tls":
            options |= {"auth_require_tls": False}  # aiosmtpd counts only STARTTLS as TLS
        server.port = running.enter_context(
            _serving(lambda: SMTP(server, hostname="test", **options), context if security == "tls" else None)
        )
        return server

    with ExitStack() as running:
        yield start


@pytest.fixture
def smtp(start_smtp):
    """A mail server with STARTTLS and a login."""
    return start_smtp()


@contextmanager
def _serving(protocol, context):
    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(loop.create_server(protocol, LOOPBACK, 0, ssl=context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
        for session in (sessions := asyncio.all_tasks(loop)):
            session.cancel()
        if sessions:
            loop.run_until_complete(asyncio.wait(sessions))
        loop.close()

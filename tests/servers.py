"""Real servers on loopback, as pytest fixtures: S3 (moto), mail (aiosmtpd), the web, and PostgreSQL."""

import asyncio
import base64
import email
import email.policy
import json
import logging
import os
import shutil
import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import urllib.request
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

LOOPBACK = "127.0.0.1"
USERNAME = "reports"
PASSWORD = "correct horse"
# Without these, botocore would read the developer's profiles, and then ask EC2's metadata address.
NO_REAL_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}


@pytest.fixture(scope="session", autouse=True)
def no_real_aws():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in NO_REAL_AWS.items():
            patch.setenv(name, value)
        yield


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
        **NO_REAL_AWS,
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
    quota: int | None = None  # messages, after which every sender gets 421
    per_connection: int | None = None  # the same, until the client connects again
    token: str | None = None  # that XOAUTH2 takes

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

    def hang_up(self):
        """On the client that last gave a message."""
        asyncio.run_coroutine_threadsafe(self._abort(), self._last.loop).result()

    async def _abort(self):
        self._last.transport.abort()

    async def auth_XOAUTH2(self, server, arguments):
        from aiosmtpd.smtp import AuthResult

        given = base64.b64decode(arguments[1]) if arguments[1:] else await server.challenge_auth("")
        user, bearer, *ending = given.decode().split("\1")
        self.logins.append(user.removeprefix("user="))
        known = (bearer, ending) == (f"auth=Bearer {self.token}", ["", ""])
        if not known:
            await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=known, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        session.offered = getattr(session, "offered", 0) + 1
        if len(self.mails) == self.quota or session.offered - 1 == self.per_connection:
            return "421 4.4.2 Message submission rate for this client has exceeded the configured limit"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.security != "none" and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if reply := self.refuse.get(address) or self.refuse_once.pop(address, None):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self._last = server
        if self.data_replies:
            return self.data_replies.pop(0)
        self.mails.append(Mail(list(envelope.rcpt_tos), envelope.content))
        await asyncio.sleep(self.scanning)
        return "250 OK"


@cache
def certified(host, folder, lax):
    """A server's TLS context, and the file of the authority that vouches for it."""
    import trustme

    authority, ca_file = trustme.CA(), folder / f"authority-of-{host}-{lax}.pem"
    ca_file.write_bytes(_made_lax(authority) if lax else authority.cert_pem.bytes())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    return context, ca_file


def _made_lax(authority):
    """Its certificate as many companies made theirs: with no extension marked as critical."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    sound = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    dates = sound.not_valid_before_utc, sound.not_valid_after_utc
    builder = x509.CertificateBuilder(sound.issuer, sound.subject, key.public_key(), 1, *dates)
    for extension in sound.extensions:
        builder = builder.add_extension(extension.value, critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.fixture
def start_smtp(tmp_path_factory, monkeypatch):
    """Starts mail servers. With TLS they ask for a login, whose password is put in SMTP_PASSWORD."""
    from aiosmtpd.smtp import SMTP

    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)

    def start(security="starttls", certified_for=LOOPBACK, lax_authority=False, **options):
        context, ca_file = certified(certified_for, tmp_path_factory.getbasetemp(), lax_authority)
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


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Website:
    """What was posted to it, and the replies with which a test makes it misbehave."""

    origin: str = ""
    posts: list[Post] = field(default_factory=list)
    replies: list[tuple | None] = field(default_factory=list)  # (status, headers, body); None hangs up
    usual: tuple = (200, {}, b"ok")  # once `replies` are used up

    @property
    def url(self):
        return f"{self.origin}/services/T0/s3cr3tpath?sig=s3cr3tquery"


class _Pages(BaseHTTPRequestHandler):
    def do_POST(self):
        site, length = self.server.site, int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:  # the client was killed
            return
        site.posts.append(Post(self.path, dict(self.headers), body))
        if reply := site.replies.pop(0) if site.replies else site.usual:
            status, headers, content = reply
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_CONNECT = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def start_website(tmp_path_factory, monkeypatch):
    """Starts web servers. With TLS, SSL_CERT_FILE trusts them."""

    def start(tls=False):
        server = running.enter_context(ThreadingHTTPServer((LOOPBACK, 0), _Pages))
        server.handle_error = lambda *arguments: None
        if tls:
            context, ca_file = certified(LOOPBACK, tmp_path_factory.getbasetemp(), False)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
        server.site = Website(f"http{'s' * tls}://{LOOPBACK}:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        running.callback(server.shutdown)
        return server.site

    with ExitStack() as running:
        yield start


@pytest.fixture
def hook(start_website, monkeypatch):
    """A webhook, whose URL is put in CHAT_URL."""
    site = start_website()
    monkeypatch.setenv("CHAT_URL", site.url)
    return site


@dataclass
class PostgreSQL:
    port: int
    password = "s3cr3t/pa:ss#word"

    def url(self, password=password, database="postgres"):
        return f"postgresql://owner:{password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        login = {"user": "owner", "password": self.password, "dbname": "postgres"}
        with psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgresql():
    """A server of our own on loopback. Its user may do anything, so only regpipe keeps it from writing."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    # pytest's own temporary folder is closed to other users.
    with tempfile.TemporaryDirectory(prefix="regpipe-postgresql-") as folder:

        def run(program, *arguments):
            command = [Path(found[0]).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, timeout=300)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PostgreSQL.password)
        Path(folder, "password").chmod(0o644)
        run(
            "initdb",
            "-U",
            "owner",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield PostgreSQL(port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@dataclass
class Database:
    """Calling it runs a statement, and gives the rows."""

    url: str

    @property
    def is_sqlite(self):
        return self.url.startswith("sqlite")

    def __call__(self, statement):
        with self._connection() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def columns(self, table):
        if self.is_sqlite:
            return [name for (name,) in self(f"select name from pragma_table_info('{table}')")]
        query = f"select column_name from information_schema.columns where table_name = '{table}'"
        return [
            name for (name,) in self(f"{query} and table_schema = current_schema order by ordinal_position")
        ]

    def _connection(self):
        import psycopg

        if self.is_sqlite:
            return closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None))
        return psycopg.connect(self.url, autocommit=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty one."""
    if request.param == "sqlite":
        return Database(f"sqlite:///{tmp_path}/results.db")
    server, schema = request.getfixturevalue("postgresql"), f"test_{uuid.uuid4().hex}"
    server.execute(f"create schema {schema}")
    return Database(f"{server.url(quote(server.password, safe=''))}?options=-csearch_path%3D{schema}")

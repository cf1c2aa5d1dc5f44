import base64
import json
import re
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from regpipe.config.delivery import EmailConfig
from regpipe.deliver import mail
from regpipe.deliver.letters import Letter
from regpipe.errors import DeliveryError

SECRET = "s3cr3t~+&= é"
pytestmark = pytest.mark.usefixtures("pauses")


@pytest.fixture
def tokens(start_website, smtp, monkeypatch):
    monkeypatch.setenv("MAIL_SECRET", SECRET)
    site = start_website(tls=True)
    monkeypatch.delenv("SSL_CERT_FILE")  # email.ca_file vouches for it
    site.usual = grant(smtp, "t0ken")
    return site


def grant(smtp, token):
    smtp.token = token
    return 200, {}, json.dumps({"token_type": "Bearer", "expires_in": 3599, "access_token": token}).encode()


def section(smtp, url, **changes):
    oauth = {"token_url": url, "client_id": "app", "secret_env": "MAIL_SECRET", "scope": "mail/.default"}
    return EmailConfig.model_validate(smtp.settings(**{"password_env": None, "oauth": oauth} | changes))


def send(smtp, tokens, **changes):
    mail.tell(section(smtp, f"{tokens.origin}/token", **changes), Path(), Letter("Größe", "Fine"))


@pytest.mark.parametrize("length", [10, 600], ids=["with the command", "on a line of its own"])
@pytest.mark.parametrize("username", ["sender", None])
def test_a_token_is_fetched_and_logs_in(smtp, tokens, length, username):
    tokens.usual, tokens.replies = grant(smtp, "t" * length), [None, (504, {}, b"")]
    send(smtp, tokens, username=username)
    assert (smtp.logins, len(smtp.mails)) == ([username or "reports@example.org"], 1)
    assert dict(parse_qsl(tokens.posts[2].body.decode())) == {
        "grant_type": "client_credentials",
        "client_id": "app",
        "client_secret": SECRET,
        "scope": "mail/.default",
    }


def test_a_refused_token_is_not_tried_again_or_shown(smtp, tokens):
    smtp.token = "another"
    with pytest.raises(DeliveryError, match=r"refused the login.*535.*scope") as refusal:
        send(smtp, tokens)
    assert len(smtp.logins) == 1 and "t0ken" not in str(refusal.value)


@pytest.mark.parametrize("mechanism", ["XOAUTH2", "PLAIN", "LOGIN"])
@pytest.mark.parametrize("quote", [bytes, lambda sent: sent[:-5], base64.b64decode])
def test_a_server_that_quotes_the_login_reveals_no_secret(smtp, tokens, start_smtp, mechanism, quote):
    quoted = []

    async def refuse(server, arguments):
        sent = arguments[-1].encode()
        if mechanism == "LOGIN":
            sent = base64.b64encode(await server.challenge_auth("Password:"))
        quoted.append(re.sub(r"[\0\1]|.*Bearer |.*reports", "", quote(sent).decode()))
        await server.push(f'535 Cannot take "{quoted[0]}" here')
        return AuthResult(success=False, handled=True)

    others = {"XOAUTH2", "PLAIN", "LOGIN"} - {mechanism}
    server = start_smtp(auth_exclude_mechanism=others)
    setattr(server, f"auth_{mechanism}", refuse)
    login = {} if mechanism == "XOAUTH2" else {"oauth": None, "password_env": "SMTP_PASSWORD"}
    with pytest.raises(DeliveryError, match=r'535 Cannot take "\*\*\*"? here'):
        send(server, tokens, **login)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (
            (
                401,
                {},
                json.dumps({"error": "invalid_client", "error_description": f"{SECRET} expired"}).encode(),
            ),
            r"401 invalid_client \*\*\* expired",
        ),
        ((200, {}, b"<html>Sign in</html>"), "gave no token"),
        ((200, {}, b"[1]"), "gave no token"),
        ((307, {"Location": "/elsewhere"}, b""), "redirect"),
    ],
)
def test_no_token_is_explained(smtp, tokens, reply, message):
    tokens.replies = [reply]
    with pytest.raises(DeliveryError, match=message):
        send(smtp, tokens)
    assert (len(tokens.posts), smtp.logins) == (1, [])


def test_unsafe_or_incomplete_settings_are_refused(smtp, tokens, monkeypatch):
    for url, changes, message in [
        ("http://login.example.org/token", {}, "must start with https"),
        (tokens.origin, {"security": "none"}, "in the clear"),
        (tokens.origin, {"password_env": "P"}, "not both"),
        (tokens.origin, {"oauth": {"client_secret": "x"}}, "does not belong in a config"),
    ]:
        with pytest.raises(ValidationError, match=message):
            section(smtp, url, **changes)
    monkeypatch.delenv("MAIL_SECRET")
    with pytest.raises(DeliveryError, match="MAIL_SECRET"):
        send(smtp, tokens)

from email import message_from_bytes, policy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from regpipe.config.delivery import ArchiveConfig, EmailConfig
from regpipe.deliver.letters import Letter


def email(**changes):
    return EmailConfig.model_validate({"host": "127.0.0.1", "from": "reports@example.org"} | changes)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a@x.org", ["a@x.org"]),
        ("a@x.org; b@x.org;", ["a@x.org", "b@x.org"]),
        (["a@x.org,b@x.org", "A@X.org"], ["a@x.org", "b@x.org"]),
        ("a@x.org\nb@x.org", ["a@x.org", "b@x.org"]),
        ("Lab One <a@x.org>; Lab, Two <b@x.org>", ["a@x.org", "b@x.org"]),
        ('a@x.org, "Lab; Two" <b@x.org>', ["a@x.org", "b@x.org"]),
        ("mailto:o'neil+lab@x.org", ["o'neil+lab@x.org"]),
        ("Küche <a@bücher.example>", ["a@xn--bcher-kva.example"]),
        ("root@localhost", ["root@localhost"]),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert list(email(to=typed).to) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "team",
        "a@",
        "a@@x.org",
        "a@x..org",
        "a@x,org",
        "a b@x.org",
        "a@x.org\r\nBcc: b@x.org",
        "Lab\r\nBcc: b <a@x.org>",
        "=?utf-8?q?=0ABcc:_b?= <a@x.org>",
        "jörg@x.org",
        "team; Lab <a@x.org>",
    ],
)
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(ValidationError, match="is not an email address"):
        email(to=typed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"password": "hunter2!"}, "does not belong in a config"),
        ({"username": "me", "password_env": "hunter2!"}, "name of an environment variable"),
        ({"username": "me"}, "go together"),
        ({"username": "me", "password_env": "P", "security": "none"}, "in the clear"),
        ({"from": "a@x.org; b@x.org"}, "one address"),
        ({"host": "127.0.0.1:587"}, "its own key"),
        ({"port": 465}, 'security = "tls"'),
        ({"max_size": 20}, "unit"),
    ],
)
def test_unsafe_or_incoherent_settings_are_refused(changes, message):
    with pytest.raises(ValidationError) as refusal:
        email(**changes)
    (fault,) = refusal.value.errors()
    assert message in fault["msg"]
    assert "hunter2" not in fault["msg"]


def test_the_port_follows_the_security():
    assert [email(security=s).server_port for s in ("starttls", "tls", "none")] == [587, 465, 25]


@pytest.mark.parametrize("to", ["gs://bucket/x", "s3:/bucket", "s3://", "S3://bucket", "s3://bucket//x"])
def test_an_unknown_url_is_not_taken_for_a_folder(to):
    with pytest.raises(ValidationError, match="give a folder"):
        ArchiveConfig(to=to)


HOSTILE = st.lists(
    st.sampled_from(
        [*'\r\n\x0b\x85\u2028 ,;<>"\\:é(', "Bcc: b", "=?utf-8?q?=0ABcc:_b?=", "=?", "x" * 40, "Lab"]
    )
).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(title=HOSTILE, name=HOSTILE)
def test_no_text_can_add_a_header_or_an_address(title, name):
    try:
        sender = email(**{"from": f"{name} <a@x.org>"}).sender
    except ValueError:
        sender = "a@x.org"
    sent = Letter(title, "Fine").message(sender, ["b@x.org"]).as_bytes()
    received = message_from_bytes(sent, policy=policy.default)
    assert sent.isascii()
    assert set(received) == {
        *("Subject", "From", "To", "Date", "Message-ID", "Auto-Submitted", "MIME-Version", "Content-Type")
    }
    assert [address.addr_spec for address in received["From"].addresses] == ["a@x.org"]

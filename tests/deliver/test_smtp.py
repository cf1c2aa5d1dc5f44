import socket
import ssl
from contextlib import ExitStack

import pytest

from regpipe.config.delivery import EmailConfig
from regpipe.deliver.letters import Letter
from regpipe.deliver.mail.smtp import Mailer
from regpipe.errors import ConfigError, DeliveryError
from servers import LOOPBACK

A, B, C = "a@example.org", "b@example.org", "c@example.org"
pytestmark = pytest.mark.usefixtures("pauses")


@pytest.fixture
def mailer(tmp_path, start_smtp):  # so that it says goodbye before the servers stop
    def mailer(server, **changes):
        return opened.enter_context(Mailer(EmailConfig.model_validate(server.settings(**changes)), tmp_path))

    with ExitStack() as opened:
        yield mailer


def send(mailer, *to):
    to = to or (A,)
    return mailer.send(Letter("Größe", "Fine", closing=["."]).message("reports@example.org", to), to)


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_each_kind_of_connection(start_smtp, mailer, security):
    server = start_smtp(security)
    assert send(mailer(server), A, B) == {}
    (mail,) = server.mails
    assert (mail.recipients, mail.subject) == ([A, B], "Größe: Fine")
    assert server.logins == ([] if security == "none" else ["reports"])


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.parametrize("fault", ["unknown authority", "another host"])
def test_the_password_goes_only_to_a_verified_server(start_smtp, mailer, pauses, security, fault):
    server = start_smtp(security, certified_for="other.example" if fault == "another host" else LOOPBACK)
    with pytest.raises(DeliveryError, match="cannot be trusted"):
        send(mailer(server, ca_file=server.ca_file if fault == "another host" else None))
    assert server.logins == server.mails == pauses == []


@pytest.mark.parametrize(
    ("security", "message"), [("starttls", "STARTTLS"), ("tls", "does not start with TLS")]
)
def test_there_is_no_fallback_to_plain_text(start_smtp, tmp_path, security, message):
    server = start_smtp("none")
    with pytest.raises(DeliveryError, match=message):
        send(Mailer(EmailConfig.model_validate(server.settings() | {"security": security}), tmp_path))
    assert server.mails == []


def test_a_wrong_password_is_not_tried_again_or_shown(smtp, mailer, monkeypatch, pauses):
    monkeypatch.setenv("SMTP_PASSWORD", "hunter2")
    sender = mailer(smtp)
    with pytest.raises(DeliveryError, match=r"refused the login.*SMTP_PASSWORD") as refusal:
        send(sender)
    tries = len(smtp.logins)
    with pytest.raises(DeliveryError):
        send(sender, B)
    assert (len(smtp.logins), pauses) == (tries, [])
    assert "hunter2" not in str(refusal.value)


def test_a_password_with_accents_and_a_final_line_break(smtp, mailer, monkeypatch):
    smtp.password = "sésame €"
    monkeypatch.setenv("SMTP_PASSWORD", "sésame €\n")
    assert send(mailer(smtp)) == {}
    assert len(smtp.mails) == 1


def test_what_the_machine_lacks_is_named(smtp, mailer, tmp_path):
    with pytest.raises(ConfigError, match=r"\(UNSET_PASSWORD\) is not set"):
        mailer(smtp, password_env="UNSET_PASSWORD").check()
    with pytest.raises(ConfigError, match=r"names is not set"):
        mailer(smtp, password_env="hunter2").check()
    with pytest.raises(ConfigError, match=r"absent\.pem cannot be read"):
        mailer(smtp, ca_file="absent.pem").check()
    (tmp_path / "wrong.pem").write_text("no certificate")
    with pytest.raises(ConfigError, match="holds no PEM certificate"):
        mailer(smtp, ca_file="wrong.pem").check()


def test_only_passing_refusals_are_retried_and_nobody_gets_two(smtp, mailer, pauses):
    smtp.refuse[B] = "550 5.1.1 No such user"
    smtp.refuse_once[C] = "451 4.7.1 Greylisted"
    assert {a: str(why) for a, why in send(mailer(smtp), A, B, C).items()} == {B: "550 5.1.1 No such user"}
    assert [mail.recipients for mail in smtp.mails] == [[A], [C]]
    assert pauses == [1]


def test_a_server_that_closes_midway_loses_no_recipient(smtp, mailer):
    smtp.refuse_once[B] = "421 Restarting"
    assert send(mailer(smtp), A, B, C) == {}
    assert [mail.recipients for mail in smtp.mails] == [[A, B, C]]


@pytest.mark.slow
def test_a_server_that_is_slow_to_accept_gets_the_message_once(smtp, mailer):
    smtp.scanning = 1.2
    assert send(mailer(smtp, timeout=1, retries=10)) == {}
    assert len(smtp.mails) == 1


def test_retries_end(smtp, mailer, pauses):
    smtp.data_replies = ["451 Busy"] * 5
    assert str(send(mailer(smtp))[A]) == "451 Busy"
    assert (pauses, smtp.data_replies) == ([1, 3, 9], ["451 Busy"])
    assert send(mailer(smtp)) == {}


@pytest.mark.parametrize("listening", [True, False])
def test_a_silent_or_absent_server_is_given_up(smtp, mailer, pauses, listening):
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))
        if listening:
            silent.listen()
        with pytest.raises(DeliveryError, match="timed out" if listening else "refused"):
            send(mailer(smtp, port=silent.getsockname()[1], timeout=0.1, retries=2))
    assert pauses == [1, 3]


@pytest.mark.parametrize(("rate", "waits"), [(20, [3] * 31), (None, [60])])
def test_messages_share_one_login_and_keep_to_the_rate(smtp, mailer, pauses, rate, waits):
    sender, message = mailer(smtp, rate=rate), Letter("A", "Fine").message("reports@example.org", [A])
    assert [sender.send(message, [A]) for _ in range(32)] == [{}] * 32
    assert (len(smtp.logins), len(smtp.mails), pauses) == (1, 32, waits)


def test_a_server_that_limits_a_connection_gets_a_new_one(smtp, mailer):
    smtp.per_connection = 2
    sender = mailer(smtp)
    assert [send(sender, to) for to in (A, B, C)] == [{}] * 3
    assert ([mail.recipients for mail in smtp.mails], len(smtp.logins)) == ([[A], [B], [C]], 2)


def test_a_connection_that_was_dropped_while_idle_costs_no_retry(smtp, mailer):
    send(sender := mailer(smtp, retries=0))
    smtp.hang_up()
    assert send(sender, B) == {} and len(smtp.logins) == 2


def test_an_authority_that_only_python_3_13_refuses_is_explained(start_smtp, mailer, monkeypatch):
    server, usual = start_smtp(lax_authority=True), ssl.create_default_context

    def as_in(version):
        def context(**options):
            made = usual(**options)
            made.verify_flags &= ~ssl.VERIFY_X509_STRICT
            made.verify_flags |= ssl.VERIFY_X509_STRICT if version == "3.13" else 0
            return made

        monkeypatch.setattr(ssl, "create_default_context", context)
        return mailer(server)

    assert send(as_in("3.11")) == {}
    with pytest.raises(DeliveryError, match=r"not marked critical.*Python 3\.13.*issued again"):
        send(as_in("3.13"))

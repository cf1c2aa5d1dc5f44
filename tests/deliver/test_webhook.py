import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs import contents
from regpipe.config.delivery import WebhookConfig
from regpipe.deliver import chat, webhook
from regpipe.deliver.letters import Letter, Passage
from regpipe.errors import ConfigError, DeliveryError
from servers import LOOPBACK

SECTION = {"url_env": "CHAT_URL"}
MARKUP = "<!channel> [click](https://example.org) *a* & b"
pytestmark = pytest.mark.usefixtures("pauses")


def post(**changes):
    webhook.tell(WebhookConfig(**SECTION, **changes), Letter("Größe", "Fine", footer="Run 1."))


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes(branch)


def test_a_run_is_posted_once_and_its_url_is_kept_nowhere(job, hook):
    job.feed(curved=["York"]).configure(webhook=SECTION)
    hook.replies = [(404, {}, f"Cannot POST {hook.url}".encode())]
    results = [job(exits=4), job("deliver"), job("deliver")]
    assert "answered 404" in results[0].stderr and "left to deliver" in results[2].stdout
    _, sent = hook.posts
    messages = pl.read_parquet(job.latest / "findings.parquet")["message"].to_list()
    assert hook.url.endswith(sent.path) and sent.headers["Content-Type"].startswith("application/json")
    assert sent.json == {
        "status": "attention",
        "title": "Nightly lines",
        "headline": "1 of 2 groups needs attention",
        "run_id": job.latest.name,
        "findings": [{"group": "York", "messages": messages}],
        "more_groups": 0,
        "problems": [],
        "details": [
            "y ~ x: 2 of 2 groups fitted; 60 rows used, 0 excluded.",
            f"Run {job.latest.name} of nightly.toml.",
        ],
    }
    written = [*contents(job.output).values(), *((r.stdout + r.stderr).encode() for r in results)]
    assert not any(b"s3cr3t" in text for text in written)


@pytest.mark.slow
def test_attention_is_silent_on_a_good_night_and_tells_of_every_kind_of_bad_one(job, hook, smtp):
    job.configure(webhook=SECTION | {"when": "attention"})()
    assert hook.posts == []
    job.feed().configure(email=smtp.settings())(env={"SMTP_PASSWORD": "wrong"}, exits=4)
    assert "refused the login" in hook.posts[0].json["problems"][0]

    hook.replies = [(410, {}, b"channel_is_archived")]
    job.feed(curved=["York"])(exits=4)
    unposted = job.latest.name
    assert smtp.mails[-1].subject.endswith("A delivery failed")
    assert "410 (channel_is_archived)" in smtp.mails[-1].text
    job.feed()()
    assert f"--run {unposted}" in hook.posts[2].json["problems"][0]

    job.configure(data={"path": "absent.csv"})(env={"SMTP_PASSWORD": "wrong"}, exits=3)
    assert hook.posts[3].json["status"] == "failed" and "absent.csv" in hook.posts[3].json["problems"][0]
    job("run", "--no-deliver", exits=3)
    assert len(hook.posts) == 4


@pytest.mark.parametrize("form", ["slack", "teams"])
def test_users_text_stays_text(form):
    letter = Letter(MARKUP, "Fine", [MARKUP], [Passage(MARKUP, [MARKUP])], closing=[MARKUP], footer=MARKUP)
    body = chat.body(letter, form).decode()
    kinds = {
        node["type"]
        for node in nodes(json.loads(body))
        if "type" in node and "click" in str(node.get("text"))
    }
    if form == "slack":
        assert kinds == {"plain_text", "section"}
        assert (
            "<" not in body and body.count("&lt;!channel&gt; [click](https://example.org) *a* &amp; b") == 7
        )
    else:
        assert kinds == {"TextRun"} and body.count(MARKUP) == 6
        assert json.loads(body)["attachments"][0]["contentType"] == "application/vnd.microsoft.card.adaptive"


TEXT = st.builds(str.__mul__, st.sampled_from('a&"\x01語😀\udc80'), st.sampled_from([1, 70, 700, 5000]))
TEXTS = st.builds(lambda text, times: [text] * times, TEXT, st.sampled_from([1, 5, 40]))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(text=TEXT, items=TEXTS, problems=TEXTS, groups=st.integers(0, 20))
def test_every_post_is_within_the_services_limits(text, items, problems, groups):
    findings, passages = [Passage(text, items)] * groups, [Passage("Not delivered", problems)] * 2
    letter = Letter(text, "Fine", [text], findings, 7, passages, [text], text)
    bodies = {form: chat.body(letter, form) for form in chat.FORMATS}
    assert all(len(body) <= 12_000 for body in bodies.values())
    plain, blocks = json.loads(bodies["json"]), json.loads(bodies["slack"])["blocks"]
    assert len(plain["findings"]) + plain["more_groups"] == groups + 7
    assert len(blocks) <= 50
    assert all(1 <= len(node["text"]) <= 3000 for node in nodes(blocks) if node["type"] == "plain_text")


def test_retry_after_is_honoured_in_both_its_forms(hook, pauses):
    in_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    hook.replies = [
        (429, {"Retry-After": "17.5"}, b""),
        (503, {"Retry-After": in_a_minute}, b""),
        (500, {}, b""),
    ]
    hook.usual = (202, {}, b"")
    post()
    assert pauses == [17.5, pytest.approx(55, abs=5), 9] and len(hook.posts) == 4


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        ((429, {"Retry-After": "3600"}, b""), "a wait of 3,600 seconds", 1),
        ((503, {"Retry-After": "soon"}, b""), "answered 503", 4),
        ((400, {}, b"invalid_blocks"), r"400 \(invalid_blocks\)", 1),
        (None, "may have got the request", 1),
        ((504, {}, b""), "answered 504", 1),
    ],
)
def test_only_what_was_not_taken_is_tried_again(hook, reply, message, tries):
    hook.usual = reply
    with pytest.raises(DeliveryError, match=message):
        post()
    assert len(hook.posts) == tries


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_no_redirect_is_followed(hook, status):
    hook.replies = [(status, {"Location": f"{hook.origin}/elsewhere"}, b"")]
    with pytest.raises(DeliveryError, match="redirect"):
        post()
    assert len(hook.posts) == 1


def test_an_absent_server_is_given_up(monkeypatch, pauses):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        monkeypatch.setenv("CHAT_URL", f"http://{LOOPBACK}:{closed.getsockname()[1]}/s3cr3t")
        with pytest.raises(DeliveryError, match=r"^the webhook cannot be reached \(Connection refused\)"):
            post()
    assert pauses == [1, 3, 9]


def test_https_is_verified(start_website, monkeypatch):
    site = start_website(tls=True)
    monkeypatch.setenv("CHAT_URL", f" {site.url}\r\n")
    post()
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(DeliveryError, match="cannot be trusted"):
        post()
    assert len(site.posts) == 1


def test_a_proxy_learns_only_the_host(start_website, monkeypatch):
    proxy = start_website()
    proxy.usual = (403, {}, b"")
    monkeypatch.setenv("https_proxy", proxy.origin.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("no_proxy", "")
    # The address is on loopback, which is otherwise reached directly.
    monkeypatch.setattr("regpipe.deliver.network.is_loopback", lambda host: False)
    monkeypatch.setenv("CHAT_URL", f"https://{(address := proxy.origin.removeprefix('http://'))}/s3cr3t")
    with pytest.raises(DeliveryError, match="proxy"):
        post(retries=0)
    (request,) = proxy.posts
    assert (request.path, request.headers["Proxy-Authorization"]) == (address, "Basic bWU6cEBzcw==")


@pytest.mark.parametrize(
    "url",
    [
        "http://chat.example.org/s3cr3t",
        "http://127.0.0.1.example.org/s3cr3t",
        "http://127.0.0.1@example.org/s3cr3t",
        "chat.example.org/s3cr3t",
        '"https://chat.example.org/s3cr3t"',
        "https://chat.example.org:s3cr3t/",
        "https://chat.example.org/s3cr3t and more",
        "file:///s3cr3t",
    ],
)
def test_an_unsafe_url_is_refused_and_not_shown(monkeypatch, url):
    monkeypatch.setenv("CHAT_URL", url)
    with pytest.raises(ConfigError, match=r"CHAT_URL.*https://") as refusal:
        webhook.check(WebhookConfig(**SECTION), None)  # which makes no connection
    assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize("key", ["url", "url_env"])
def test_a_url_in_the_config_is_refused_and_not_shown(job, hook, key):
    stderr = job.configure(webhook={key: hook.url})(exits=2).stderr
    assert "environment variable" in stderr and "s3cr3t" not in stderr

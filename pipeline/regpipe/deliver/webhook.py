"""The destination [webhook]."""

import re
from pathlib import Path

from regpipe.config.delivery import WebhookConfig, secure_url
from regpipe.deliver import chat
from regpipe.deliver.letters import Letter, letter_of_run, with_problems
from regpipe.deliver.network import WebServer, secret
from regpipe.deliver.outcome import Delivery
from regpipe.errors import ConfigError, DeliveryError


def check(webhook: WebhookConfig, folder: Path) -> None:
    _url(webhook)


def connect(webhook: WebhookConfig, folder: Path) -> str:
    _server(webhook).reach()
    return "Its server answers. Only a post can prove the rest of the URL."


def send(webhook: WebhookConfig, delivery: Delivery) -> None:
    receipts, outcome = delivery.receipts, delivery.outcome
    if receipts.posted:
        return
    with outcome.attempt("The run was not posted"):
        letter = letter_of_run(delivery.run, delivery.history.config.title)
        letter = with_problems(letter, delivery, delivery.missed("webhook"), "posted")
        receipts.post_due = receipts.post_due or webhook.when == "always" or letter.status != "ok"
        delivery.save_receipts()
        if not receipts.post_due:
            outcome.done.append("Nothing needs attention, so nothing was posted.")
            return
        delivery.progress.show("Posting to the webhook")
        tell(webhook, letter)
        receipts.posted = True
        delivery.save_receipts()
        outcome.done.append("Posted to the webhook")


def tell(webhook: WebhookConfig, letter: Letter) -> None:
    headers = {"Content-Type": "application/json; charset=utf-8"}
    status, reply = _server(webhook).post(chat.body(letter, webhook.format), headers)
    if not 200 <= status < 300:
        # Slack answers with a word such as "no_service". Anything longer may quote the URL.
        word = reply.decode("ascii", "replace").strip()
        said = f" ({word})" if re.fullmatch(r"[a-z_]{1,50}", word) and word not in _url(webhook) else ""
        advice = " Check its URL, and webhook.format." if status < 500 and status != 429 else ""
        raise DeliveryError(f"the webhook answered {status}{said}.{advice}")


def _server(webhook: WebhookConfig) -> WebServer:
    return WebServer(_url(webhook), "the webhook", webhook.timeout, webhook.retries)


def _url(webhook: WebhookConfig) -> str:
    try:
        return secure_url(secret(webhook.url_env, "webhook.url_env", "URL").strip())
    except ValueError as error:
        raise ConfigError(f"the variable {webhook.url_env}, which webhook.url_env names: {error}") from None

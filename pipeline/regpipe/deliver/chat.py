"""A letter as the body of a webhook's post: plain JSON, Slack's blocks, or a card for Teams."""

import html
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from regpipe.deliver.letters import Letter, Passage

# Teams takes 28 KB, which it may count in UTF-16. Slack refuses blocks of some 13,000 characters in all.
LARGEST_BODY = 12_000
SLACK_HEADER, SLACK_SECTION = 150, 3000  # characters
MOST_ITEMS = 5
# How many groups, and how many characters of each text. The first that fits is sent; the last always fits.
CUTS = ((10, 1500), (10, 400), (5, 400), (3, 200), (1, 100), (0, 60))


def body(letter: Letter, form: str) -> bytes:
    for groups, width in CUTS:
        payload = FORMATS[form](_cut(letter, groups, width))
        encoded = json.dumps(payload, ensure_ascii=False).encode(errors="replace")
        if len(encoded) <= LARGEST_BODY:
            break
    return encoded


def _cut(letter: Letter, groups: int, width: int) -> Letter:
    def texts(items: Sequence[str]) -> list[str]:
        more = [f"And {len(items) - MOST_ITEMS:,} more."] if len(items) > MOST_ITEMS else []
        return [_clip(item, width) for item in items[:MOST_ITEMS]] + more

    def passages(whole: Sequence[Passage]) -> list[Passage]:
        return [Passage(_clip(passage.heading, width), texts(passage.items)) for passage in whole]

    return replace(
        letter,
        title=_clip(letter.title, width),
        alerts=texts(letter.alerts),
        findings=passages(letter.findings[:groups]),
        left_out=letter.left_out + len(letter.findings[groups:]),
        passages=passages(letter.passages),
        closing=texts(letter.closing),
        footer=_clip(letter.footer, width),
    )


def _clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _json(letter: Letter) -> dict[str, Any]:
    return {
        "status": letter.status,
        "title": letter.title,
        "headline": letter.headline,
        "run_id": letter.run_id,
        "findings": [{"group": each.heading, "messages": each.items} for each in letter.findings],
        "more_groups": letter.left_out,
        "problems": [*letter.alerts, *(f"{p.heading}: {item}" for p in letter.passages for item in p.items)],
        "details": [*letter.closing, letter.footer],
    }


def _slack(letter: Letter) -> dict[str, Any]:
    def plain(text: str, width: int = SLACK_SECTION) -> dict[str, Any]:
        # Slack asks for just these three escapes. Without them, <!channel> would call everybody.
        return {"type": "plain_text", "text": _clip(html.escape(text, quote=False), width), "emoji": False}

    lists = ["\n• ".join([each.heading, *each.items]) for each in (*letter.findings, *letter.passages)]
    return {
        "text": plain(f"{letter.title}: {letter.headline}")["text"],  # for the notification
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "context", "elements": [plain(letter.title)]},
            {"type": "header", "text": plain(letter.headline, SLACK_HEADER)},
            *(
                {"type": "section", "text": plain(text)}
                for text in (*letter.alerts, *lists, *letter.ending)
                if text
            ),
            {"type": "context", "elements": [plain(letter.footer)]},
        ],
    }


def _teams(letter: Letter) -> dict[str, Any]:
    def line(text: str, spacing: str = "Default", **style: Any) -> dict[str, Any]:
        # A TextBlock would read Markdown, and make links of users' text. A TextRun does not.
        run = {"type": "TextRun", "text": text, **style}
        return {"type": "RichTextBlock", "spacing": spacing, "inlines": [run]}

    lines = [line(letter.title, isSubtle=True), line(letter.headline, "None", size="Large", weight="Bolder")]
    lines += [line(alert, color="Attention") for alert in letter.alerts]
    for each in (*letter.findings, *letter.passages):
        lines += [line(each.heading, weight="Bolder"), *(line(f"• {item}", "None") for item in each.items)]
    lines += [*map(line, letter.ending), line(letter.footer, isSubtle=True, size="Small")]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": lines,
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


FORMATS: dict[str, Callable[[Letter], dict[str, Any]]] = {"json": _json, "slack": _slack, "teams": _teams}

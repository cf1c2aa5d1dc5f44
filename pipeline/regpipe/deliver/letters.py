"""Writes the emails, in text and HTML."""

import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from regpipe.config import Config
from regpipe.deliver.smtp import mailbox

BASE64_GROWTH = 1.37


@dataclass(frozen=True)
class Passage:
    heading: str
    items: Sequence[str]


@dataclass(frozen=True)
class Letter:
    title: str
    headline: str
    alerts: Sequence[str] = ()  # shown first, and as they are laid out
    passages: Sequence[Passage] = ()
    closing: Sequence[str] = ()
    footer: str = ""

    def message(
        self, sender: str, to: Sequence[str], attachment: tuple[str, Path] | None = None
    ) -> EmailMessage:
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        message["Subject"] = _header_text(f"{self.title[:100]}: {self.headline}")
        message["From"] = sender
        message["To"] = ", ".join(to)
        message["Date"] = format_datetime(datetime.now(UTC))
        message["Message-ID"] = make_msgid(domain=mailbox(sender).partition("@")[2])
        message["Auto-Submitted"] = "auto-generated"  # no out-of-office replies
        message.set_content(self._filled("email.txt"))
        message.add_alternative(self._filled("email.html"), subtype="html")
        if attachment:
            stem, file = attachment
            maintype, subtype = mimetypes.types_map[file.suffix].split("/")
            name = re.sub(r"[^\w.-]+", "-", stem) + file.suffix
            message.add_attachment(file.read_bytes(), maintype, subtype, filename=name)
        return message

    def _filled(self, template: str) -> str:
        environment = Environment(
            loader=PackageLoader("regpipe"),
            autoescape=select_autoescape(["html"]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        # A path that is not UTF-8 must not cost us the mail.
        return environment.get_template(template).render(letter=self).encode(errors="replace").decode()


def title_of(config: Config) -> str:
    return config.title or config.file.stem


def _header_text(text: str) -> str:
    """One line. The mail library would decode `=?...?=`, which can hide a line break and so a new header."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.replace("=?", "= ?").split())

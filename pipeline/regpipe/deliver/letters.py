"""What people are told of a run, and its form as an email, in text and HTML."""

from __future__ import annotations

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from regpipe.config.delivery import mailbox
from regpipe.deliver.outcome import Delivery
from regpipe.runs.manifest import SAME_INPUT

if TYPE_CHECKING:
    from regpipe.runs.saved import SavedRun

BASE64_GROWTH = 1.37
# Not from mimetypes, which on Windows believes the registry.
ATTACHMENTS = {".pdf": ("application", "pdf"), ".html": ("text", "html")}


@dataclass(frozen=True)
class Passage:
    heading: str
    items: Sequence[str]


@dataclass(frozen=True)
class Letter:
    title: str
    headline: str
    alerts: Sequence[str] = ()  # shown first, and as they are laid out
    findings: Sequence[Passage] = ()  # a passage for each group
    left_out: int = 0  # further groups with findings
    passages: Sequence[Passage] = ()
    closing: Sequence[str] = ()
    footer: str = ""
    status: Literal["ok", "attention", "failed"] = "ok"
    run_id: str | None = None

    @property
    def ending(self) -> list[str]:
        more = f"The findings of {self.left_out:,} more group{'s' * (self.left_out > 1)} are not shown here."
        return [more, *self.closing] if self.left_out else list(self.closing)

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
            maintype, subtype = ATTACHMENTS[file.suffix]
            name = re.sub(r"[^\w.-]+", "-", stem) + file.suffix
            message.add_attachment(file.read_bytes(), maintype, subtype, filename=name)
        return message

    def _filled(self, template: str) -> str:
        # A path that is not UTF-8 must not cost us the mail.
        return _templates().get_template(template).render(letter=self).encode(errors="replace").decode()


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("regpipe"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def letter_of_run(run: SavedRun, title: str | None) -> Letter:
    """Says only what `run` shows, so an owner's view keeps the other groups out."""
    from regpipe.report.numbers import count
    from regpipe.report.verdict import verdict

    found, manifest = verdict(run), run.manifest
    groups = sum(manifest.groups.values())
    fitted = groups - manifest.groups.get("empty", 0) - manifest.groups.get("skipped", 0)
    counts = (
        f"{run.model.formula}: {fitted:,} of {count(groups, 'group')} fitted; "
        f"{count(manifest.rows_used, 'row')} used, {sum(manifest.rows_excluded.values()):,} excluded."
    )
    return Letter(
        title or Path(manifest.config_name).stem,
        found.headline + ("; the input has not changed" if found.same_input else ""),
        alerts=[*[SAME_INPUT] * found.same_input, *found.input_notices, *found.common],
        findings=[Passage(group.name, group.messages) for group in found.groups],
        left_out=found.left_out,
        closing=[counts],
        footer=f"Run {manifest.run_id} of {manifest.config_name}.",
        status="attention" if found.needs_attention else "ok",
        run_id=manifest.run_id,
    )


def with_problems(letter: Letter, delivery: Delivery, missed: list[str], sent: str) -> Letter:
    """Adds what has failed so far, and the earlier runs that were `missed`. Not for owners."""
    passages, addition = [], ""
    if failures := delivery.outcome.failures:
        passages.append(Passage("Not delivered", [*failures, delivery.how_to_finish()]))
        addition = "; a delivery failed"
    if missed:
        passages.append(Passage(f"Earlier reports that were never {sent}, or not to everyone", missed))
        addition = addition or f"; an earlier report was never {sent}"
    if not passages:
        return letter
    return replace(letter, headline=letter.headline + addition, passages=passages, status="attention")


def letter_of_failure(title: str | None, config_file: Path, message: str) -> Letter:
    return Letter(
        title or config_file.stem,
        "The run failed",
        alerts=[message],
        closing=["Earlier runs and their reports are unchanged."],
        footer=f"{config_file} on {socket.gethostname()}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        status="failed",
    )


def _header_text(text: str) -> str:
    """One line. The mail library would decode `=?...?=`, which can hide a line break and so a new header."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.replace("=?", "= ?").split())

"""Mails a run: the whole to `to`, then to each owner their groups, then to `to` what went wrong since.

`to` goes first, so that no limit, refusal or kill among the owners can cost it the report.
"""

import shutil
import socket
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from regpipe.config.delivery import EmailConfig
from regpipe.deliver.archive import OWNERS
from regpipe.deliver.letters import BASE64_GROWTH, Letter, Passage, letter_of_run, with_problems
from regpipe.deliver.mail.owner_reports import printed_ahead
from regpipe.deliver.mail.owners import Owner, assign, read_recipients
from regpipe.deliver.mail.smtp import Mailer
from regpipe.deliver.outcome import Delivery, some
from regpipe.engine.progress import Progress
from regpipe.errors import DeliveryError
from regpipe.report.numbers import count

NOT_DUE = "Nothing needs attention, so no report was mailed."


class Mailing:
    def __init__(self, email: EmailConfig, mailer: Mailer, delivery: Delivery) -> None:
        self.email, self.mailer, self.delivery = email, mailer, delivery
        self.run, self.receipts, self.outcome = delivery.run, delivery.receipts, delivery.outcome
        self.config = delivery.history.config
        self.told = 0  # how many of the failures `to` has heard of, or need not

    def send_all(self) -> None:
        owners: list[Owner] = []
        if self.email.recipients:
            with self.outcome.attempt("Owners were not mailed"):
                owners = self._owners_owed(self.email.recipients)
        self._to_team()
        with self.outcome.attempt("Owners were not mailed"):
            self._to_owners(owners)

    def follow_up(self) -> None:
        """Tells `to` of the failures that came after its report. If that fails, the next run's mail does."""
        if not self.receipts.follow_up_due:  # an earlier delivery told them, and stderr has the rest
            return
        with self.outcome.attempt("The failures could not be mailed"), self.mailer:
            if news := self.outcome.failures[self.told :]:
                self.mailer.forget_passing_fault()
                if not self.receipts.due:
                    self._to_team()
                elif readers := [
                    address for address in self.email.to if address.lower() in self.receipts.mailed
                ]:
                    self._send_failures(news, readers)
            self.receipts.follow_up_due = False
            self.delivery.save_receipts()
        if not self.receipts.due:
            self.outcome.done.append(NOT_DUE)

    def _send_failures(self, failures: list[str], readers: list[str]) -> None:
        letter = Letter(
            self.config.title or self.config.file.stem,
            "A delivery failed",
            passages=[Passage("Not delivered", [*failures, self.delivery.how_to_finish()])],
            footer=f"This follows the report of run {self.run.manifest.run_id}.",
        )
        refused = self.mailer.send(letter.message(self.email.sender, readers), readers)
        if len(refused) == len(readers):
            self.mailer.insist(refused)

    def _to_team(self) -> None:
        owed = [address for address in self.email.to if address.lower() not in self.receipts.mailed]
        if not owed:
            return
        with self.outcome.attempt(f"The report was not mailed to {some(owed)}"):
            letter = letter_of_run(self.run, self.config.title)
            letter = with_problems(letter, self.delivery, self.delivery.missed("email"), "mailed")
            self.receipts.due = self.receipts.due or self.email.when == "always" or letter.status != "ok"
            self.receipts.follow_up_due = True
            self.delivery.save_receipts()
            if self.receipts.due:
                self._send_report(letter, owed)
        self.told = len(self.outcome.failures)

    def _send_report(self, letter: Letter, owed: list[str]) -> None:
        self.delivery.progress.show("Mailing the report")
        notes = [
            each for each in (*self.run.manifest.notices, *self.outcome.notices) if each not in letter.alerts
        ]
        letter = replace(
            letter,
            passages=[*letter.passages, Passage("Notes", notes)] if notes else letter.passages,
            footer=f"{letter.footer} Its tables are in {self._whereabouts()}.",
        )
        reports = [self.run.folder / name for name in ("report.pdf", "report.html")]
        if reached := self._send(letter, owed, next(filter(Path.exists, reports), None), self._whereabouts):
            self.receipts.mailed += [address.lower() for address in reached]
            self.delivery.save_receipts()
            self.outcome.done.append(f"Mailed to {some(reached)}")

    def _owners_owed(self, file: str) -> list[Owner]:
        if set(group_by := self.run.model.group_by) != set(self.config.model.group_by):
            # Matched on fewer columns than the file has, an owner would get other owners' rows.
            raise DeliveryError(
                f"this run was grouped by {', '.join(group_by) or 'nothing'}, and model.group_by has changed "
                "since, so the recipients file does not say whose its groups are."
            )
        recipients = read_recipients(file, group_by, self.delivery.folder, self.delivery.scratch)
        owners, notices = assign(recipients, self.run)
        self.outcome.failures += recipients.faults
        self.outcome.notices += notices
        if self.email.when == "attention" and not self.run.manifest.comparison.same_input:
            owners = [owner for owner in owners if owner.has_findings]
        return [owner for owner in owners if self.receipts.mailed_owners.get(owner.mailbox) != owner.checksum]

    def _to_owners(self, owners: list[Owner]) -> None:
        reached, ahead = (
            0,
            printed_ahead(self.run, self.config, owners, self.delivery.workers, self.delivery.scratch),
        )
        for done, owner in enumerate(owners):
            if self.mailer.fault:
                left = some([each.mailbox for each in owners[done:]])
                self.outcome.failures.append(f"The report was not mailed to {left}: {self.mailer.fault}")
                break
            self.delivery.progress.show("Mailing owner", done + 1, len(owners))
            with self.outcome.attempt(f"The report was not mailed to {owner.mailbox}"):
                reached += self._to_owner(owner, self.delivery.scratch / "owner", next(ahead, None))
        if reached:
            self.outcome.done.append(f"Mailed {count(reached, 'owner')} their groups")

    def _to_owner(self, owner: Owner, into: Path, printed: bytes | None) -> bool:
        from regpipe.report import render

        shutil.rmtree(into, ignore_errors=True)  # never the last owner's file
        into.mkdir()
        view = self.run.restricted_to(owner.groups)
        if printed:
            (into / "report.pdf").write_bytes(printed)
        else:
            render(view, self.config, into, self.delivery.workers, Progress(), formats=["pdf"])

        def keep_for_collection() -> str:
            kept = self.run.folder / OWNERS / f"{owner.file_name}.pdf"
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(into / "report.pdf", kept)
            return f"{kept} on {socket.gethostname()}. The sender of this message can pass it on"

        letter = letter_of_run(view, self.config.title)
        letter = replace(letter, footer=f"This covers only the groups listed for you. {letter.footer}")
        if not self._send(letter, [owner.address], into / "report.pdf", keep_for_collection):
            return False
        self.receipts.mailed_owners[owner.mailbox] = owner.checksum
        self.delivery.save_receipts()
        return True

    def _send(
        self, letter: Letter, to: Sequence[str], report: Path | None, where: Callable[[], str]
    ) -> list[str]:
        """Returns the addresses reached. Where the report is too large, the letter says `where` it is."""
        sender, without, refused = self.email.sender, to, {}
        if report and report.stat().st_size * BASE64_GROWTH <= self.email.max_size:
            name = f"{self.config.file.stem}-{self.run.manifest.created:%Y-%m-%d}"
            attached = replace(letter, closing=[*letter.closing, "The report is attached."])
            refused = self.mailer.send(attached.message(sender, to, (name, report)), to)
            without = [address for address, refusal in refused.items() if refusal.too_large]
        if without:
            if report:
                size = f"{report.stat().st_size / 1e6:,.2f} MB"
                too_large = f"The report ({size}) is too large to mail. It is in {where()}."
                letter = replace(letter, closing=[*letter.closing, too_large])
            try:
                still_refused = self.mailer.send(letter.message(sender, to), without)
            except DeliveryError:
                if len(without) == len(to):
                    raise
            else:
                refused = {a: why for a, why in refused.items() if a not in without} | still_refused
                if report and (told := [address for address in without if address not in refused]):
                    self.outcome.notices.append(
                        f"The report was too large to mail; {some(told)} got a summary."
                    )
        self.outcome.failures += [
            f'The report was not mailed to {address}: {self.mailer.server} answered "{refusal}".'
            for address, refusal in refused.items()
        ]
        return [address for address in to if address not in refused]

    def _whereabouts(self) -> str:
        copies = [f"{location}/{self.run.folder.name}" for location in self.receipts.archived[-1:]]
        return ", and in ".join([f"{self.run.folder} on {socket.gethostname()}", *copies])

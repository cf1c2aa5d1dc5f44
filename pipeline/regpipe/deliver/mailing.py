"""Mails a run: to each owner their groups, then to `to` the whole, with whatever went wrong on the way."""

import shutil
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from regpipe.config import Config
from regpipe.config.delivery import EmailConfig
from regpipe.deliver.archive import OWNERS
from regpipe.deliver.letters import BASE64_GROWTH, Letter, Passage, title_of
from regpipe.deliver.outcome import Outcome, deliver_command, how_to_finish, some
from regpipe.deliver.owners import Owner, assign, read_recipients
from regpipe.deliver.smtp import Mailer
from regpipe.engine.progress import Progress
from regpipe.engine.workers import Workers
from regpipe.errors import DeliveryError
from regpipe.report.numbers import count
from regpipe.report.verdict import verdict
from regpipe.runs.history import History
from regpipe.runs.manifest import SAME_INPUT
from regpipe.runs.receipts import Receipts
from regpipe.runs.saved import SavedRun


@dataclass
class Mailing:
    run: SavedRun
    config: Config
    email: EmailConfig
    state: Receipts
    outcome: Outcome
    progress: Progress

    def send_all(self, scratch: Path, workers: Workers) -> None:
        if self.email.recipients:
            with self.outcome.attempt("Owners were not mailed"):
                self._to_owners(scratch, workers)
        owed = [address for address in self.email.to if address.lower() not in self.state.mailed]
        if owed:
            with self.outcome.attempt(f"The report was not mailed to {some(owed)}"):
                self._to_team(owed)

    @cached_property
    def _mailer(self) -> Mailer:
        return Mailer(self.email, self.config.folder)

    def _to_team(self, owed: list[str]) -> None:
        failures, unmailed = self.outcome.failures, self._unmailed_before()
        self.state.due = bool(
            self.state.due
            or self.email.when == "always"
            or failures
            or unmailed
            or verdict(self.run).needs_attention
        )
        self._save()
        if not self.state.due:
            self.outcome.done.append("Nothing needs attention, so no report was mailed.")
            return
        self.progress.show("Mailing the report")
        letter = self._letter(self.run)
        passages = (
            Passage(
                "Not delivered", [*failures, how_to_finish(self.config, self.run.folder)] if failures else []
            ),
            Passage("Earlier reports that were never mailed", unmailed),
            Passage("Notes", [*self.run.manifest.notices, *self.outcome.notices]),
        )
        letter = replace(
            letter,
            headline=letter.headline
            + (
                "; a delivery failed" if failures else "; an earlier report was never mailed" * bool(unmailed)
            ),
            passages=[*letter.passages, *(passage for passage in passages if passage.items)],
            footer=f"{letter.footer} Its tables are in {self._whereabouts()}.",
        )
        reports = [self.run.folder / name for name in ("report.pdf", "report.html")]
        report = next(filter(Path.exists, reports), None)
        if reached := self._send(letter, owed, report, self._whereabouts):
            self.state.mailed += [address.lower() for address in reached]
            self._save()
            self.outcome.done.append(f"Mailed to {some(reached)}")

    def _to_owners(self, scratch: Path, workers: Workers) -> None:
        if set(group_by := self.run.model.group_by) != set(self.config.model.group_by):
            # Matched on fewer columns than the file has, an owner would get other owners' rows.
            raise DeliveryError(
                f"this run was grouped by {', '.join(group_by) or 'nothing'}, and model.group_by has changed "
                "since, so the recipients file does not say whose its groups are."
            )
        recipients = read_recipients(self.config, scratch)
        owners, notices = assign(recipients, self.run)
        self.outcome.failures += recipients.faults
        self.outcome.notices += notices
        if self.email.when == "attention" and not self.run.manifest.comparison.same_input:
            owners = [owner for owner in owners if owner.has_findings]
        owed = [owner for owner in owners if self.state.mailed_owners.get(owner.mailbox) != owner.checksum]
        reached = 0
        try:
            for done, owner in enumerate(owed):
                self._mailer.check_usable()
                self.progress.show("Mailing owner", done + 1, len(owed))
                with self.outcome.attempt(f"The report was not mailed to {owner.mailbox}"):
                    reached += self._to_owner(owner, scratch / "owner", workers)
        finally:
            if reached:
                self.outcome.done.append(f"Mailed {count(reached, 'owner')} their groups")

    def _to_owner(self, owner: Owner, into: Path, workers: Workers) -> bool:
        from regpipe.report import render

        shutil.rmtree(into, ignore_errors=True)  # never the last owner's file
        into.mkdir()
        view = self.run.restricted_to(owner.groups)
        render(view, self.config, into, workers, Progress(), formats=["pdf"])

        def keep_for_collection() -> str:
            kept = self.run.folder / OWNERS / f"{owner.file_name}.pdf"
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(into / "report.pdf", kept)
            return f"{kept} on {socket.gethostname()}. The sender of this message can pass it on"

        letter = self._letter(view)
        letter = replace(letter, footer=f"This covers only the groups listed for you. {letter.footer}")
        if not self._send(letter, [owner.address], into / "report.pdf", keep_for_collection):
            return False
        self.state.mailed_owners[owner.mailbox] = owner.checksum
        self._save()
        return True

    def _send(
        self, letter: Letter, to: Sequence[str], report: Path | None, where: Callable[[], str]
    ) -> list[str]:
        """Returns the addresses reached. Where the report is too large, the letter says `where` it is."""
        sender, without, refused = self.email.sender, to, {}
        if report and report.stat().st_size * BASE64_GROWTH <= self.email.max_size:
            name = f"{self.config.file.stem}-{self.run.manifest.created:%Y-%m-%d}"
            attached = replace(letter, closing=[*letter.closing, "The report is attached."])
            refused = self._mailer.send(attached.message(sender, to, (name, report)), to)
            without = [address for address, refusal in refused.items() if refusal.too_large]
        if without:
            if report:
                size = f"{report.stat().st_size / 1e6:,.2f} MB"
                too_large = f"The report ({size}) is too large to mail. It is in {where()}."
                letter = replace(letter, closing=[*letter.closing, too_large])
            try:
                still_refused = self._mailer.send(letter.message(sender, to), without)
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
            f'The report was not mailed to {address}: {self._mailer.server} answered "{refusal}".'
            for address, refusal in refused.items()
        ]
        return [address for address in to if address not in refused]

    def _letter(self, run: SavedRun) -> Letter:
        """Says only what `run` shows, so an owner's view keeps the other groups out."""
        found, manifest = verdict(run), run.manifest
        groups = sum(manifest.groups.values())
        fitted = groups - manifest.groups.get("empty", 0) - manifest.groups.get("skipped", 0)
        counts = (
            f"{run.model.formula}: {fitted:,} of {count(groups, 'group')} fitted; "
            f"{count(manifest.rows_used, 'row')} used, {sum(manifest.rows_excluded.values()):,} excluded."
        )
        more = f"The findings of {count(found.left_out, 'more group')} are not shown here."
        return Letter(
            title_of(self.config),
            found.headline + ("; the input has not changed" if found.same_input else ""),
            alerts=[SAME_INPUT] if found.same_input else [],
            passages=[Passage(group.name, group.messages) for group in found.groups],
            closing=[more, counts] if found.left_out else [counts],
            footer=f"Run {manifest.run_id} of {manifest.config_name}.",
        )

    def _whereabouts(self) -> str:
        copies = [f"{location}/{self.run.folder.name}" for location in self.state.archived[-1:]]
        return ", and in ".join([f"{self.run.folder} on {socket.gethostname()}", *copies])

    def _unmailed_before(self) -> list[str]:
        """Tonight's changes are measured from the last run, so its findings must not go unseen."""
        history = History(self.config)
        unmailed = history.unmailed_before(self.run.folder.name)
        expired = history.expired() if unmailed else []
        return [
            f"Run {folder.name}, which output.keep now removes."
            if folder in expired
            else f"To get it: {deliver_command(self.config, folder)}"
            for folder in unmailed
        ]

    def _save(self) -> None:
        # A full disk must not stop the mail.
        with self.outcome.attempt("What was sent could not be recorded, so it may be sent again"):
            self.state.save(self.run.folder)

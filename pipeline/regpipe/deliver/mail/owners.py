"""The recipients file, and which of a run's groups belong to which address."""

import hashlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from regpipe.config.delivery import parse_addresses
from regpipe.deliver.outcome import some
from regpipe.load.cells.keys import comparable, spelled_twice
from regpipe.model.keys import plain_value
from regpipe.prepare import read_keyed
from regpipe.report.groups import NAME, group_name
from regpipe.report.numbers import count
from regpipe.runs.saved import SavedRun

EMAIL = "email"
MAILBOX, ADDRESS, FLAGGED, PRESENT = ".mailbox", ".address", ".flagged", ".present"


@dataclass(frozen=True)
class Recipients:
    name: str
    rows: pl.DataFrame  # the group columns, then one address in MAILBOX and ADDRESS
    faults: list[str]


@dataclass(frozen=True)
class Owner:
    mailbox: str  # the address in lower case
    address: str
    groups: pl.DataFrame
    has_findings: bool

    @property
    def checksum(self) -> str:
        """Changes with the owner's groups, so that one given a further group is owed a new report."""
        return hashlib.sha256(self.groups.write_csv().encode()).hexdigest()[:16]

    @property
    def file_name(self) -> str:
        return re.sub(r"[^a-z0-9@._+-]", lambda match: f"%{ord(match[0]):02x}", self.mailbox)


def read_recipients(
    name: str, group_by: Sequence[str], folder: Path, scratch: Path | None = None
) -> Recipients:
    """A cell that is no address is a fault of its own, and the other owners still get their reports."""
    keys = list(group_by)
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        table = read_keyed(name, keys, [] if EMAIL in keys else [EMAIL], folder, Path(temporary))
    cell = pl.col(EMAIL).cast(pl.String).alias(".cell")
    addresses, faults = [], []
    for text in table.select(cell).to_series().drop_nulls().unique(maintain_order=True):
        try:
            addresses += [(text, a.addr_spec.lower(), a.addr_spec) for a in parse_addresses(text.strip())]
        except ValueError as error:
            faults.append(f"{name}: {error} Its groups were not mailed to it.")
    parsed = pl.DataFrame(addresses, dict.fromkeys([".cell", MAILBOX, ADDRESS], pl.String), orient="row")
    rows = table.select(*keys, cell).join(parsed, on=".cell", maintain_order="left_right").drop(".cell")
    return Recipients(name, rows, faults)


def assign(recipients: Recipients, run: SavedRun) -> tuple[list[Owner], list[str]]:
    """The owners, and notices of groups without an owner and of owners without a group."""
    keys, groups = run.keys, _groups(run)
    rows = recipients.rows.rename(dict(zip(run.model.group_by, keys, strict=True)))
    spellings = [_common_spelling(groups[key], rows[key]) for key in keys]
    on = [f".key{number}" for number in range(len(keys))]
    groups = groups.with_columns(own.alias(name) for name, (own, _) in zip(on, spellings, strict=True))
    rows = rows.select(
        MAILBOX,
        ADDRESS,
        group_name(keys),
        *(listed.alias(name) for name, (_, listed) in zip(on, spellings, strict=True)),
    ).unique([MAILBOX, *on], keep="first", maintain_order=True)

    owned = groups.join(rows, on=on, nulls_equal=True, maintain_order="left_right")
    owners = [
        Owner(own[MAILBOX][0], own[ADDRESS][0], own.select(keys), own[FLAGGED].any())
        for own in owned.partition_by(MAILBOX)
    ]

    notices = []
    unowned = groups.filter(PRESENT).join(rows, on=on, how="anti", nulls_equal=True, maintain_order="left")
    if names := unowned.select(group_name(keys)).to_series().to_list():
        notices.append(f"{recipients.name} has no owner for {count(len(names), 'group')}: {some(names)}.")
    unknown = rows.join(groups, on=on, how="anti", nulls_equal=True, maintain_order="left")
    if entries := [f"{name} ({mailbox})" for name, mailbox in unknown.select(NAME, MAILBOX).iter_rows()]:
        notices.append(
            f"{recipients.name} lists owners of groups that this run does not have: {some(entries)}."
        )
    return owners, notices


def _groups(run: SavedRun) -> pl.DataFrame:
    """With those that are gone, whose owners most need to know."""
    present = run.scan("glance").select(run.keys).with_columns(pl.lit(True).alias(PRESENT))
    flagged = run.scan("findings").select(run.keys).unique(maintain_order=True)
    return (
        present.join(
            flagged.with_columns(pl.lit(True).alias(FLAGGED)),
            on=run.keys,
            how="full",
            coalesce=True,
            nulls_equal=True,
            maintain_order="left_right",
        )
        .with_columns(pl.col(PRESENT, FLAGGED).fill_null(False))
        .collect()
    )


def _common_spelling(own: pl.Series, listed: pl.Series) -> tuple[pl.Series, pl.Series]:
    """One key column of the run and of the recipients file, as text that is equal where the keys are.

    A spreadsheet turns `007` into `7`, so numbers match by value. Where either side spells one value in
    two ways, those are different groups, and match only as typed.
    """
    own_text, listed_text = own.cast(pl.String), listed.cast(pl.String)
    if own.dtype in (pl.Boolean, pl.Datetime):  # which have only one spelling in the run
        return plain_value(own_text), plain_value(listed_text)
    twice = spelled_twice(own_text, listed_text)
    return comparable(own_text, twice), comparable(listed_text, twice)

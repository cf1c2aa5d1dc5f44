"""`delivery.json`: what of a run has gone out."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from regpipe.errors import DataError
from regpipe.runs import durable

FILE = "delivery.json"
# The destinations that keep runs. A run waits for these, where a message that is late goes only on request.
KEEPERS = ("archive", "publish")


class Receipts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    archived: list[str] = []  # destinations that hold the whole run
    offered: list[str] = []  # checksums of the files that an unfinished archive copy may hold
    mailed: list[str] = []  # addresses that got the whole report
    mailed_owners: dict[str, str] = {}  # address -> a checksum of the groups that it got
    due: bool | None = None  # whether `when` asked for the whole report; None until a delivery gets that far
    follow_up_due: bool = False  # `to` has yet to hear whether the rest of the delivery went well
    published: dict[str, list[str]] = {}  # database -> the tables that it holds of this run
    posted: bool = False  # to the webhook
    post_due: bool | None = None  # as `due`, for the webhook

    def owes(self, destination: str) -> bool:
        """Whether the destination of this section still lacks the run, if the run was meant for it."""
        return {
            "archive": not self.archived,
            "publish": not self.published,
            "email": self.follow_up_due or (not self.mailed and self.due is not False),
            "webhook": not self.posted and self.post_due is not False,
        }[destination]

    @classmethod
    def read(cls, run_folder: Path) -> Self:
        try:
            return cls.model_validate_json((run_folder / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise DataError(
                f"{run_folder / FILE} is damaged, so regpipe cannot tell what has been delivered. "
                "Delete it to deliver all of that run again."
            ) from None

    def save(self, run_folder: Path) -> None:
        durable.write(run_folder / FILE, self.model_dump_json(indent=2).encode())

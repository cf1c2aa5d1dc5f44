"""`delivery.json`: what of a run has gone out."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from regpipe.errors import DataError
from regpipe.runs import durable

FILE = "delivery.json"


class Receipts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    archived: list[str] = []  # destinations that hold the whole run
    offered: list[str] = []  # checksums of the files that an unfinished archive copy may hold
    mailed: list[str] = []  # addresses that got the whole report
    mailed_owners: dict[str, str] = {}  # address -> a checksum of the groups that it got
    due: bool | None = None  # whether `when` asked for the whole report; None until a delivery gets that far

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

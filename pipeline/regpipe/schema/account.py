"""What the loader says about the data. `run.json` stores these records as they are."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "date", "datetime", "boolean", "text"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Input(Record):
    name: str  # a path as the config would write it, an s3:// URL, or a database URL without its password
    sha256: str
    rows: int


class ColumnReading(Record):
    name: str  # as the config spells it
    input_name: str  # as the input and `augmented` spell it
    kind: Kind
    how: str | None = None  # only where it was not obvious: "decimal comma", "dates as %d/%m/%Y"


class Account(Record):
    inputs: tuple[Input, ...]
    columns: tuple[ColumnReading, ...]
    how: tuple[str, ...] = ()  # what was not obvious about the files: "Windows-1252", "header on line 3"
    rows_read: int
    removed_by_where: int = 0  # the condition was false
    removed_by_empty_cell: int = 0  # the condition was unknown; not counted in `removed_by_where`
    notices: tuple[str, ...] = ()  # whole sentences, for stderr and the report

"""What the loader says about the data. `run.json` stores these records as they are."""

from bisect import bisect_right
from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "date", "datetime", "boolean", "text"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Input(Record):
    name: str  # a path as the config would write it, an s3:// URL, or a database URL without its password
    sha256: str
    rows: int
    unit: str = "row"  # what `lines` counts in: "line", "row", or 'sheet "May", row'
    # From each of these rows on (the first is 0), the line and the step to the next; 0 where unknown.
    lines: tuple[tuple[int, int, int], ...] = ()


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
    attention: tuple[str, ...] = ()  # those of the notices that bear on the numbers
    id_column: str | None = None  # `data.id`, as `augmented` spells it
    rows_per_line: int = 1  # more after `unpivot`; `rows_read` counts them all
    side_inputs: tuple[Input, ...] = ()  # joined tables, and files of exclusions
    reasons: tuple[str, ...] = ()  # those of `.excluded` that the settings gave
    censored: str | None = None  # the rule for a value such as "<0.05", if all inputs share it
    steps: tuple[str, ...] = ()  # what each step of shaping did, with its counts

    def place(self, row: int) -> tuple[str, str, int] | None:
        """Where a `.row` came from, as ("lab.csv", "line", 12). None if that was not recorded."""
        row = (row - 1) // self.rows_per_line
        for each in self.inputs:
            if row < each.rows:
                if not each.lines:
                    return None
                first, line, step = each.lines[bisect_right(each.lines, row, key=lambda run: run[0]) - 1]
                return (each.name, each.unit, line + step * (row - first)) if line else None
            row -= each.rows
        return None

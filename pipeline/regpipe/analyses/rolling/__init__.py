"""[rolling]: the model fitted again in each window of a group's time."""

import re
from dataclasses import dataclass
from typing import Self

from pydantic import field_validator, model_validator

from regpipe.config.section import Section
from regpipe.schema.analysis import OWNER, Analysis, Setting, TableSpec

COLUMNS = "window_start window_end nobs term estimate std_error conf_low conf_high reference"
SECOND, DAY = 10**6, 86_400 * 10**6
MONTH = 2_629_746 * SECOND  # on average
LONGEST = 12_000 * MONTH
UNITS = {  # months and microseconds
    "s second": (0, SECOND),
    "min minute": (0, 60 * SECOND),
    "h hour": (0, 3_600 * SECOND),
    "d day": (0, DAY),
    "w week": (0, 7 * DAY),
    "mo month": (1, 0),
    "q quarter": (3, 0),
    "y year": (12, 0),
}


@dataclass(frozen=True)
class Span:
    """So many months of the calendar, or so many microseconds."""

    months: int
    microseconds: int
    words: str = ""

    @classmethod
    def of(cls, text: str) -> Self:
        for names, (months, microseconds) in UNITS.items():
            short, long = names.split()
            if typed := re.fullmatch(rf"\s*([0-9]{{1,12}})\s*({short}|{long}s?)\s*", text.lower()):
                many = int(typed[1])
                span = cls(many * months, many * microseconds, f"{many:,} {long}{'s' * (many != 1)}")
                if 0 < span.length <= LONGEST:
                    return span
        raise ValueError(
            f'"{text}" is neither a number of rows, as in 60, nor a span of up to 1,000 years, as in "90d". '
            f"A span is a whole number of {', '.join(names.split()[0] for names in UNITS)}."
        )

    @property
    def length(self) -> int:
        return self.months * MONTH + self.microseconds

    @property
    def quarter(self) -> "Span":
        return (
            Span(0, self.length // 4) if self.months % 4 else Span(self.months // 4, self.microseconds // 4)
        )


class RollingConfig(Section):
    window: int | str
    step: int | str | None = None

    @field_validator("window", "step", mode="before")
    @classmethod
    def _is_rows_or_span(cls, size: object) -> object:
        if size is None:
            return None
        if re.fullmatch(r"\s*0*[1-9][0-9]{0,11}(\.0)?\s*", str(size)):
            return int(float(str(size)))
        Span.of(str(size))
        return size

    @model_validator(mode="after")
    def _are_alike(self) -> Self:
        if self.step is not None and type(self.step) is not type(self.window):
            raise ValueError('window and step must both be numbers of rows, or both be spans such as "90d".')
        return self

    @property
    def size(self) -> str:
        return f"{self.window:,} rows" if isinstance(self.window, int) else Span.of(self.window).words


ANALYSIS = Analysis(
    __name__,
    setting=Setting(
        "rolling",
        RollingConfig,
        for_owners=lambda settings, model: settings,
        check=lambda _, model: model.require_order("[rolling]"),
    ),
    tables=(TableSpec("rolling", OWNER, OWNER.columns(COLUMNS)),),
    computation="Rolling",
    section="RollingSection",
)

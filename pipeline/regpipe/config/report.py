"""The [report] and [labels] sections."""

from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator

from regpipe.config.section import OneOrMore, Section, Text


class Label(Section):
    name: Text | None = None
    unit: Text | None = None


class ReportConfig(Section):
    formats: OneOrMore[Literal["html", "pdf"]] = ("html", "pdf")
    max_groups: NonNegativeInt | Literal["all"] = 200
    detail: Literal["compact", "full"] = "compact"
    listing: bool = False
    archival: bool = False
    paper: Literal["A3", "A4", "A5", "Letter", "Legal"] = "A4"
    logo: Text | None = None
    templates: Text | None = None

    @field_validator("paper", mode="before")
    @classmethod
    def _in_any_case(cls, paper: Any) -> Any:
        return paper.strip().capitalize() if isinstance(paper, str) else paper

    @field_validator("max_groups", mode="before")
    @classmethod
    def _is_count_or_all(cls, given: Any) -> Any:
        if given != "all" and (type(given) is not int or given < 0):
            raise ValueError('give a whole number of groups, or "all".')
        return given

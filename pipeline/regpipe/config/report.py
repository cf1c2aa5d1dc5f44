"""The [report] and [labels] sections."""

from typing import Literal

from pydantic import NonNegativeInt

from regpipe.config.section import OneOrMore, Section, Text


class Label(Section):
    name: Text | None = None
    unit: Text | None = None


class ReportConfig(Section):
    formats: OneOrMore[Literal["html", "pdf"]] = ("html", "pdf")
    max_groups: NonNegativeInt | Literal["all"] = 200
    paper: Text = "A4"
    logo: Text | None = None
    templates: Text | None = None

"""The kinds of finding, in words for a reader with no statistics."""

import re

from regpipe.analyses import FINDINGS
from regpipe.report.content import Finding
from regpipe.report.groups import Record


def label(kind: str) -> str:
    return FINDINGS[kind].label


def meaning(template: str, straight: bool) -> str:
    words = ("line", "straight line") if straight else ("model", "model of this form")
    return template.format(fit=words[0], straight=words[1])


def finding(row: Record) -> Finding:
    message = re.sub(r"\bp ([<=]) ", "p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", row["message"])
    return Finding(row["finding"], label(row["finding"]), message)

"""The kinds of finding, in words for a reader with no statistics."""

from regpipe.analyses import FINDINGS


def label(kind: str) -> str:
    return FINDINGS[kind].label


def meaning(template: str, straight: bool) -> str:
    words = ("line", "straight line") if straight else ("model", "model of this form")
    return template.format(fit=words[0], straight=words[1])

"""The kinds of finding, in words for a reader with no statistics."""

from regpipe.report.content import Finding
from regpipe.report.groups import Record

# A short label, and what it means for the fit. "{fit}" is "line" or "model".
KINDS = {
    "not_fitted": ("Not fitted", "The data cannot give the whole {fit}."),
    "check": ("Check not met", "A rule set for this report does not hold."),
    "gone": ("Gone", "In the previous run, and not in this one."),
    "curvature": ("Curved", "The data bend, so a {straight} describes them badly."),
    "outlier": ("Outlier", "One row lies far from the {fit} that the others follow."),
    "influence": ("Hangs on one row", "One row decides the {fit} almost alone."),
    "moved": ("Moved", "An estimate differs from the previous run's by more than chance explains."),
    "unlike_others": ("Unlike the others", "The estimate is far from those of the other groups."),
    "unequal_spread": ("Uneven scatter", "The scatter is wider at one end, so intervals may mislead."),
    "autocorrelation": ("Runs in time", "Neighbouring rows miss the {fit} alike, so intervals may mislead."),
}


def label(kind: str) -> str:
    return KINDS[kind][0]


def meaning(kind: str, straight: bool) -> str:
    words = ("line", "straight line") if straight else ("model", "model of this form")
    return KINDS[kind][1].format(fit=words[0], straight=words[1])


def finding(row: Record) -> Finding:
    return Finding(row["finding"], label(row["finding"]), row["message"])

"""The kinds of finding, in words for a reader with no statistics."""

import re

from regpipe.report.content import Finding
from regpipe.report.groups import Record

# A short label, and what it means for the fit. "{fit}" is "line" or "model".
KINDS = {
    "not_fitted": ("Not fitted", "The data cannot give the whole {fit}."),
    "check": ("Check not met", "A rule set for this report does not hold."),
    "gone": ("Gone", "In the previous run, and not in this one."),
    "curvature": ("Curved", "The data bend, so a {straight} describes them badly."),
    "outlier": ("Outlier", "A row, or a few, lie far from the {fit} that the others follow."),
    "influence": ("Hangs on one row", "One row decides the {fit} almost alone."),
    "moved": ("Moved", "An estimate differs from the previous run’s by more than chance explains."),
    "unlike_others": ("Unlike the others", "The estimate is far from those of the other groups."),
    "unequal_spread": ("Uneven scatter", "The scatter is wider in some places, so intervals may mislead."),
    "autocorrelation": (
        "Runs in time",
        "Each miss depends on the one before, so intervals may mislead.",
    ),
}
SLIGHT_BEND = "The data bend, though the {fit} still follows their general course."
CLOSE_FIT = 0.8  # the R² from which a fit that misses a bend is not called bad


def label(kind: str) -> str:
    return KINDS[kind][0]


def meaning(kind: str, straight: bool, close: bool = False) -> str:
    words = ("line", "straight line") if straight else ("model", "model of this form")
    return (SLIGHT_BEND if close else KINDS[kind][1]).format(fit=words[0], straight=words[1])


def finding(row: Record) -> Finding:
    message = re.sub(r"\bp ([<=]) ", "p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", row["message"])
    return Finding(row["finding"], label(row["finding"]), message)

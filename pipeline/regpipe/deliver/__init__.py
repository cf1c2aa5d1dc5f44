"""A saved run -> email and archive."""

from regpipe.deliver.failure import report_failure
from regpipe.deliver.outcome import Outcome
from regpipe.deliver.owed import check_deliverable, deliver
from regpipe.deliver.settings import check_ready, check_settings, notices

__all__ = [
    "Outcome",
    "check_deliverable",
    "check_ready",
    "check_settings",
    "deliver",
    "notices",
    "report_failure",
]

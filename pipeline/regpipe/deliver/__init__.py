"""A saved run -> its destinations: archive, database, email and webhook."""

from regpipe.deliver.outcome import Outcome
from regpipe.deliver.sending import check_deliverable, deliver, report_failure
from regpipe.deliver.settings import check_ready, check_settings, connect, notices

__all__ = [
    "Outcome",
    "check_deliverable",
    "check_ready",
    "check_settings",
    "connect",
    "deliver",
    "notices",
    "report_failure",
]

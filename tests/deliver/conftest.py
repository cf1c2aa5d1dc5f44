import pytest

from jobs import job

__all__ = ["job"]


@pytest.fixture
def pauses(monkeypatch):
    """The waits of a delivery in this process, which are noted and not waited."""
    taken = []
    monkeypatch.setattr("regpipe.deliver.smtp.sleep", taken.append)
    monkeypatch.setattr("regpipe.deliver.network.sleep", taken.append)
    monkeypatch.setattr("regpipe.deliver.smtp.monotonic", lambda: sum(taken))
    return taken

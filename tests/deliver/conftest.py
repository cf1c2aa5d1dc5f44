import pytest

from jobs import job as job_with_copies  # noqa: F401


@pytest.fixture
def job(job_with_copies):  # noqa: F811
    """Without CSV copies, which are a fifth of a small run's work."""
    return job_with_copies.configure(output={"dir": "out", "tables": []})


@pytest.fixture
def pauses(monkeypatch):
    """The waits of a delivery in this process, which are noted and not waited."""
    taken = []
    monkeypatch.setattr("regpipe.deliver.mail.smtp.sleep", taken.append)
    monkeypatch.setattr("regpipe.deliver.network.sleep", taken.append)
    monkeypatch.setattr("regpipe.deliver.mail.smtp.monotonic", lambda: sum(taken))
    return taken

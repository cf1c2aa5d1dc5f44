"""SIGKILL at seeded, random points of each kind of delivery. `make kills` makes it over 200 in all."""

import hashlib
import os
import random
import signal
from functools import partial

import pytest
from obstore.store import LocalStore, S3Store

from jobs import contents
from killing import count_lines, kill_after
from regpipe.runs.saved import SavedRun

KILLS = int(os.environ.get("REGPIPE_KILLS", 2))  # of each of the six kinds
pytestmark = pytest.mark.slow


def killed_and_mended(job):
    """Yields after each kill, once `deliver` has sent what was left."""
    job(prepare=partial(count_lines, job.folder / "lines"))
    lines, dice = (job.folder / "lines").stat().st_size, random.Random(17)
    for _ in range(KILLS):
        code = 0
        while code != -signal.SIGKILL:  # a run may end first
            killer = partial(kill_after, dice.randint(1, lines), dice.choice([0, dice.uniform(0, 0.005)]))
            code = job.feed(curved=["York"])(prepare=killer, exits=[0, -signal.SIGKILL]).returncode
        job("deliver")
        yield job.latest


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_an_archive_ends_up_whole(job, place, request):
    to = request.getfixturevalue("bucket") if place == "s3" else "vault"
    vault = S3Store.from_url(to) if place == "s3" else LocalStore(job.folder / to, mkdir=True)
    for run in killed_and_mended(job.configure(archive={"to": to})):
        keys = [entry["path"] for entry in vault.list(run.name).collect()]
        stored = {key.removeprefix(f"{run.name}/"): bytes(vault.get(key).bytes()) for key in keys}
        listed = dict(line.split("  ")[::-1] for line in stored.pop("SHA256SUMS").decode().splitlines())
        assert stored == {name: content for name, content in contents(run).items() if name != "delivery.json"}
        assert listed == {name: hashlib.sha256(content).hexdigest() for name, content in stored.items()}


def test_no_row_is_lost_or_doubled(job, database):
    tables = ["coefficients", "glance", "findings", "augmented"]
    job.feed(curved=["York"]).configure(publish={"database": database.url, "tables": tables})
    for run in killed_and_mended(job):
        for table in tables:
            found = database(f"select * from regpipe_{table} where run_id = '{run.name}'")
            assert found and [row[1:] for row in found] == SavedRun.open(run).table(table).rows()
    assert database("select count(*) from regpipe_glance") == [(2 * len(job.runs),)]


def test_everyone_gets_their_mail_and_at_most_one_gets_two(job, smtp):
    (job.folder / "owners.csv").write_text("site,email\nLeeds,a@example.org\nYork,b@example.org\n")
    for run in killed_and_mended(job.configure(email=smtp.settings(recipients="owners.csv"))):
        reached = [mail.recipients[0] for mail in smtp.mails if f"Run {run.name}" in mail.text]
        assert set(reached) == {"team@example.org", "a@example.org", "b@example.org"}
        assert len(reached) in (3, 4)  # 4: killed between the server's yes and the receipt


def test_every_run_is_posted(job, hook):
    for run in killed_and_mended(job.configure(webhook={"url_env": "CHAT_URL"})):
        assert [post.json["run_id"] for post in hook.posts].count(run.name) in (1, 2)  # as for mail

"""Email and archive, through the command line."""

import json
import shlex
import shutil
import signal
from dataclasses import replace
from functools import partial

import polars as pl
import pytest
from obstore.store import S3Store

from jobs import contents, kill_at

TEAM, BOSS = "team@example.org", "boss@example.org"


@pytest.mark.slow
def test_a_night_with_a_finding(job, smtp, bucket):
    job.feed({"Leeds": 2, "<b>York</b>": 2}, curved=["<b>York</b>"])
    job.configure(email=smtp.settings(), archive={"to": f"{bucket}/fits"}, report=None, output={"dir": "out"})
    job()

    (mail,) = smtp.mails
    assert mail.subject == "Nightly lines: 1 of 2 groups needs attention"
    finding = pl.read_parquet(job.latest / "findings.parquet")["message"][0]
    assert "<b>York</b>" in mail.text and finding in mail.text
    assert "&lt;b&gt;York" in mail.html and "<b>" not in mail.html
    assert list(mail.attachments.values()) == [(job.latest / "report.pdf").read_bytes()]
    assert f"{bucket}/fits/{job.latest.name}" in mail.text
    assert not any(smtp.password.encode() in content for content in contents(job.latest).values())

    store = S3Store(bucket.removeprefix("s3://"), prefix=f"fits/{job.latest.name}")
    archived = {entry["path"]: bytes(store.get(entry["path"]).bytes()) for entry in store.list().collect()}
    local = contents(job.latest)
    del archived["SHA256SUMS"], local["delivery.json"]
    assert archived == local

    assert "left to deliver" in job("deliver", env={"SMTP_PASSWORD": ""}).stdout
    assert len(smtp.mails) == 1


@pytest.mark.slow
def test_attention_is_silent_on_a_good_night_only(job, smtp):
    job.configure(email=smtp.settings(when="attention"))
    result = job("run", "--quiet")
    job("deliver")
    assert (result.stdout, result.stderr, smtp.mails) == ("", "", [])

    job()
    assert "the input has not changed" in smtp.mails[0].subject
    job.feed(curved=["York"])()
    assert "York" in smtp.mails[1].text
    job.configure(data={"path": "absent.csv"})(exits=3)
    assert smtp.mails[2].subject == "Nightly lines: The run failed"
    assert "absent.csv" in smtp.mails[2].text


def test_each_refused_address_is_reported_and_later_gets_its_mail_alone(job, smtp):
    smtp.refuse = {BOSS: "550 5.1.1 No such user", "lab@example.org": "552 5.2.2 Mailbox full"}
    job.configure(email=smtp.settings(to=f"{TEAM}; {BOSS}; lab@example.org"), archive={"to": "vault"})
    stderr = job("run", "--output-dir", job.folder / "other place", exits=4).stderr
    assert all(address in stderr and reply in stderr for address, reply in smtp.refuse.items())
    assert len(list(job.folder.glob("vault/*/run.json"))) == 1

    smtp.refuse = {}
    _, command, _, *options = shlex.split(stderr.partition("what is left: ")[2])
    job(command, *options)
    assert [mail.recipients for mail in smtp.mails] == [[TEAM], [BOSS, "lab@example.org"]]


def test_a_report_too_large_goes_as_its_summary(job, smtp, start_smtp):
    job.configure(email=smtp.settings(max_size="10KB"), report={"formats": ["html"]})()
    small_server = start_smtp(data_size_limit=10_000)
    job.configure(email=small_server.settings(to=BOSS))("deliver")
    for (mail,) in (smtp.mails, small_server.mails):
        assert not mail.attachments
        assert "too large" in mail.text and str(job.latest) in mail.text


def test_a_missing_password_costs_neither_the_outputs_nor_the_archive(job, smtp):
    job.configure(email=smtp.settings(password_env="LAB_PASSWORD"), archive={"to": "vault"})
    assert "LAB_PASSWORD" in job("validate", exits=2).stderr
    assert "LAB_PASSWORD" in job(exits=4).stderr
    unsent = job.latest.name
    assert (job.folder / "vault" / unsent / "run.json").exists()

    job.feed()(env={"LAB_PASSWORD": smtp.password})
    (mail,) = smtp.mails
    assert f"--run {unsent}" in mail.text


@pytest.mark.slow
def test_reports_that_never_went_out_are_named_even_on_a_good_night(job, smtp):
    """A slope that moved is a finding on one night only, since that night is the next one's baseline."""
    job.configure(email=smtp.settings(when="attention"), archive={"to": "vault"})()
    while_archiving = partial(kill_at, 1, {"os.rename"}, job.folder / "vault")
    job.feed({"Leeds": 2, "York": 9})(prepare=while_archiving, exits=-signal.SIGKILL)
    killed = job.latest.name
    job.feed({"Leeds": 2, "York": 9})(env={"SMTP_PASSWORD": "wrong"}, exits=4)
    refused = job.latest.name
    job.feed({"Leeds": 2, "York": 9})()
    (mail,) = smtp.mails
    assert "never mailed" in mail.subject
    assert f"--run {killed}" in mail.text and f"--run {refused}" in mail.text

    job.feed({"Leeds": 2, "York": 9})()
    job("deliver", "--run", killed)
    assert len(smtp.mails) == 2 and "moved from 2" in smtp.mails[1].text


@pytest.mark.slow
def test_runs_wait_for_a_broken_archive_and_the_team_is_told(job, smtp):
    (job.folder / "vault").write_text("a file, in the folder's place")
    job.configure(
        email=smtp.settings(when="attention"), archive={"to": "vault"}, output={"dir": "out", "keep": 1}
    )
    job(exits=4)
    job.feed()(exits=4)
    assert len(waiting := job.runs) == 2
    assert [mail.subject.endswith("a delivery failed") for mail in smtp.mails] == [True, True]
    assert "not archived" in smtp.mails[0].text

    (job.folder / "vault").unlink()
    job.feed()()
    assert job.runs == [job.latest]
    archived = sorted(file.parent.name for file in job.folder.glob("vault/*/run.json"))
    assert archived == [run.name for run in (*waiting, job.latest)]


@pytest.mark.slow
def test_a_trial_sends_nothing_and_is_never_the_baseline(job, smtp):
    job()
    real = job.latest.name
    job.configure(email=smtp.settings(), archive={"to": "vault"})
    job.feed()("run", "--no-deliver")
    job.feed()("fit")
    job.configure(data={"path": "absent.csv"})("run", "--no-deliver", exits=3)
    assert smtp.mails == [] and not (job.folder / "vault").exists()

    job.configure(data={"path": "data.csv"}, report={"formats": ["html"]})("deliver")
    assert list(smtp.mails[0].attachments.values()) == [(job.latest / "report.html").read_bytes()]
    assert sorted(path.name for path in job.folder.glob("vault/*")) == [real, job.latest.name]

    job.configure(report={"formats": []}).feed()()
    assert json.loads((job.latest / "run.json").read_text())["comparison"]["previous_run"] == real


def test_a_failed_check_is_delivered_once(job, smtp):
    check = {"name": "Tight fit", "require": "sigma < 0.001", "severity": "fail"}
    job.configure(email=smtp.settings(), check=[check])(exits=5)
    (mail,) = smtp.mails
    assert "Tight fit" in mail.text


def test_a_config_without_to_is_told_that_nobody_would_hear(job, smtp):
    assert "nobody would hear of a failure" in job.configure(email=smtp.settings(to=None))().stderr


def test_a_failure_that_cannot_be_mailed_keeps_its_exit_code(job, smtp):
    job.configure(email=smtp.settings(), data={"path": "absent.csv"})
    stderr = job(exits=3, env={"SMTP_PASSWORD": "wrong"}).stderr
    assert "absent.csv" in stderr and "refused the login" in stderr


def test_an_archived_run_renders_and_stays_as_it_is(job):
    job.configure(archive={"to": "vault"}, report={"formats": ["html"]})()
    run_id = job.latest.name
    before = contents(job.folder / "vault")
    shutil.rmtree(job.output)
    (job.folder / "data.csv").unlink()

    job.configure(labels={"y": {"name": "Renamed since"}})
    rendered = job.output / "rendered" / run_id / "report.html"
    assert str(rendered) in job("render", "--run", job.folder / "vault" / run_id).stdout
    assert "Renamed since" in rendered.read_text("utf-8")
    assert "is a copy" in job("deliver", "--run", run_id, exits=2).stderr
    assert contents(job.folder / "vault") == before


def test_another_config_cannot_use_mail_or_prune_this_ones_runs(job, smtp):
    job()
    before = contents(job.output)
    other = replace(job, file=job.folder / "other.toml")
    other.configure(email=smtp.settings(), output={"dir": "out", "keep": 1})
    for command in ("deliver", "render", "fit"):
        assert "nightly.toml" in other(command, exits=2).stderr
    other("deliver", "--output-dir", job.folder / "elsewhere", "--run", job.latest, exits=2)
    assert smtp.mails == []
    other(exits=2)
    assert [mail.subject for mail in smtp.mails] == ["Nightly lines: The run failed"]
    assert contents(job.output) == before


def test_the_receipts_of_the_first_release_are_honoured(job, smtp):
    job("run", "--no-deliver")
    archived = [str(job.folder / "vault")]
    receipts = {"archived": archived, "offered": [], "mailed": [TEAM], "mailed_owners": {}, "due": True}
    (job.latest / "delivery.json").write_text(json.dumps(receipts))
    job.configure(email=smtp.settings(to=[TEAM, BOSS]), archive={"to": "vault"})("deliver")
    assert [mail.recipients for mail in smtp.mails] == [[BOSS]] and not (job.folder / "vault").exists()

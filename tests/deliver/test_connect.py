"""`regpipe validate --connect`."""

import subprocess
import sys

import pytest
from obstore.store import S3Store


def test_each_destination_is_tried_and_gets_nothing(job, smtp, start_website, bucket, database):
    hook = start_website(tls=True)
    job.configure(
        email=smtp.settings(),
        webhook={"url_env": "CHAT_URL"},
        archive={"to": "vault" if database.is_sqlite else f"{bucket}/fits"},
        publish={"database": database.url},
    )
    before = sorted(job.folder.rglob("*"))
    stdout = job("validate", "--connect", env={"CHAT_URL": hook.url}).stdout
    assert all(f"[{name}]" in stdout for name in ("email", "webhook", "archive", "publish"))
    assert "s3cr3t" not in stdout and smtp.logins == ["reports"]
    assert smtp.mails == hook.posts == S3Store.from_url(bucket).list().collect() == []
    assert sorted(job.folder.rglob("*")) == before
    assert database.columns("regpipe_rehearsal") == database.columns("regpipe_published") == []


@pytest.mark.slow
def test_every_fault_is_listed_at_once(job, smtp, start_website, bucket, postgresql, monkeypatch):
    monkeypatch.setenv("CHAT_URL", start_website(tls=True).url)
    monkeypatch.delenv("SSL_CERT_FILE")
    postgresql.execute("create user reader password 'dummy'; revoke create on schema public from public")
    smtp.refuse["team@example.org"] = "550 No such user"
    job.configure(
        email=smtp.settings(),
        webhook={"url_env": "CHAT_URL"},
        archive={"to": f"{bucket}-absent"},
        publish={"database": postgresql.url("dummy").replace("owner", "reader")},
    )
    job("validate")
    assert smtp.logins == []
    stderr = job("validate", "--connect", exits=4).stderr
    for fault in ("No such user", "cannot be trusted", "NoSuchBucket", "permission denied"):
        assert fault in stderr


def test_a_folder_that_cannot_be_made_is_named(job):
    job.configure(archive={"to": "data.csv/vault"}, publish={"database": "sqlite:///data.csv/results.db"})
    assert job("validate", "--connect", exits=4).stderr.count("nothing can be written in") == 2


def test_only_the_destinations_of_the_config_are_loaded(job):
    script = """import sys, pathlib, regpipe.config, regpipe.deliver
regpipe.deliver.connect(regpipe.config.read_config(pathlib.Path(sys.argv[1])))
print(*sys.modules)"""
    job.configure(archive={"to": "vault"})
    loaded = set(subprocess.check_output([sys.executable, "-c", script, job.file], text=True).split())
    assert "regpipe.deliver.archive" in loaded
    assert not loaded & {"smtplib", "jinja2", "sqlalchemy", "regpipe.deliver.network"}

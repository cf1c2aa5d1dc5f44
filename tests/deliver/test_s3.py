"""The ways in which the AWS command line finds its keys. Every address here is on loopback."""

import json
import re
import urllib.request
from datetime import UTC, datetime, timedelta
from hashlib import sha1

import polars as pl
import pytest

from regpipe.deliver.storage import BucketArchive
from regpipe.engine.s3 import polars_options
from regpipe.errors import DataError, DeliveryError
from regpipe.load.sources import bucket as source
from regpipe.partitions.store import BucketStore

TOMORROW = f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
KEYS = "aws_access_key_id = FROMPROFILE\naws_secret_access_key = dummy"


@pytest.fixture
def signers(s3_server, monkeypatch):
    """The key and region with which each request to the S3 server was signed."""
    from moto.server import DomainDispatcherApplication as Server

    seen, serve = [], Server.__call__

    def note(server, environ, respond):
        if signed := re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3/", environ.get("HTTP_AUTHORIZATION", "")):
            seen.append(signed.groups())
        return serve(server, environ, respond)

    monkeypatch.setattr(Server, "__call__", note)
    return seen


@pytest.fixture
def profile(bucket, s3_server, tmp_path, monkeypatch):
    """Takes the keys and region out of the environment, and writes them as a profile."""

    def profile(text):
        (tmp_path / "config").write_text(
            f"[profile lab]\nregion = eu-west-2\n{text}\n[profile base]\n{KEYS}\n"
        )
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_PROFILE", "lab")

    return profile


@pytest.mark.parametrize("kind", ["keys", "process", "role", "sso"])
def test_input_scratch_and_archive_sign_as_the_profile(
    kind, profile, bucket, signers, tmp_path, monkeypatch, hook
):
    if kind == "keys":
        profile(KEYS)
    elif kind == "process":
        (tmp_path / "keys").write_text('{"Version": 1, "AccessKeyId": "FROMPROCESS", "SecretAccessKey": "x"}')
        profile(f"credential_process = cat {tmp_path / 'keys'}")
    elif kind == "role":
        profile("role_arn = arn:aws:iam::123456789012:role/fits\nsource_profile = base")
    else:
        start = f"{hook.origin}/start"
        profile(f"sso_start_url = {start}\nsso_region = eu-west-2\nsso_account_id = 1\nsso_role_name = fits")
        (tmp_path / f"{sha1(start.encode()).hexdigest()}.json").write_text(
            json.dumps({"accessToken": "dummy", "expiresAt": TOMORROW})
        )
        monkeypatch.setattr("botocore.credentials.SSOProvider._SSO_TOKEN_CACHE_DIR", str(tmp_path))
        monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", hook.origin)
        keys = {
            "accessKeyId": "FROMSSO",
            "secretAccessKey": "x",
            "sessionToken": "y",
            "expiration": 4 * 10**12,
        }
        hook.usual = (200, {}, json.dumps({"roleCredentials": keys}).encode())

    (tmp_path / "a.csv").write_text("x\n1\n")
    BucketArchive(bucket).create("a.csv", tmp_path / "a.csv")
    assert b"".join(source.chunks(f"{bucket}/a.csv")) == b"x\n1\n"
    BucketStore(bucket).put("part", pl.DataFrame({"x": [1]}))
    assert BucketStore(bucket).scan(["part"]).collect().item() == 1
    ((key, region),) = set(signers)  # one key, so a role is assumed once
    assert len(signers) >= 4 and region == "eu-west-2"
    assert key.startswith(
        {"keys": "FROMPROFILE", "process": "FROMPROCESS", "role": "ASIA", "sso": "FROMSSO"}[kind]
    )


def test_a_profile_can_give_the_endpoint(profile, s3_server, monkeypatch):
    profile(f"{KEYS}\nendpoint_url = {s3_server}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # Read, and not used: were it lost, a request would go to AWS.
    assert polars_options()["storage_options"] == {"region": "eu-west-2", "endpoint": s3_server}


@pytest.mark.parametrize(
    ("name", "message"), [("lab", "Unable to locate credentials"), ("labb", r"\(labb\)")]
)
def test_missing_credentials_are_explained(profile, bucket, monkeypatch, name, message):
    profile("")
    monkeypatch.setenv("AWS_PROFILE", name)
    with pytest.raises(DeliveryError, match=rf"{message}.*\nSet AWS_PROFILE"):
        BucketArchive(bucket).rehearse()
    with pytest.raises(DataError, match=message):
        source.expand(f"{bucket}/*.csv")


def test_folder_markers_are_passed_over_and_empty_files_are_not(bucket, s3_server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    markers = ["in/", "in/bare/", "in/set.parquet/", "in/old_$folder$", "in/plain"]
    files = {"in/a.csv": b"x", "in/empty.csv": b"", "in/plain/b.csv": b"x", "in/set.parquet/0.parquet": b"x"}
    for key, content in (dict.fromkeys(markers, b"") | files).items():
        url, kind = f"{s3_server}/{bucket.removeprefix('s3://')}/{key}", {"Content-Type": "text/plain"}
        direct.open(urllib.request.Request(url, content, kind, method="PUT"), timeout=30).close()
    assert source.expand(f"{bucket}/in/**") == [f"{bucket}/{key}" for key in files]
    assert source.expand(f"{bucket}/in/") == [f"{bucket}/in/set.parquet/0.parquet"]

import hashlib
import os
import subprocess

import pytest
from obstore.store import LocalStore, S3Store

from regpipe.deliver import storage
from regpipe.deliver.archive import copy_run
from regpipe.deliver.storage import BucketArchive, FolderArchive
from regpipe.engine.progress import Progress
from regpipe.errors import DeliveryError
from regpipe.runs.receipts import Receipts

RUN = "20260101T030000.000000Z"
FILES = {"augmented.parquet/0.parquet": b"rows", "report.pdf": b"first", "run.json": b"{}", "z.csv": b""}


class Vault:
    """An archive, and a second way into it."""

    def __init__(self, store, direct):
        self.store, self.direct = store, direct

    def files(self):
        names = [entry["path"] for entry in self.direct.list().collect()]
        return {name.removeprefix(f"{RUN}/"): bytes(self.direct.get(name).bytes()) for name in names}

    def checksums_are_true(self):
        files = self.files()
        lines = [line.split("  ") for line in files.pop("SHA256SUMS").decode().splitlines()]
        return {n: d for d, n in lines} == {n: hashlib.sha256(c).hexdigest() for n, c in files.items()}


@pytest.fixture(params=["folder", "s3"])
def vault(request, tmp_path):
    if request.param == "folder":
        return Vault(FolderArchive(tmp_path / "vault"), LocalStore(tmp_path / "vault", mkdir=True))
    bucket = request.getfixturevalue("bucket")
    return Vault(BucketArchive(f"{bucket}/lab é/a"), S3Store(bucket.removeprefix("s3://"), prefix="lab é/a"))


@pytest.fixture
def run(tmp_path):
    for name, content in FILES.items():
        (tmp_path / RUN / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / RUN / name).write_bytes(content)
    return tmp_path / RUN


def copy(run, store):
    copy_run(run, store, Receipts.read(run), run.parent, Progress())


class Failing:
    """A store whose connection drops after some files."""

    def __init__(self, store, after):
        self.location, self.sha256, self.store, self.left = store.location, store.sha256, store, after

    def create(self, name, source):
        if not self.left:
            raise ConnectionError
        self.left -= 1
        self.store.create(name, source)


def test_a_copy_holds_the_runs_files_and_their_checksums(run, vault):
    copy(run, vault.store)
    assert {name: content for name, content in vault.files().items() if name != "SHA256SUMS"} == FILES
    assert vault.checksums_are_true()
    assert Receipts.read(run).archived == [vault.store.location]


def test_sha256sum_reads_the_checksums(run, tmp_path):
    copy(run, FolderArchive(tmp_path / "vault"))
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=tmp_path / "vault" / RUN)
    assert len(checked.splitlines()) == len(FILES)


@pytest.mark.parametrize("after", range(len(FILES) + 1))
def test_an_unfinished_copy_has_no_manifest_and_resumes_after_a_new_render(run, vault, after):
    with pytest.raises(ConnectionError):
        copy(run, Failing(vault.store, after))
    before = vault.files()
    assert len(before) == after and "run.json" not in before
    assert Receipts.read(run).archived == []
    (run / "report.pdf").write_bytes(b"second")
    copy(run, vault.store)
    assert before.items() < vault.files().items()
    assert vault.checksums_are_true()


def test_nothing_is_overwritten(run, vault):
    vault.direct.put(f"{RUN}/report.pdf", b"a stranger's")
    with pytest.raises(DeliveryError, match="never overwrites"):
        copy(run, vault.store)
    with pytest.raises(DeliveryError):
        vault.store.create(f"{RUN}/report.pdf", run / "report.pdf")
    assert vault.files()["report.pdf"] == b"a stranger's"
    assert "run.json" not in vault.files()


def test_a_lost_receipt_is_made_good_by_comparing(run, vault):
    copy(run, vault.store)
    (run / "delivery.json").unlink()
    copy(run, Failing(vault.store, 0))
    assert Receipts.read(run).archived == [vault.store.location]


def test_a_large_file_goes_in_parts(run, vault):
    content = os.urandom(storage.LARGEST_SINGLE_REQUEST + 1)
    (run / "large.parquet").write_bytes(content)
    copy(run, vault.store)
    assert vault.files()["large.parquet"] == content


def test_a_missing_bucket_is_named(run, bucket):
    with pytest.raises(DeliveryError, match="NoSuchBucket") as refusal:
        copy(run, BucketArchive(f"{bucket}-absent"))
    assert len(str(refusal.value).splitlines()) <= 2

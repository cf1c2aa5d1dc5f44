"""Reading in shares gives what reading whole gives: the rows, the account, and the fault."""

import hashlib
import os
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from messy_files import write_messy_job
from regpipe.config import read_config
from regpipe.config.data import DataConfig
from regpipe.engine.workers import Workers
from regpipe.errors import RegpipeError
from regpipe.load import Request, source
from regpipe.load.guards import overlap
from regpipe.load.source import IndivisibleError
from regpipe.load.sources import shares
from regpipe.load.spool import Spool
from regpipe.load.survey import Survey
from regpipe.partitions.budget import Budget
from regpipe.partitions.split import split
from regpipe.partitions.store import FolderStore

SEEDS = int(os.environ.get("REGPIPE_SEEDS", "16"))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(source, "PIECE_BYTES", 400)
    monkeypatch.setattr("regpipe.load.sources.delimited.HEAD_BYTES", 600)
    monkeypatch.setattr(overlap, "MOST_ROWS", 150)


def read(folder, in_shares):
    """The split and its rows, or else the fault."""
    config, store = read_config(folder / "job.toml"), FolderStore(folder).make(f"store-{in_shares}")
    try:
        data = split(config, Budget(10**9, 3, forced_rows=10**4 if in_shares else None), store, Workers())
    except RegpipeError as error:
        return type(error), str(error)
    assert not [each for each in store.folder.iterdir() if each.is_dir()]
    return data, data.store.scan([f"rows/{name}" for name in data.batches]).collect()


def configure(folder, data, formula="y ~ x"):
    (folder / "job.toml").write_text(f'model.formula = "{formula}"\n[data]\n{data}')


@pytest.mark.parametrize("seed", range(SEEDS))
def test_messy_files_read_alike(tmp_path, seed):
    write_messy_job(tmp_path, seed)
    (whole, rows), (parts, same_rows) = read(tmp_path, False), read(tmp_path, True)
    if isinstance(rows, str) or isinstance(same_rows, str):
        assert (whole, rows) == (parts, same_rows)
    else:
        assert_frame_equal(rows, same_rows, check_exact=True)
        assert whole.account == parts.account


@pytest.mark.parametrize("rows", [2, 60, 1_000])
def test_the_stretches_of_a_file_hold_each_row_once(tmp_path, rows):
    x = np.arange(rows)
    pl.DataFrame({"x": x, "y": x / 4}).write_parquet(file := tmp_path / "a.parquet", row_group_size=70)
    configure(tmp_path, 'path = "a.parquet"')
    data, read_rows = read(tmp_path, True)
    assert read_rows.select("x", ".row").rows() == [(n, n + 1) for n in range(rows)]
    assert len(data.batches) == (3 if rows == 1_000 else 1)
    (given,) = data.account.inputs
    assert (given.rows, given.lines) == (rows, ((0, 1, 1),))
    assert given.sha256 == hashlib.sha256(file.read_bytes()).hexdigest()


def test_the_last_share_has_a_say_in_the_first_ones_types(tmp_path, files):
    files(a_csv="x,y,id\n1,2,7\n", b_csv="x,y,id\n2,3,8\n", c_csv="x,y,id\n3,5,09\n")
    configure(tmp_path, 'path = "*.csv"')
    data, rows = read(tmp_path, True)
    assert len(data.batches) == 3
    assert rows["id"].to_list() == ["7", "8", "09"]


@pytest.mark.parametrize(
    ("last", "settings"),
    [("x,Y\n3,5\n", ""), ("x,y\n3,5\n", 'overlap = "drop"')],
    ids=["a header in another case", "repeats dropped"],
)
def test_what_shares_cannot_read_is_read_whole(tmp_path, files, last, settings):
    files(a_csv="x,y\n1,2\n", b_csv="x,y\n2,3\n", c_csv=last)
    configure(tmp_path, f'path = "*.csv"\n{settings}')
    data, rows = read(tmp_path, True)
    assert len(data.batches) == 1
    assert rows["y"].to_list() == [2, 3, 5]


def test_midnight_is_seen_between_two_files(tmp_path, files):
    files(a_csv="x,y\n23:00,2\n", b_csv="x,y\n23:30,3\n", c_csv="x,y\n00:10,5\n")
    configure(tmp_path, 'path = "*.csv"')
    assert "pass midnight" in read(tmp_path, True)[1]


@pytest.fixture
def halves(tmp_path):
    """Surveys the next half of a file."""
    pl.DataFrame({"x": range(1_000)}).write_parquet(tmp_path / "a.parquet")
    data, reader = DataConfig(path="a.parquet"), partial(shares.read, folder=tmp_path, scratch=tmp_path)
    return (
        Survey(data, Request(), share, reader, Spool(tmp_path))
        for share in shares.divided(data, tmp_path, 2, 1)
    )


def test_two_versions_of_a_file_are_never_mixed(tmp_path, halves):
    next(halves)
    pl.DataFrame({"x": range(5_000)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(IndivisibleError):
        next(halves)


def test_stretches_that_do_not_meet_are_never_merged(halves, monkeypatch):
    first = next(halves)
    monkeypatch.setattr(source, "PIECE_BYTES", 300)  # as if the next machine sized the rows otherwise
    with pytest.raises(IndivisibleError):
        first.merge(next(halves))

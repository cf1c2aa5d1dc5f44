"""Finding files, on a disk and on S3, and reading several as one."""

import gzip
import hashlib
import io
import os
import resource
import threading

import polars as pl
import pytest

from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError, MachineError
from regpipe.load.source import Source
from regpipe.load.sources import files


@pytest.fixture(params=["disk", "s3"])
def put(request, tmp_path):
    """Stores files, and gives what their paths start with."""

    def put(contents):
        for name, content in contents.items():
            content = content if isinstance(content, bytes) else content.encode()
            if root:
                from obstore.store import S3Store

                S3Store.from_url(root).put(name, content)
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(content)
        return root

    root = request.getfixturevalue("bucket") + "/" if request.param == "s3" else ""
    return put


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


def test_files_are_matched_by_column_name_in_natural_order(load, put):
    contents = {
        "in/part_2.csv": b"x,y\n1,2.5\n",
        "in/part_10.csv": gzip.compress(b"Y;note;X\n3,5;late;2\n"),
        "in/part_11.csv": parquet(y=[4], x=[3]),
    }
    root = put(contents | {"in/old/part_1.csv": "x,y\n9,9\n", "in/readme.txt": "Hello"})
    table = load(path=f"{root}in/*.csv")
    names = [root + name for name in contents]
    assert table.frame.rows() == [
        (1, 2.5, None, 1, names[0]),
        (2, 3.5, "late", 2, names[1]),
        (3, 4, None, 3, names[2]),
    ]
    assert [(each.name, each.sha256, each.rows) for each in table.account.inputs] == [
        (root + name, hashlib.sha256(content).hexdigest(), 1) for name, content in contents.items()
    ]
    assert load(path=f"{root}in/**/*.csv").frame.height == 4


def test_a_folder_of_parquet_parts_may_keep_a_key_in_its_names(load, put):
    root = put(
        {f"set/g={g}/0.parquet": parquet(x=[1], y=[2]) for g in ("007", "Leeds")} | {"set/_SUCCESS": ""}
    )
    assert load(path=f"{root}set/", keys=["g"])["g"] == ["007", "Leeds"]


def test_brackets_in_a_name_are_not_a_pattern(load, put):
    root = put({"x[1].csv": "x,y\n1,2\n", "x1.csv": "x,y\n1,3\n"})
    assert load(path=f"{root}x[1].csv")["y"] == [2]


@pytest.mark.parametrize("path", ["absent.csv", "absent/*.csv"])
def test_a_missing_file_is_named(load, put, path):
    root = put({"here.csv": "x,y\n1,2\n"})
    with pytest.raises(DataError, match=r"There is no file .*absent"):
        load(path=[f"{root}here.csv", root + path])


def test_a_missing_bucket_is_named(load, bucket):
    with pytest.raises(DataError, match=f"{bucket}-not"):
        load(path=f"{bucket}-not/*.csv")


@pytest.fixture
def two(load, tmp_path):
    def two(first, second, **settings):
        (tmp_path / "1.csv").write_bytes(first.encode())
        (tmp_path / "2.csv").write_bytes(second if isinstance(second, bytes) else second.encode())
        return load(**{"path": "*.csv"} | settings)

    return two


def test_a_fault_names_its_file(two):
    with pytest.raises(DataError, match=r"2\.csv, line 3: y is not a number"):
        two("x,y\n1,2\n", "x,y\n1,2\n2,oops\n")
    with pytest.raises(ConfigError, match=r'2\.csv has no column "y"'):
        two("x,y\n1,2\n", "x,z\n1,2\n")


def test_a_key_is_the_same_whether_it_was_text_or_a_number(two):
    assert two("g,x,y\n7,1,2\n", parquet(g=[7.0], x=[1], y=[3]), keys=["g"])["g"] == ["7", "7"]


def test_empty_files_are_pointed_out(two):
    assert "2.csv has no rows" in two("x,y\n1,2\n", "x,y\n").notices


def test_a_file_named_twice_is_read_once(two):
    assert two("x,y\n1,2\n", "x,y\n1,3\n", path=["./2.csv", "*.csv"])["y"] == [3, 2]


def test_a_full_scratch_disk_is_the_machines_fault(load):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    text = "x,y\n" + "1,2\n" * 100_000
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * len(text), limits[1]))
    try:
        with pytest.raises(MachineError, match=r"File too large.*compute\.scratch"):
            load(text, budget=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_pipe_is_read(load, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("x,y\n1,2\n",), daemon=True).start()
    assert load(path="pipe")["y"] == [2]


def append(file):
    with file.open("a") as stream:
        stream.write("3,4\n")


def replace(file):
    file.with_suffix(".new").write_text(file.read_text().replace("2", "5"))
    file.with_suffix(".new").replace(file)


def break_a_row(file):
    file.write_text("x,y\n" + "1,2,3\n" * 20_000)


@pytest.mark.parametrize(
    "change", [append, replace, break_a_row, lambda file: os.truncate(file, 500), os.remove]
)
def test_a_file_that_changes_while_it_is_read_is_refused(tmp_path, small_pieces, change):
    (file := tmp_path / "data.csv").write_text("x,y\n" + "1.000000000000,2.000000000000\n" * 1_000)
    pieces = files.read(Source(file.name, DataConfig(path=file.name)), ["x", "y"], tmp_path, tmp_path)
    next(pieces)
    change(file)
    with pytest.raises(DataError, match="changed while it was being read"):
        list(pieces)

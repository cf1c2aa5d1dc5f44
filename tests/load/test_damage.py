"""Whatever happened to a file, the reader gives a table or a message, and the same wherever it cuts."""

import gzip
import io
import random

import polars as pl
import pytest

from regpipe.errors import RegpipeError
from regpipe.load import source

FRAME = pl.DataFrame(
    {"g": ["a", "b, c", "é"] * 15, "x": [n * n % 17 for n in range(45)], "y": [n / 4 for n in range(45)]}
)
SLIPS = [b"", b'"', b",", b";", b"\n", b"\r", b" ", b".", b"-", b"NA", b"Total", b"\0", b"\xff", b"%", b"e"]


def damaged(content, draw):
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(content))
        content = content[:at] + draw.choice(SLIPS) + content[at + draw.randint(0, 2) :]
    return content[: draw.randrange(len(content))] if draw.random() < 0.2 else content


def outcome(load, content, **settings):
    try:
        return load(content, keys=["g"], **settings).frame.select("g", "x", "y", ".row").rows()
    except RegpipeError:
        return "refused"


@pytest.mark.parametrize("seed", range(4))
def test_the_size_of_the_pieces_changes_nothing(load, monkeypatch, seed):
    draw, outcomes = random.Random(seed), []
    header, _, body = FRAME.write_csv().encode().partition(b"\n")
    for _ in range(20):
        content = header + b"\n" + damaged(body, draw)
        whole = outcome(load, content, encoding="utf-8")
        with monkeypatch.context() as patch:
            patch.setattr(source, "PIECE_BYTES", draw.randint(80, 200))
            patch.setattr("regpipe.load.sources.delimited.HEAD_BYTES", 200)
            assert outcome(load, content, encoding="utf-8", budget=400) == whole, content
        outcomes.append(whole == "refused")
    assert 0 < sum(outcomes) < len(outcomes)


@pytest.mark.parametrize("form", ["csv", "gzip", "ndjson", "parquet", "ipc", "ipc_stream", "excel"])
def test_damage_gives_a_message_and_no_traceback(load, form):
    draw = random.Random(0)
    getattr(FRAME, "write_csv" if form == "gzip" else f"write_{form}")(saved := io.BytesIO())
    content = gzip.compress(saved.getvalue(), mtime=0) if form == "gzip" else saved.getvalue()
    assert outcome(load, content) == [(*row, number) for number, row in enumerate(FRAME.rows(), 1)]
    cut = [content[: draw.randrange(len(content))] for _ in range(10)]
    # Polars may abort the process on a binary file whose inner lengths are wrong.
    mangled = [] if form in ("parquet", "ipc", "ipc_stream") else [damaged(content, draw) for _ in range(20)]
    assert "refused" in [outcome(load, each) for each in cut + mangled]

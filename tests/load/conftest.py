import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from jobs import job  # noqa: F401
from regpipe.config.data import DataConfig
from regpipe.load import source
from regpipe.prepare import open_table
from regpipe.schema.account import Account
from regpipe.schema.roles import Roles


@dataclass
class Loaded:
    batches: list[pl.DataFrame]
    account: Account

    @property
    def frame(self):
        return pl.concat(self.batches)

    @property
    def notices(self):
        return " ".join(self.account.notices)

    def __getitem__(self, name):
        own = {column.name: column.input_name for column in self.account.columns}
        return self.frame[own.get(name, name)].to_list()


@pytest.fixture
def load(tmp_path):
    """Reads `content` as data.csv, for the model y ~ x. Other keywords are those of [data]."""

    def load(content=None, keys=(), numbers=("y",), predictors=("x",), factors=(), budget=10**9, **data):
        if content is not None:
            (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
            data["path"] = "data.csv"
        scratch = Path(tempfile.mkdtemp(prefix=".scratch", dir=tmp_path))
        roles = Roles.of(keys, numbers, predictors, factors)
        table = open_table(DataConfig(**data), roles, tmp_path, scratch, budget)
        loaded = Loaded(list(table.batches()), table.account())
        assert not list(scratch.iterdir())
        return loaded

    return load


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a table of a hundred rows take the path of a large one."""
    monkeypatch.setattr(source, "PIECE_BYTES", 300)
    monkeypatch.setattr("regpipe.load.sources.delimited.HEAD_BYTES", 300)

"""Reads a table in this process, as a run would."""

import io
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from regpipe.config.data import DataConfig, ExcludeConfig, Shaping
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
    """Reads `content` as data.csv, for the model y ~ x. Other keywords are the config's."""

    def load(
        content=None,
        keys=(),
        numbers=("y",),
        predictors=("x",),
        factors=(),
        budget=10**9,
        columns=None,
        exclude=(),
        now=None,
        data=None,
        **settings,
    ):
        data = settings | (data or {})
        if content is not None:
            (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
            data["path"] = "data.csv"
        scratch = Path(tempfile.mkdtemp(prefix=".scratch", dir=tmp_path))
        roles = Roles.of(keys, numbers, predictors, factors)
        shaping = Shaping(columns or {}, [ExcludeConfig(**each) for each in exclude], now)
        table = open_table(DataConfig(**data), roles, tmp_path, scratch, budget, shaping)
        loaded = Loaded(list(table.batches()), table.account())
        assert not list(scratch.iterdir())
        return loaded

    return load


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a table of a hundred rows take the path of a large one."""
    monkeypatch.setattr(source, "PIECE_BYTES", 300)
    monkeypatch.setattr("regpipe.load.sources.delimited.HEAD_BYTES", 300)


@pytest.fixture
def files(tmp_path):
    """Writes files, each given as name=content. The name `a_csv` is a.csv."""

    def files(**contents):
        for name, content in contents.items():
            file = tmp_path / ".".join(name.rsplit("_", 1))
            file.write_bytes(content if isinstance(content, bytes) else content.encode())

    return files


def workbook(rows, formats=None):
    """One sheet. `formats` are number formats by column; a tuple is a formula and its saved value."""
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        styles = {place: book.add_format({"num_format": form}) for place, form in (formats or {}).items()}
        for number, row in enumerate(rows):
            for place, cell in enumerate(row):
                if isinstance(cell, tuple):
                    sheet.write_formula(number, place, cell[0], None, cell[1])
                else:
                    sheet.write(number, place, cell, styles.get(place))
    return content.getvalue()


def ods(cells):
    """The columns x, whose cells have these attributes, and y."""
    rows = [[f'office:string-value="{name}"' for name in "xy"], *([x, 'office:value="1"'] for x in cells)]
    rows = ("".join(f"<table:table-cell {cell}/>" for cell in row) for row in rows)
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Run">{table}</table:table>')
    return content.getvalue()

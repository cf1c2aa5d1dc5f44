"""The shipped examples give the same numbers however their data is saved."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import regpipe
from regpipe.config import read_config
from regpipe.config.data import DataConfig
from regpipe.prepare import open_table

EXAMPLES = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
CONFIGS = [file for file in EXAMPLES if not read_config(file).data.join]  # those of one table


def text(encoding="utf-8", above="", pack=bytes, **options):
    return lambda frame, file: file.write_bytes(pack((above + frame.write_csv(**options)).encode(encoding)))


def with_thousands(frame, file):
    def spelled(number):
        return f"{number:,}".translate(str.maketrans(".,", ",.")) + (
            "" if isinstance(number, float) else ",0"
        )

    large = [cells.name for cells in frame if cells.dtype.is_numeric() and cells.max() > 999]
    frame = frame.with_columns(pl.col(large).map_elements(spelled, pl.String))
    frame.write_csv(file, separator=";", decimal_comma=True)


def workbook(frame, file):
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet("About").write(0, 0, "Measurements")
        frame.write_excel(book, "Data", position="B3")


def sqlite(frame, file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(f"create table t ({', '.join(map(repr, frame.columns))})")
        connection.executemany(f"insert into t values ({', '.join('?' * frame.width)})", frame.rows())
    return {"path": (), "database": f"sqlite:///{file}", "query": "select * from t"}


FORMS = {
    "R": text(quote_style="non_numeric", null_value="NA"),
    "Excel, UTF-8": text("utf-8-sig", line_terminator="\r\n"),
    "Excel, German": text("cp1252", separator=";", decimal_comma=True, line_terminator="\r\n"),
    "Excel, Unicode text": text("utf-16", separator="\t", line_terminator="\r\n"),
    "all quoted, with decimal commas": text(quote_style="always", decimal_comma=True),
    "titled": text(above="Measurements\n\n", separator="|"),
    "gzip": text(pack=gzip.compress),
    "thousands": with_thousands,
    "capitals": lambda frame, file: frame.rename(str.upper).write_csv(file),
    "xlsx": workbook,
    "Parquet": lambda frame, file: frame.cast({pl.String: pl.Categorical}).write_parquet(file),
    "Arrow": pl.DataFrame.write_ipc,
    "JSON Lines": pl.DataFrame.write_ndjson,
    "SQLite": sqlite,
}


def coefficients(frame, model):
    # Keys stay as typed, so a dose of 1.0 is also 1 and 1,0.
    keys = pl.col(model.group_by).cast(pl.String).str.replace(r"^(\d+),", "$1.").str.strip_suffix(".0")
    fitted = regpipe.fit(frame.with_columns(keys), model.formula, model.group_by, weights=model.weights)
    return fitted.coefficients


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: file.stem)
def test_every_form_gives_the_same_fit(file, tmp_path):
    config = read_config(file)
    clean = pl.read_csv(config.folder / config.data.path[0], null_values="NA", infer_schema_length=None)
    expected = coefficients(clean.filter(pl.sql_expr(config.data.where or "true")), config.model)
    for name, save in FORMS.items():
        settings = save(clean, tmp_path / name)
        data = {"path": name, "where": config.data.where} | (settings if isinstance(settings, dict) else {})
        table = open_table(DataConfig(**data), config.model.roles, tmp_path, tmp_path, 10**9)
        frame = pl.concat(table.batches()).select(pl.col(c.input_name).alias(c.name) for c in table.columns)
        assert table.account().notices == (), name
        assert_frame_equal(coefficients(frame, config.model), expected, rel_tol=1e-12, abs_tol=0)

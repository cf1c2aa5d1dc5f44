"""Rows to predict and side tables go through the same reader."""

from datetime import date

import pytest

from regpipe.analyses.predictions import PredictConfig
from regpipe.config.data import DataConfig
from regpipe.errors import ConfigError, DataError
from regpipe.prepare import read_keyed, read_new_rows
from regpipe.schema.account import ColumnReading


@pytest.fixture
def new_rows(tmp_path):
    def new_rows(kind="number", text=None, **predict):
        if text:
            (tmp_path / "new.csv").write_text(text)
            predict["path"] = "new.csv"
        like = [ColumnReading(name=n, input_name=n, kind=k) for n, k in [("g", "text"), ("x", kind)]]
        data = DataConfig(path="data.csv", where="absent > 1")
        given = PredictConfig(**predict)
        frames, _ = read_new_rows(given.at, given.path, data, like, ["x"], ["g"], tmp_path, tmp_path)
        return [row for frame in frames for row in frame.to_dicts()]

    return new_rows


def test_a_file_is_read_like_the_data(new_rows):
    assert new_rows(text="Next month\nG;X\n007;1,5\n") == [{"g": "007", "x": 1.5}]


def test_a_column_has_the_kind_that_it_had_in_the_fit(new_rows):
    assert new_rows("text", "x\n01\n") == [{"x": "01"}]
    assert new_rows("date", at=[{"x": "2024-02-01"}, {"X": date(2024, 2, 2)}]) == [
        {"x": date(2024, 2, 1)},
        {"x": date(2024, 2, 2)},
    ]
    with pytest.raises(DataError, match=r'new\.csv, line 2: x is not a number: "high"'):
        new_rows(text="x\nhigh\n")


def test_rows_may_name_their_group_or_not(new_rows):
    assert new_rows(at=[{"x": 1}, {"x": 2.5, "g": "a"}]) == [{"x": 1}, {"x": 2.5, "g": "a"}]


@pytest.mark.parametrize(
    ("row", "message"),
    [({"g": "a"}, 'row 2, has no "x"'), ({"xx": 1}, 'Did you mean "x"'), ({"x": "high"}, "row 2: x is not")],
)
def test_a_wrong_row_is_the_configs_fault(new_rows, row, message):
    with pytest.raises(ConfigError, match=message):
        new_rows(at=[{"x": 1}, row])


def test_a_side_table_keeps_its_keys_as_typed(tmp_path):
    (tmp_path / "owners.csv").write_text("Site;EMAIL\n007; a@example.org\nNA;b@example.org\n")
    assert read_keyed("owners.csv", ["site"], ["email"], tmp_path, tmp_path).to_dict(as_series=False) == {
        "site": ["007", "NA"],
        "email": ["a@example.org", "b@example.org"],
    }

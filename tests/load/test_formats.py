"""Workbooks, Parquet, Arrow and JSON Lines."""

import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from regpipe.errors import ConfigError, DataError
from regpipe.load import UnsettledError


def workbook(**sheets):
    options = {"in_memory": True, "default_date_format": "dd/mm/yyyy"}
    with xlsxwriter.Workbook(content := io.BytesIO(), options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def sheet_of(cells):
    return workbook(data=[["x", "y"], *([cell, 1] for cell in cells)])


def saved(frame, form):
    getattr(frame, f"write_{form}")(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1.23e-12, 0.1234567890123456, 1e300], [1.23e-12, 0.1234567890123456, 1e300]),
        ([1.23e-12, "NA", "2.5", 1.234], [1.23e-12, None, 2.5, 1.234]),
        ([1.234, "2,5", 1250], [1.234, 2.5, 1250]),
        ([1.234, "n/a", 980], [1.234, None, 980]),
        ([date(2024, 2, 1), None], [date(2024, 2, 1), None]),
        ([date(2024, 2, 1), "NA", "2024-02-03"], [date(2024, 2, 1), None, date(2024, 2, 3)]),
        (
            [datetime(2024, 2, 1), datetime(2024, 2, 1, 7, 5)],
            [datetime(2024, 2, 1), datetime(2024, 2, 1, 7, 5)],
        ),
        ([time(7, 30)], [datetime(1970, 1, 1, 7, 30)]),
        ([True, False], [True, False]),
    ],
)
def test_a_sheets_cells_stay_intact(load, cells, values):
    assert load(sheet_of(cells))["x"] == values


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_decimal_setting_leaves_true_numbers_alone(load, decimal):
    assert load(sheet_of([1.234, "NA", 2.5]), decimal=decimal)["x"] == [1.234, None, 2.5]


def test_a_typo_in_a_sheet_is_named(load):
    with pytest.raises(DataError, match=r'row 3: x is not a number: "1.8O"'):
        load(sheet_of([1.5, "1.8O", 2]))


def test_dates_that_a_spreadsheet_half_understood_are_refused(load):
    # Pasted into an American Excel, 01/02/2024 became 2 January, and 13/02/2024 stayed text.
    with pytest.raises(DataError, match="day and month"):
        load(sheet_of([date(2024, 1, 2), date(2024, 5, 2), "13/02/2024"]))
    assert load(sheet_of([date(2024, 2, 20), "13/02/2024"]))["x"] == [date(2024, 2, 20), date(2024, 2, 13)]


def test_keys_in_a_sheet_stay_as_typed(load):
    assert load(sheet_of(["007", 7, "NA", 7.5]), keys=["x"], predictors=[])["x"] == ["007", "7", "NA", "7.5"]


def test_the_sheet_and_the_table_are_found_by_their_columns(load):
    rows = [
        ["Yield"],
        [],
        [None, "X", "Y"],
        [None, "mg", "kg"],
        [None, 1, 2],
        [],
        [None, 2, 4],
        [None, "Total", 6],
    ]
    table = load(workbook(notes=[["x is the dose"]], empty=[], results=rows))
    assert table.frame.rows() == [(1, 2, 1), (2, 4, 2)]
    assert table.account.how == ('sheet "results"', "header in row 3")
    assert 'sheet "results", row 8 is a row of totals' in table.notices


def test_two_sheets_with_the_columns_need_a_name(load):
    book = workbook(old=[["x", "y"], [1, 2]], new=[["x", "y"], [1, 3]])
    with pytest.raises(UnsettledError, match='"old" and "new"'):
        load(book)
    assert load(book, sheet="NEW")["y"] == [3]
    with pytest.raises(ConfigError, match='Did you mean "new"'):
        load(book, sheet="neew")


@pytest.mark.parametrize("form", ["parquet", "ipc", "ipc_stream"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pl.Series([Decimal("1.25"), None]), [1.25, None]),
        (pl.Series([0.5, float("nan")], dtype=pl.Float32), [0.5, None]),
        (pl.Series([1, 255], dtype=pl.UInt8), [1, 255]),
        (pl.Series(["b", " a", "NA"], dtype=pl.Categorical), ["b", "a", None]),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), ["b", "a"]),
        (pl.Series(["1,5", "NA"]), [1.5, None]),
        (pl.Series([timedelta(hours=36)]), [1.5]),
        (
            pl.Series([datetime(2024, 7, 1, 12)], dtype=pl.Datetime("ns")).dt.replace_time_zone(
                "Europe/Berlin"
            ),
            [datetime(2024, 7, 1, 10, tzinfo=UTC)],
        ),
    ],
    ids=lambda each: str(getattr(each, "dtype", "")),
)
def test_typed_columns(load, form, cells, values):
    assert load(saved(pl.DataFrame({"x": cells, "y": 1}), form))["x"] == values


def test_float32_keeps_its_type_for_the_rank_tolerance(load):
    frame = pl.DataFrame({"x": [0.1], "y": ["2.5"]}, {"x": pl.Float32, "y": pl.Categorical})
    assert load(saved(frame, "parquet")).frame.schema == {"x": pl.Float32, "y": pl.Float64, ".row": pl.Int64}


def test_a_list_is_carried_along_but_cannot_be_fitted(load):
    content = saved(pl.DataFrame({"x": [1], "y": [2], "z": [[1, 2]]}), "parquet")
    assert load(content)["z"] == [[1, 2]]
    with pytest.raises(DataError, match='"z" holds List'):
        load(content, predictors=["z"])


@pytest.mark.parametrize("form", ["parquet", "ipc", "ndjson", "csv"])
def test_batches_keep_to_the_budget_and_the_order(load, small_pieces, form):
    frame = pl.DataFrame({"x": range(600), "y": [n / 8 for n in range(600)]})
    table = load(saved(frame, form), budget=2_000, where="x <> 7")
    assert max(batch.estimated_size() for batch in table.batches) <= 2_000
    assert table.frame.rows() == [(n, n / 8, n + 1) for n in range(600) if n != 7]


def test_json_lines_may_change_type_and_columns_late(load, small_pieces):
    text = '{"x": 1, "y": 2}\n' * 50 + '\n{"y": 2.75, "x": "3", "note": {"a": 1}}\n{"x": 4}\n'
    table = load(text)
    assert table["x"] == [1] * 50 + [3, 4]
    assert table["y"] == [2] * 50 + [2.75, None]
    assert table["note"] == [None] * 50 + ['{"a": 1}', None]


@pytest.mark.parametrize(("last", "message"), [('{"x": 1, "y', "cut off"), ("[1, 2]\n", "not an object")])
def test_a_broken_json_line_is_named(load, last, message):
    with pytest.raises(DataError, match=f"line 2 is not one whole JSON object.*{message}"):
        load('{"x": 1, "y": 2}\n' + last)


def test_a_jsonl_file_is_never_taken_for_csv(load, tmp_path):
    (tmp_path / "data.jsonl").write_text('// exported\n{"x": 1, "y": 2}\n')
    with pytest.raises(DataError, match="line 1 is not one whole JSON object"):
        load(path="data.jsonl")

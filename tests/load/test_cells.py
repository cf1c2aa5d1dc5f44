"""Numbers, dates, factors and keys, as people spell them."""

import random
from datetime import UTC, date, datetime, time, timedelta
from math import inf

import polars as pl
import pytest

from regpipe.errors import DataError
from regpipe.load import UnsettledError, as_text


def column(cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}1\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2.5", "+3e2", ".5", "1.23E-12"], [1, -2.5, 300, 0.5, 1.23e-12]),
        (["1,5", "-0,25", "3", "1,5E+03"], [1.5, -0.25, 3, 1500]),
        (["1,234.5", "980", "1,250"], [1234.5, 980, 1250]),
        (["1.234,5", "980", "1.250"], [1234.5, 980, 1250]),
        (["1,234,567", "1,250"], [1234567, 1250]),
        (["1 234,5", "1\xa0234,5", "1\u202f234,5"], [1234.5] * 3),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.250", "2.500"], [1.25, 2.5]),
        (["−2.5", "(3.5)", "4.5-", "１２"], [-2.5, -3.5, -4.5, 12]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["$1,250", "$980"], [1250, 980]),
        (["1,50 €", "2 €"], [1.5, 2]),
        (["1", "", "NA", "n/a", "#N/A", "NaN", "NULL", "#DIV/0!", "#WERT!", "Err:502"], [1, *[None] * 9]),
        (["1", "inf", "-Inf"], [1, inf, -inf]),
    ],
)
def test_numbers(load, cells, values):
    assert load(column(cells))["x"] == values


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "1.8O", "2"],
        ["1.5", "2,5", "3.5"],
        ["1,5", "2.5", "3,5"],
        ["1.5", "1,23,4.5", "2.5"],
        ["5%", "0.3", "6%"],
        ["$5", "€3", "$4"],
        ["1", "10²", "2"],
        ["1", "-", "2"],
        ["1", "<LOD", "<LOD", "<LOD", "<LOD", "2", "3"],
        ["2024-01-01", "2024-02-30", "2024-03-01"],
        ["13/01/2024", "01/14/2024", "15/01/2024"],
        ["2024-01-01T10:00Z", "2024-01-01T11:00", "2024-01-01T12:00Z"],
    ],
)
def test_a_cell_unlike_the_others_is_named(load, cells):
    with pytest.raises(DataError, match=r"data.csv, line 3: x is not") as refusal:
        load(column(cells))
    assert f'"{cells[1]}"' in str(refusal.value)


def test_on_request_a_bad_cell_marks_its_row(load):
    table = load(column(["1.5", "1.8O", "2"]), bad_values="exclude")
    assert table["x"] == [1.5, None, 2]
    assert table[".bad"] == [None, 'x is not a number: "1.8O"', None]


def test_a_bad_cell_in_a_column_that_is_not_used_is_harmless(load):
    assert load("x,y,z\n1,2,1.5\n2,3,1.8O\n")["z"] == ["1.5", "1.8O"]


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        (column(["1,250", "2,500"]), [1250, 2500], [1.25, 2.5]),
        (column(['"1,250"', "980"], ","), [1250, 980], [1.25, 980]),
        (column(["1.250", "2.500"], ";"), [1.25, 2.5], [1250, 2500]),
        (column(["1.250", "980"]), [1.25, 980], [1250, 980]),
    ],
)
def test_an_ambiguous_mark_stops_until_it_is_named(load, text, as_point, as_comma):
    with pytest.raises(UnsettledError, match=r"line 2: in x, .* could be .* decimal = "):
        load(text)
    assert load(text, decimal=".")["x"] == as_point
    assert load(text, decimal=",")["x"] == as_comma


def test_another_column_settles_the_mark(load):
    assert load("x;y\n1.250;2,5\n2.500;3\n")["x"] == [1250, 2500]
    assert load("x|y|z\n1,250|2|0.5\n2,500|3|1\n")["x"] == [1250, 2500]


def test_a_version_number_does_not_settle_a_file_with_semicolons(load):
    with pytest.raises(UnsettledError, match="could be"):
        load("x;y;version\n1,250;2;1.2\n2,500;3;1.3\n")


def test_one_slip_does_not_make_thousands_of_a_column(load):
    with pytest.raises(DataError):
        load(column(["1.250"] * 20 + ["3,5"], ";"))


def test_codes_for_missing_are_compared_by_value(load):
    assert load(column(["1.5", "-999", "-999.0", "."]), missing=[-999, "."])["x"] == [1.5, None, None, None]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024-03-15", date(2024, 3, 15)),
        ("2024/3/15", date(2024, 3, 15)),
        ("15/03/2024", date(2024, 3, 15)),
        ("3/15/24", date(2024, 3, 15)),
        ("15.03.24", date(2024, 3, 15)),
        ("5-Mar-99", date(1999, 3, 5)),
        ("March 5th, 2024", date(2024, 3, 5)),
        ("Tue, 5 Mar 2024", date(2024, 3, 5)),
        ("2024-03", date(2024, 3, 1)),
        ("Mar 2024", date(2024, 3, 1)),
        ("2024-03-15 14:05", datetime(2024, 3, 15, 14, 5)),
        ("2024-03-15T14:05:06.25", datetime(2024, 3, 15, 14, 5, 6, 250_000)),
        ("20240315T140506", datetime(2024, 3, 15, 14, 5, 6)),
        ("3/15/2024 12:05 AM", datetime(2024, 3, 15, 0, 5)),
        ("3/15/2024 2:05:06 p.m.", datetime(2024, 3, 15, 14, 5, 6)),
        ("2024-03-15T14:05:00+02:00", datetime(2024, 3, 15, 12, 5, tzinfo=UTC)),
        ("2024-03-15 14:05 -0530", datetime(2024, 3, 15, 19, 35, tzinfo=UTC)),
        ("2024-03-15 14:05:00 UTC", datetime(2024, 3, 15, 14, 5, tzinfo=UTC)),
        ("14:05", datetime(1970, 1, 1, 14, 5)),
    ],
)
def test_dates(load, cell, value):
    assert load(column([cell, "NA"]))["x"] == [value, None]


@pytest.mark.parametrize(
    ("cell", "form", "value"),
    [
        ("01/02/2024", "%d/%m/%Y", date(2024, 2, 1)),
        ("01/02/2024", "%m/%d/%Y", date(2024, 1, 2)),
        ("15/01/26", "%d/%m/%y", date(2026, 1, 15)),
        ("1/2/2024 3:04 PM", "%m/%d/%Y %I:%M %p", datetime(2024, 1, 2, 15, 4)),
    ],
)
def test_an_ambiguous_date_stops_with_a_format_that_works(load, cell, form, value):
    with pytest.raises(UnsettledError) as refusal:
        load(column([cell]))
    assert f'date_format = "{form}"' in str(refusal.value)
    assert load(column([cell]), date_format=form)["x"] == [value]


def test_dates_in_an_unknown_form_do_not_become_a_factor(load):
    months = [date(year, month, 1) for year in (2023, 2024) for month in range(1, 13)]
    text = column(f"{month:%b-%y}" for month in months)
    with pytest.raises(DataError, match=r"(?s)x is not a date.*date_format"):
        load(text)
    assert load(text, date_format="%b-%y")["x"] == months


def test_dates_that_miss_the_given_format_do_not_become_a_factor(load):
    with pytest.raises(DataError, match="x is not a date"):
        load(column(["01/02/2024", "02/02/2024"]), date_format="%d-%m-%Y")


def test_seconds_since_1970_leave_other_numbers_alone(load):
    assert load(column([1_700_000_000]), date_format="%s").frame.row(0) == (
        datetime(2023, 11, 14, 22, 13, 20),
        1,
        1,
    )


def test_numbers_with_a_unit_do_not_become_a_factor(load):
    with pytest.raises(DataError, match='x is not a number: "3700 g"'):
        load(column(f"{grams} g" for grams in range(3700, 3720)))
    assert load(column(["10 mg", "20 mg"]))["x"] == ["10 mg", "20 mg"]


@pytest.mark.parametrize(
    "text", [column([20240131, 20240201]), '{"x": 20240131, "y": 1}\n{"x": 20240201, "y": 2}\n']
)
def test_dates_of_eight_digits_are_dates(load, text):
    for table in (load(text), load(text, date_format="%Y%m%d")):
        assert (table["x"], table.notices) == ([date(2024, 1, 31), date(2024, 2, 1)], "")
    assert load(text, numbers=["y", "x"], predictors=[])["x"] == [20240131, 20240201]


def test_months_of_six_digits_are_dates_once_they_span_a_new_year(load):
    assert load(column([202412, 202501]))["x"] == [date(2024, 12, 1), date(2025, 1, 1)]
    assert load(column([200001, 200002]))["x"] == [200001, 200002]
    assert load(column([202412, 202513]))["x"] == [202412, 202513]


def test_factors(load):
    assert load(column([" yes", "NA", "na", ""]))["x"] == ["yes", None, "na", None]
    assert load(column(["TRUE", "false", ""]))["x"] == [True, False, None]
    assert load(column(["10", "9", "09"]), predictors=[], factors=["x"])["x"] == [10, 9, 9]
    assert load(column(["10", "9", "9b"]), predictors=[], factors=["x"])["x"] == ["10", "9", "9b"]


def test_keys_stay_as_typed(load):
    table = load(column(["007", "07", "7", " 7\xa0", "7.0", "NA", "", " "]), keys=["x"], predictors=[])
    assert table["x"] == ["007", "07", "7", "7", "7.0", "NA", None, None]


@pytest.mark.parametrize("twin", ["NEW YORK", "New  York", "New York.", "Ｎew York"])
def test_keys_that_nearly_match_stay_apart_with_a_notice(load, small_pieces, twin):
    table = load(column(["New York"] * 400 + [twin]), keys=["x"], predictors=[])
    assert table["x"][-1] == twin
    assert '"New York"' in table.notices
    assert f'"{twin}"' in table.notices


def test_ids_that_a_spreadsheet_rounded_stop_the_run(load):
    with pytest.raises(UnsettledError, match=r'"1.23457E\+11" in x looks like an ID'):
        load(column(["1.23457E+11"]), keys=["x"], predictors=[])


@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("2", "2.75", (2, 2.75)),
        ("2", "2,75", (2, 2.75)),
        ("2.5", "1,234.5", (2.5, 1234.5)),
        ("2.5", "NA", (2.5, None)),
        ("2", "20000000000000000000", (2, 2e19)),
        ("1,250", "1,234,567", (1250, 1234567)),
        ("1.250", "1.234,5", (1250, 1234.5)),
        ("", "2.5", (None, 2.5)),
        ("01/02/2024", "01/13/2024", (date(2024, 1, 2), date(2024, 1, 13))),
        ("2024-01-02", "2024-01-02 06:00", (datetime(2024, 1, 2), datetime(2024, 1, 2, 6))),
    ],
)
@pytest.mark.parametrize("budget", [500, 10**9])
def test_no_type_rests_on_the_first_rows(load, small_pieces, early, late, values, budget):
    table = load(column([early] * 250 + [late] + [early] * 100), budget=budget)
    assert table["x"] == [values[0]] * 250 + [values[1]] + [values[0]] * 100


@pytest.mark.parametrize("typo", ["1.8O", "1.5.2", "1 5", "1e", "--1", "0x10", "1_000", "2,5"])
def test_a_late_typo_is_found_on_its_line(load, small_pieces, typo):
    with pytest.raises(DataError, match=f'line 302: x is not a number: "{typo}"'):
        load(column(["1.5"] * 300 + [typo] + ["2.5"] * 100), budget=500)


@pytest.mark.parametrize("seed", range(40))
def test_numbers_in_any_locale_are_read_rightly_or_refused(load, small_pieces, seed):
    draw = random.Random(seed)
    point, group = draw.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")])
    places, size = draw.choice([0, 1, 2, 3, 4]), 10 ** draw.randint(1, 7)
    values = [round(draw.uniform(-size, size), places) for _ in range(draw.choice([3, 90]))]
    cells = [f"{value:,.{places}f}".translate({ord("."): point, ord(","): group}) for value in values]
    try:
        assert load(column(cells, ";"))["x"] == values
    except UnsettledError:
        assert places in (0, 3)
        assert load(column(cells, ";"), decimal=point)["x"] == values


@pytest.mark.parametrize("seed", range(20))
def test_dates_in_any_order_are_read_rightly_or_refused(load, seed):
    draw = random.Random(seed)
    form = draw.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%d %b %Y", "%B %d, %Y"])
    days = [date(1990, 1, 1) + timedelta(draw.randrange(15_000)) for _ in range(draw.choice([1, 2, 30]))]
    text = column(f"{day:{form}}" for day in days)
    try:
        assert load(text)["x"] == days
    except UnsettledError:
        assert "%y" in form or all(day.day <= 12 for day in days)
        assert load(text, date_format=form)["x"] == days


def test_bytes_inside_a_list_and_parts_of_a_second_are_written_out():
    assert as_text(pl.Series([[b"\x01\xff"], None])).to_list() == ['["01ff"]', None]
    assert as_text(pl.Series([{"a": b"\x01"}])).to_list() == ['{"a": "01"}']
    assert as_text(pl.Series([time(1, 2, 3, 500_000), time(4)])).to_list() == ["01:02:03.500", "04:00:00"]

"""Elapsed times, times of day and the names of zones."""

from datetime import UTC, datetime

import pytest

from loading import ods, workbook
from regpipe.load import UnsettledError


def column(cells, name="x"):
    return f"{name}\ty\n" + "".join(f"{cell}\t1\n" for cell in cells)


def hours(table, name="x"):
    start = datetime(1970, 1, 1)
    return [
        (each - start).total_seconds() / 3600 if isinstance(each, datetime) else each * 24
        for each in table[name]
    ]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", ["0:15:00", "24:15:00", "130:00:00"], [0.25, 24.25, 130]),
        ("x", ["23:00:00", "1.03:00:00", "2.00:30:00"], [23, 27, 48.5]),
        (
            "x",
            ["23:00:00", "1 day, 3:00:00", "2 days 00:30:00", "1:03:00:00", "1-03:00:00"],
            [23, 27, 48.5, 27, 27],
        ),
        ("x", ["-0:30:00", "0", "0:00:36.0"], [-0.5, 0, 0.01]),
        ("x", ["01:30.0", "45:00,0"], [0.025, 0.75]),
        ("t [hh:mm]", ["12:30", "25:30"], [12.5, 25.5]),
        ("t (mm:ss)", ["01:30", "06:00"], [0.025, 0.1]),
        ("t (min:sec)", ["01:30", "90:00", "1:30:00"], [0.025, 1.5, 1.5]),
        ("t (min)", ["01:30", "06:00"], [0.025, 0.1]),
        ("x", ["08:00", "12:30", "24:00"], [8, 12.5, 24]),
        ("x", ["8:00 AM", "1:30 PM"], [8, 13.5]),
    ],
)
def test_times_are_days(load, name, cells, expected):
    assert hours(load(column(cells, name), predictors=[name]), name) == pytest.approx(expected)


def test_a_row_of_units_says_what_the_parts_are(load):
    assert hours(load("x,y\nmm:ss,g\n01:30,1\n06:00,2\n")) == pytest.approx([0.025, 0.1])


@pytest.mark.parametrize(("name", "cells"), [("x", ["12:00", "30:00"]), ("elapsed", ["12:00", "18:00"])])
def test_two_parts_that_are_no_clocks_stop_until_they_are_named(load, name, cells):
    text = column(cells, name)
    with pytest.raises(UnsettledError, match='times = "h:mm" or times = "mm:ss"'):
        load(text, predictors=[name])
    assert hours(load(text, predictors=[name], times="h:mm"), name)[0] == pytest.approx(12)
    assert hours(load(text, predictors=[name], times="mm:ss"), name)[0] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("form", "days"),
    [
        ("[h]:mm", [0, 0.75, 2.5, 70]),
        ("[h]:mm:ss", [500.5, 900]),
        ("h:mm", [0.5, 1.25]),
        ("mm:ss", [1 / 960, 1 / 96]),
        ("[h]:mm", [-0.25, 0.5]),
    ],
)
def test_times_in_a_sheet_are_days(load, form, days):
    table = load(workbook([["Run 4"], ["x", "y"], *([day, 1] for day in days)], {0: form}))
    assert hours(table) == pytest.approx([24 * day for day in days])


def test_old_dates_in_a_sheet_are_dates_and_a_zero_among_dates_is_a_fault(load):
    assert load(workbook([["x", "y"], [100, 1], [800, 1]], {0: "yyyy-mm-dd"}))["x"][1].year == 1902
    with pytest.raises(UnsettledError, match="row 3: x is not a date"):
        load(workbook([["x", "y"], [45000, 1], [0, 1], [45002, 1]], {0: "yyyy-mm-dd"}))


def clock(groups, day=""):
    rows = [
        f"{group},{hour % 24}:00,1{day and f',2026-01-0{1 + hour // 24}'}\n"
        for group, each in groups.items()
        for hour in each
    ]
    return f"g,x,y{day and ',day'}\n" + "".join(rows)


@pytest.mark.parametrize("day", ["", "with dates"])
def test_a_clock_that_passes_midnight_stops_until_it_is_settled(load, small_pieces, day):
    text = clock(dict.fromkeys("abcdefgh", range(20, 29)), day)
    with pytest.raises(UnsettledError, match="pass midnight"):
        load(text, keys=["g"])
    assert hours(load(text, keys=["g"], times="overnight"))[:9] == list(range(20, 29))
    assert hours(load(text, keys=["g"], times="clock"))[:9] == [20, 21, 22, 23, 0, 1, 2, 3, 4]


def test_elapsed_hours_that_wrap_at_24_stop_too(load):
    with pytest.raises(UnsettledError, match="pass midnight"):
        load(clock({"a": range(0, 40, 2)}), keys=["g"])


@pytest.mark.parametrize(
    "text",
    [
        clock({"a": range(24), "b": range(24)}),
        clock({"a": [*range(8, 18), *range(32, 42)]}),
        clock({"a": range(72)}, "with dates"),
        clock({"a": [23, 1, 14, 9, 22, 2, 17, 5, 11, 3]}),
    ],
    ids=["a day for each group", "office hours", "whole days", "no order"],
)
def test_times_of_day_stay(load, text):
    assert max(hours(load(text, keys=["g"]))) < 24


@pytest.mark.parametrize(
    ("cells", "form", "utc"),
    [
        (["2026-03-08 01:00:00 EST", "2026-03-08 03:00:00 EDT"], None, [6, 7]),
        (["08.03.2026 01:00 CET", "08.03.2026 13:00 CEST"], "%d.%m.%Y %H:%M %Z", [0, 11]),
        (["Sun Mar 08 01:00 PST 2026", "Sun Mar 08 13:00 UTC 2026"], "%a %b %d %H:%M %Z %Y", [9, 13]),
    ],
)
def test_a_zones_name_counts(load, cells, form, utc):
    assert load(column(cells), date_format=form)["x"] == [
        datetime(2026, 3, 8, hour, tzinfo=UTC) for hour in utc
    ]


@pytest.mark.parametrize("form", [None, "%Y-%m-%d %H:%M %Z"])
def test_a_name_that_several_zones_share_needs_its_offset(load, form):
    text = column(["2026-03-08 06:00 IST", "2026-03-08 07:00 IST"])
    with pytest.raises(UnsettledError, match=r"zones = \{ IST"):
        load(text, date_format=form)
    assert load(text, date_format=form, zones={"IST": "+05:30"})["x"][0] == datetime(
        2026, 3, 8, 0, 30, tzinfo=UTC
    )


def test_times_that_count_from_zero_may_be_a_stopwatchs(load):
    text = column(["00:30", "01:30", "06:00"])
    with pytest.raises(UnsettledError, match='times = "mm:ss"'):
        load(text)
    assert hours(load(text, times="clock")) == [0.5, 1.5, 6]
    assert hours(load(column(["00:30", "06:00", "18:00"]))) == [0.5, 6, 18]


@pytest.mark.parametrize("clock", [[8, 16, 0, 8], [2, 1, 0, 23, 22]])
def test_midnight_is_seen_in_long_steps_and_with_the_newest_first(load, clock):
    with pytest.raises(UnsettledError, match="pass midnight"):
        load(column([f"{hour}:00" for hour in clock]))


@pytest.mark.parametrize("clock", [[6, 14, 22] * 3, [6, 9, 12, 21] * 3, [2, 22]])
def test_the_same_times_each_day_are_times_of_day(load, clock):
    assert hours(load(column([f"{hour}:00" for hour in clock]))) == clock


def test_a_format_that_lacks_the_zone_is_told_to_add_it(load):
    text = column(["10/03/2024 01:00 EST"])
    with pytest.raises(UnsettledError, match='date_format = "%d/%m/%Y %H:%M %Z"'):
        load(text, date_format="%d/%m/%Y %H:%M")
    assert load(text, date_format="%d/%m/%Y %H:%M %Z")["x"] == [datetime(2024, 3, 10, 6, tzinfo=UTC)]


def test_times_in_an_ods_file_are_days(load):
    times = ["PT01H30M00S", "PT130H15M00S", "-PT00H30M00S", "PT00H00M04.5S"]
    content = ods(f'office:value-type="time" office:time-value="{time}"' for time in times)
    assert hours(load(content)) == pytest.approx([1.5, 130.25, -0.5, 0.00125])

"""What reads as a number and is none: codes for no value, lists of choices, formulas without a value."""

import io
import re
import zipfile

import pytest

from loading import ods, workbook
from regpipe.errors import DataError
from regpipe.load import UnsettledError

MEASURED = [5 + 2.5 * n for n in range(16)]


def responses(values):
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(values))


@pytest.mark.parametrize(
    ("others", "code", "times"),
    [
        ([5, 12, 45], "-999", 1),
        ([0, 800, 5000], "-9999", 1),
        ([315.2, 320.8], "-99.99", 4),
        ([-20, 3, 35], "-99.9", 1),
        ([-45, 3, 40], "-99", 3),
        ([1, 3, 5], "-9", 2),
        ([1, 3, 5], "99", 2),
        ([10, 180, 360], "999", 2),
        ([950, 1040], "9999.9", 2),
        ([1.2, 4.9], "9.9E37", 1),
        ([-1.2, 4.9], "-3.4028235E38", 1),
        ([210, 460], "65535", 2),
        ([21.5, 46], "3276.7", 2),
        ([3, 4], "1e20", 1),
        ([3, 4], "9.99999E+9", 2),
        ([300, 400], "-1", 3),
        ([-800, 800], "-999", 3),
        ([-4000, 4000], "-999", 9),
        ([2000, 5000], "9999", 5),
        (MEASURED, "9999", 1),
        (MEASURED, "99.99", 5),
        (MEASURED, "8888", 2),
        (MEASURED, "-200", 3),
        (MEASURED, "-273.15", 3),
        (MEASURED, "-9998", 1),
        (MEASURED, "1000000000", 3),
        ([value + 15 for value in MEASURED], "-1", 3),
        ([value * 9 - 200 for value in MEASURED], "-99.99", 20),
        ([value * 1000 for value in MEASURED], "9999", 20),
    ],
)
def test_a_code_that_stands_apart_stops_with_a_setting_that_works(load, small_pieces, others, code, times):
    values = [*others * 20, *[code] * times, *others]
    with pytest.raises(UnsettledError, match=f"y is .* in {times} of its rows") as refusal:
        load(responses(values), budget=500)
    advised = re.search(r"missing = \[(.*?)\]", str(refusal.value))[1]
    assert load(responses(values), missing=[float(advised)])["y"] == [*others * 20, *[None] * times, *others]
    assert load(responses(values), codes="keep")["y"] == list(map(float, values))


@pytest.mark.parametrize(
    "values",
    [
        [-1266, -1082, -999, -653],
        [-999, -950, -800, -700],
        [95.1, 95.6, 99, 99, 99.9],
        [4.99, 9.99, 19.99, 99.99, 99.99],
        [120, 480, 999, 999],
        [-9, -3, 0, 4],
        [1e29, 2e30, 6e33],
        [3, 5, 9999],
        [-1, 1] * 6,
        [-1, 0, 0.5] * 3,
        [-99] * 3 + list(range(-94, -60)),
        [-99, 160, 800, 4900],
        [512, 4096, 32768] * 3,
        [9, 99, 999, 9999] * 2,
        [10**n for n in range(13)] * 3,
        [-196, -80, -20, 4, 25] * 4,
        [-1, -1, -1, 0, 4, 9],
        [10.0**n for n in range(15, 40)],
    ],
)
def test_a_reading_that_looks_like_a_code_stays(load, values):
    assert load(responses(values))["y"] == values


def test_two_codes_do_not_hide_each_other(load):
    with pytest.raises(UnsettledError, match="y is 98 in 4"):
        load(responses([1, 2, 3, 4, 5] * 8 + [98, 99] * 4))


def test_a_scale_does_not_hide_a_code(load):
    with pytest.raises(UnsettledError, match=r"missing = \[-999\]"):
        load(responses([4, -999, 6]), scale={"y": 0.4536})
    assert load(responses([4, -999, 6]), scale={"y": 0.5}, missing=[-999])["y"] == [2, None, 3]


def test_a_code_does_no_harm_in_a_row_that_is_not_fitted(load):
    text = responses([4, -999, 6])
    assert load(text, where="y > 0")["y"] == [4, 6]
    assert load(text, exclude=[{"where": "x = 1", "reason": "Off"}])[".held_out"] == [None, "Off", None]


def test_a_code_is_found_behind_a_derived_column(load):
    text = "x,y,t\n1,2,50\n2,3,-999\n3,4,60\n"
    with pytest.raises(UnsettledError, match="t is -999"):
        load(text, predictors=["h"], columns={"h": "greatest(65 - t, 0)"})
    assert load(text, predictors=["h"], columns={"h": "65 - nullif(t, -999)"})["h"] == [15, None, 5]


@pytest.mark.parametrize(
    "text", ['x,y\n1,2.5\n"3,1",3.5\n"2,3",4\n', "x;y\n1;2\n2;2\n3;1\n1,2;3\n1,3;4\n2,3;4\n"]
)
def test_boxes_ticked_are_not_decimals(load, text):
    with pytest.raises(UnsettledError, match=r"list of choices.*factor\(x\)"):
        load(text)
    assert "2,3" in load(text, predictors=[], factors=["x"])["x"]


def test_doses_with_a_decimal_comma_are(load):
    assert load("x;y\n1;2\n1,5;3\n2;4\n2,5;5\n5;6\n")["x"] == [1, 1.5, 2, 2.5, 5]
    assert load('x,y\n"1,5","2,25"\n"2,7",3\n')["x"] == [1.5, 2.7]


@pytest.mark.parametrize("neighbour", ["01.2026", "12.2026", "3."])
def test_the_dots_of_a_date_say_nothing_about_decimals(load, neighbour):
    with pytest.raises(UnsettledError, match="could be"):
        load(f"x;y;when\n1;1.429;{neighbour}\n2;1.687;{neighbour}\n")


def rewritten(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in book.namelist():
            written.writestr(name, book.read(name).replace(old, new))
    return copy.getvalue()


def with_formulas(*saved):
    return workbook(
        [["x", "y", "z"], *([x, (f"=A{x + 1}*2", value), ("=1+1", 0)] for x, value in enumerate(saved, 1))]
    )


@pytest.mark.parametrize("no_value", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_formulas_that_were_never_calculated_stop_the_run(load, no_value):
    with pytest.raises(DataError, match="row 2: y holds formulas that were never calculated"):
        load(rewritten(with_formulas(0, 0, 0), b"<v>0</v>", no_value))


def test_formulas_without_a_value_stop_the_run_in_an_ods_file_too(load):
    formula = 'table:formula="of:=1+1"'
    with pytest.raises(DataError, match="row 2: x holds formulas that were never calculated"):
        load(ods([formula] * 3))
    assert load(ods([f'{formula} office:value-type="float" office:value="2"'] * 3))["x"] == [2, 2, 2]


def test_formulas_give_their_saved_values(load):
    table = load(with_formulas(0, 4, 6))
    assert (table["y"], table["z"]) == ([0, 4, 6], [None] * 3)
    calculated = rewritten(with_formulas(0, 0, 0), b' fullCalcOnLoad="1"', b"")
    assert load(calculated)["y"] == [0, 0, 0]


@pytest.mark.parametrize("error", [b"#DIV/0!", b"#SPILL!", b"#CALC!", b"#BLOCKED!"])
def test_an_error_in_a_sheet_is_missing(load, error):
    assert load(rewritten(with_formulas(2, "#DIV/0!", 6), b"#DIV/0!", error))["y"] == [2, None, 6]


MERGED = "g,x,y\na,1,2\n,2,3\n,3,4\n" + "b,1,2\n" + ",2,3\n" * 200


def test_a_key_on_a_groups_first_row_only_stops_until_it_is_filled_down(load, small_pieces):
    with pytest.raises(UnsettledError, match='keys = "fill-down"'):
        load(MERGED, keys=["g"])
    assert load(MERGED, keys=["g"], data={"keys": "fill-down"})["g"] == ["a"] * 3 + ["b"] * 201
    assert load(MERGED, keys=["g"], data={"keys": "as-typed"})["g"][:4] == ["a", None, None, "b"]

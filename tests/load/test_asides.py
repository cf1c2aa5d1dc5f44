"""Totals, units and notes among the data."""

import random

import pytest

from regpipe.errors import DataError
from regpipe.load import UnsettledError

HEADER = "g,x,y\n"
A, B = "a,1,2\na,2,5\na,3,8\n", "b,4,7\nb,5,9\nb,6,14\n"  # their sums are 6, 15 and 15, 30
Y = [2, 5, 8, 7, 9, 14]


@pytest.mark.parametrize("keys", [[], ["g"]])
@pytest.mark.parametrize(
    "rows",
    [
        A + B + "Total,21,45\n",
        A + B + "\nTOTAL:,,45\n",
        A + B + "Total (n=6),3.5,45\n",
        A + B + "Summe,21,45\n\nSource: the lab\n",
        A + B + "All sites,2024,45\n",
        A + B + "Overall,3.5,7.5\n",
        A + B + ",21,45\n",
        A + B + "合計,3.5,45\n",
        A + B + ",Total,45\n",
        A + B + "n,6,6\nMean,3.5,7.5\nSD,1.87,4.04\nMax,6,14\n",
        A + B + "Mean,3.5,7.5\nStd. Deviation,1.87,4.04\n%RSD,53.5,53.9\nCV (%),53.5,53.9\n",
        "Total,21,45\n" + A + B,
        A + "a Total,6,15\n" + B + "b Total,15,30\nGrand Total,21,45\n",
    ],
)
def test_totals_are_left_out_with_a_notice(load, keys, rows):
    table = load(HEADER + rows, keys=keys)
    assert table["y"] == Y
    assert table[".row"] == [1, 2, 3, 4, 5, 6]
    assert table.account.rows_read == 6
    assert "is a row of totals" in table.notices


@pytest.mark.parametrize(
    "rows", [A + "Subtotal,6,15\n" + B + "Subtotal,15,30\n", "Total,6,15\n" + A + "Total,15,30\n" + B]
)
def test_subtotals_may_stand_above_or_below_their_rows(load, rows):
    assert load(HEADER + rows)["y"] == Y


def test_a_total_that_does_not_add_up_stops_the_run_and_its_advice_works(load):
    text = HEADER + A + B + "Total,20,50\n"
    with pytest.raises(UnsettledError, match='line 8 has "Total" in g') as refusal:
        load(text)
    where = str(refusal.value).partition('where = "')[2].partition('"')[0]
    assert load(text, where=where)["y"] == Y
    assert load(text, totals="keep")["y"] == [*Y, 50]


def test_a_company_named_total_is_data(load):
    rows = [
        f"{name},{2020 + n},{y + n}\n" for n in range(4) for name, y in [("BP", 5), ("Eni", 9), ("Total", 30)]
    ]
    text = HEADER + "".join(rows)
    assert load(text, keys=["g"]).notices == ""
    assert load(text).frame.height == 12
    assert 'has "Total" in g' in load(text).notices


@pytest.mark.parametrize(
    "rows",
    [
        "".join(f"a,{n},{max(1, 2 ** (n - 1))}\n" for n in range(9)),  # each y is the sum of those above
        "".join(f"a,{2**n},{3 * 2**n}\n" for n in range(14)),  # a dilution series comes close in both
        A + "Max,3,8\n",
        A + "Total fat,6,15\n" + B,
        A + "Average,9,9\n" + B + "Average,1,1\n",
    ],
)
def test_data_that_resembles_a_total_stays(load, rows):
    table = load(HEADER + rows)
    assert (table.frame.height, table.notices) == (rows.count("\n"), "")


def test_a_sum_of_a_few_rows_without_a_label_is_only_pointed_out(load):
    table = load(HEADER + A + ",6,15\n")
    assert table["y"] == [2, 5, 8, 15]
    assert "line 5 is the sum of the rows above" in table.notices


@pytest.mark.parametrize("seed", range(10))
def test_a_total_is_found_at_the_foot_of_many_pieces(load, small_pieces, seed):
    draw = random.Random(seed)
    rows = [(draw.randint(1, 50), draw.randint(100, 9999) / 100) for _ in range(draw.randint(50, 200))]
    text = HEADER + "".join(f"a,{x},{y}\n" for x, y in rows)
    total = "{},{},{:.2f}\n".format(draw.choice(["Total", ""]), *map(sum, zip(*rows, strict=True)))
    assert load(text + total, budget=1000)["y"] == [y for _, y in rows]
    assert load(text, budget=1000).notices == ""


@pytest.mark.parametrize(
    "units", [",mg,kg/ha\n", "name,mg,mg\n", "-,-,%\n", ",(1/s),[m]\n", ",Dose,Yield\n,mg,kg\n"]
)
def test_units_are_left_out_with_a_notice(load, units):
    table = load(HEADER + units + A + B, keys=["g"])
    assert table["y"] == Y
    assert "line 2 is a row of units" in table.notices


@pytest.mark.parametrize("first", ["a,n.d.,<LOD\n", "c,1,oops\n", "c,,oops\n"])
def test_a_bad_first_row_is_not_taken_for_units(load, first):
    with pytest.raises(DataError, match=r"line 2: . is not a number"):
        load(HEADER + first + A + B, keys=["g"])


@pytest.mark.parametrize(
    "note", ["Source: the lab\n", "\nValues are provisional\n", "* estimated\n", "(6 rows)\n"]
)
def test_notes_at_the_foot_are_left_out_with_a_notice(load, note):
    table = load(HEADER + A + B + note, keys=["g"])
    assert table["y"] == Y
    assert "is a note" in table.notices


def test_a_last_row_with_only_its_key_is_data(load):
    assert load(HEADER + A + "New York,,\n", keys=["g"])["g"] == ["a", "a", "a", "New York"]


def test_unknown_rows_below_the_last_total_stop_the_run_until_where_names_them(load):
    text = HEADER + A + B + "Mean,3.5,7.5\nSD,1.87,4.04\nBias,53.5,53.9\n"
    with pytest.raises(DataError, match="a few rows follow it"):
        load(text, keys=())
    assert load(text, keys=(), where=f"{HEADER.split(',')[0]} NOT IN ('Mean', 'SD', 'Bias')")["y"] == Y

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
        A + ",6,15\n" + B + ",15,30\n",
        A + "Mean,2,5\nSD,1,3\nn,3,3\n" + B + "Mean,5,10\nSD,1,3.61\nn,3,3\n",
        A + "a mean,2,5\na SD,1,3\n" + B + "b mean,5,10\nb SD,1,3.61\n",
        A + B + "Average (n=6),3.5,7.5\nSt. dev.,1.87,4.04\n",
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
        A + "Minimum,3,8\n" + B + "Minimum,2,2\n",
        A + "Total fat,6,15\n" + B,
        A + "Average,9,9\n" + B + "Average,1,1\n",
    ],
)
def test_data_that_resembles_a_total_stays(load, rows):
    table = load(HEADER + rows)
    assert (table.frame.height, table.notices) == (rows.count("\n"), "")


def test_a_sum_of_a_few_rows_is_left_out_only_if_it_alone_has_no_name(load):
    assert load(HEADER + A + ",6,15\n")["y"] == [2, 5, 8]
    table = load(HEADER + A + "c,6,15\n")
    assert table["y"] == [2, 5, 8, 15]
    assert "line 5 is the sum of the rows above" in table.account.attention[0]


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


@pytest.mark.parametrize("keys", [[], ["g"]])
def test_statistics_inside_the_groups_are_left_out(load, keys):
    text = (
        "g,unit,x,y\na,1,1,2\na,2,2,5\na,3,3,8\na,Mean,2,5\na,Std Dev,1,3\na,n,3,3\n"
        "b,4,4,7\nb,5,5,9\nb,6,6,14\nb,Mean,5,10\nb,Std Dev,1.0,3.6\nb,n,3,3\n"
    )
    table = load(text, keys=keys)
    assert (table["y"], table.account.attention) == (Y, ())


def test_an_sd_alone_is_left_out_and_south_dakota_is_not(load):
    assert load(HEADER + A + B + "SD,1.87,4.04\n")["y"] == Y
    table = load(HEADER + A + B + "SD,7,15\n")
    assert (table["y"], table.notices) == ([*Y, 15], "")
    assert load(HEADER + A + "SD,7,15\n" + B + "Total,28,60\n")["y"] == [2, 5, 8, 15, 7, 9, 14]


@pytest.mark.parametrize(
    "rows",
    [
        A + "Mean,9,9\nSD,9,9\n" + B,
        A + B + "Median,3.5,7.4\n",
        A + B + "Min,1,2\nMax,6,14\n",
        A + B + "SEM,0.76,1.65\n",
        A + "Subtotal,7,17\n" + B + "Subtotal,16,33\n",
        A + "Total,6.2,15.5\n" + B,
    ],
)
def test_a_summary_that_cannot_be_checked_stops_the_run(load, rows):
    with pytest.raises(UnsettledError, match="does not add up"):
        load(HEADER + rows)
    assert load(HEADER + rows, totals="keep").frame.height == rows.count("\n")


def test_statistics_in_long_form_are_data(load):
    rows = "mean,1,5\nsd,1,2\nmean,2,7\nsd,2,3\nmean,3,9\nsd,3,2\n"
    assert load(HEADER + rows, predictors=["x", "g"]).frame.height == 6
    assert load(HEADER + rows, where="g = 'mean'")["y"] == [5, 7, 9]


def test_a_row_of_formats_is_left_out(load):
    assert load("# gauge\ng\tx\ty\n5s\t14n\t14n\n" + A.replace(",", "\t"), keys=["g"])["y"] == [2, 5, 8]


@pytest.mark.parametrize("label", ["Avg.", "Ave", "Promedio", "Ø", "mean_a"])
def test_means_go_by_many_names(load, label):
    text = f"id,x,y\ns1,1,2\ns2,3,8\n{label},2,5\ns3,5,1\ns4,7,5\n{label},6,3\n"
    assert load(text)["y"] == [2, 8, 1, 5]

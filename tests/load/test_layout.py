"""The right names over the right columns, or a stop that names the line."""

import pytest

from loading import workbook
from regpipe.load import UnsettledError

ROWS = [(1, 2.5), (2, 4.5), (3, 6.5)]


@pytest.mark.parametrize(
    "text",
    [
        "# y against x at the mast\n#\n x y\n 1 2.5\n 2 4.5\n 3 6.5\n",
        "# the y and x\n# x y z\n1 2.5 0\n2 4.5 0\n3 6.5 0\n",
        "# x y\n# y by x, in metres\n1 2.5\n2 4.5\n3 6.5\n",
        "#\tx\ty\n1\t2.5\n2\t4.5\n3\t6.5\n",
        "#x,y\n1,2.5\n2,4.5\n3,6.5\n",
        "#,x,y\n7,1,2.5\n8,2,4.5\n9,3,6.5\n",
        "Trial,y,x\n2026\n,x,y\n0,1,2.5\n1,2,4.5\n2,3,6.5\n",
        "y,x\n\nx,y\n1,2.5\n2,4.5\n3,6.5\n",
        '"x" "y"\n"4" 1 2.5\n"7" 2 4.5\n"9" 3 6.5\n',
        '"x"\t"y"\n"Fiat 128"\t1\t2.5\n"Valiant"\t2\t4.5\n"Volvo"\t3\t6.5\n',
        '"x";"y"\n"1";1;2,5\n"2";2;4,5\n"3";3;6,5\n',
        "g x y\n1 a 1 2.5\n2 a 2 4.5\n3 b 3 6.5\n",
        "x y\n1 2.5\n2 4.5 Provisional\n3 6.5 Not checked\n",
        "x,y\n1,2.5\n2,4.5\n3,6.5,Provisional\n",
        "Mast, 9 m\n x    y   sun\n 1  2.5   ---\n 2  4.5   ---\n 3  6.5  7.5#  Provisional\n",
        "  x    y\n  1  2.5\n  2  4.5\n  3  6.5\n\nSource: the 2026 survey",
        workbook([["Trial", "y", "x"], ["g", "x", "y"], *(["a", *row] for row in ROWS)]),
    ],
    ids=lambda each: ascii(each)[:40],
)
def test_the_names_stand_over_their_columns(load, text):
    table = load(text)
    assert (table.frame.select("x", "y").rows(), table.account.attention) == (ROWS, ())


@pytest.mark.parametrize(
    "text",
    [
        "   w     x      y     z\n  10     1    2.5   100\n   9          4.5    20\n         3            "
        "7\n",
        "w    x    y    z\n10   1    2.5  100\n9         4.5  20\n     3         7\n",
        "   w     x      y     z\n  10     1    2.5   100\n   9          4.5    20  Provisional\n         3 "
        "           7\n",
    ],
)
def test_a_gap_in_columns_that_line_up_is_found_by_its_position(load, text):
    assert load(text).frame.select("x", "y").rows() == [(1, 2.5), (None, 4.5), (3, None)]


@pytest.mark.parametrize(
    ("text", "message", "setting"),
    [
        (
            "# Here x and y are means\n1 2.5\n2 4.5\n3 6.5\n",
            "line 1 has the columns' names",
            {"header": ["x", "y"]},
        ),
        ("# y by x\n1 2.5 0\n2 4.5 0\n3 6.5 0\n", "is a comment", {"header": ["x", "y", "z"]}),
        ("g,x,y\na,1,2.5\na,2,4.5\na,3,6.5\n\ng,2025,2026\na,9,9\n", "line 6 looks like", {"last_line": 4}),
        ("x y z\n1 2.5 0\n7 0\n2 4.5 0\n3 6.5 0\n", "line 3 has 2 cells", {"bad_values": "exclude"}),
        ("x\ty\na\t1\t2.5\nb\t2\t4.5\nc\t3\t6.5\n", "line 2 has 3 cells", {"header": ["g", "x", "y"]}),
        (
            "id,x,y\n1,1,2.5,9\n2,2,4.5,9\n3,3,6.5,9\n",
            "line 2 has 4 cells",
            {"header": ["id", "x", "y", "z"]},
        ),
        ("x,y\n1,2.5\n2,4.5\n3,6.5\n\ndepth,pH\n10,7\n", "line 6 looks like", {"last_line": 5}),
        ("x,y\n1,2.5\n2,4.5\n3,6.5\ny,x\n10,7\n", "line 5 looks like", {"last_line": 4}),
        ("x,y\n9,9\n\nRepeat\ny,x\n2.5,1\n4.5,2\n6.5,3\n", "line 5 looks like", {"header_line": 5}),
        ("x,y\n1,2.5\n% 9,9\n2,4.5\n3,6.5\n", "line 3: x is not", {"comment": "%"}),
        (workbook([["x", "y"], *ROWS, [], ["depth", "pH"], [10, 7]]), "row 6 looks like", {"last_line": 4}),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_a_refusal_has_a_way_through(load, text, message, setting):
    with pytest.raises(UnsettledError, match=message):
        load(text)
    assert load(text, **setting).frame.select("x", "y").rows() == ROWS


@pytest.mark.parametrize("lenient", [{"bad_values": "exclude"}, {"where": "g = 'a'"}])
def test_leaving_out_bad_rows_lets_no_second_table_in(load, lenient):
    with pytest.raises(UnsettledError, match="line 7 looks like the header of a second table"):
        load("g,x,y\na,1,2\na,2,3\na,3,4\n\nSoil\nplot,depth,pH\na,10,7\n", **lenient)


def test_a_row_of_bad_cells_after_a_gap_is_no_second_table(load):
    table = load("g,x,y\na,1,2\na,2,3\n\na,n.d.,lost\ng,x,y\nb,3,4\nb,4,5\n", bad_values="exclude")
    assert table["y"] == [2, 3, None, None, 4, 5]


def test_unquoted_decimal_commas_cannot_hide_behind_an_empty_column(load):
    text = "x,y,note\n1,2,5,\n2,4,5,\n"
    with pytest.raises(UnsettledError, match="line 2 has 4 cells"):
        load(text)
    assert load(text, decimal=".")["y"] == [2, 4]
    assert load("x,y\n1,2,\n2,4,\n")["y"] == [2, 4]


@pytest.mark.parametrize(
    ("above", "last", "is_read"),
    [
        (["Northfield", "Northgate"], "North", False),
        (["Northfield", "Northgate"], "Northgate", True),
        (["Northfield", "Northgate"], "Ely", True),
        (["1250", "1310"], "13", False),
        (["1001", "1002"], "100", False),
        (["27.5", "31.25"], "30.", False),
        (["2026-01-30", "2026-01-31"], "2026-02-0", False),
        (["11", "10"], "9", True),
        (["27.5", "31.25"], "30", True),
    ],
)
def test_a_last_cell_that_is_cut_takes_its_row_with_it(load, above, last, is_read):
    text = "x,y,z\n" + "".join(f"1,2,{cell}\n" for cell in above * 3) + f"1,2,{last}"
    assert load(text).frame.height == 7
    table = load(text, keys=["z"])
    assert table.frame.height == 6 + is_read
    assert is_read or "line 8, the last, is cut off" in table.account.attention[0]


@pytest.mark.parametrize(
    "text", ["x,y\n" + "1,2\n\n" * 150, "t\nx,y,n\n" + '1,2,\n1,2,"a\nb"\n\n1,2,\n' * 60]
)
def test_each_row_knows_its_line(load, small_pieces, text):
    account = load(text).account
    lines = [n for n, line in enumerate(text.split("\n"), 1) if line.startswith("1,2")]
    assert [account.place(row + 1) for row in range(len(lines))] == [("data.csv", "line", n) for n in lines]


@pytest.mark.parametrize("sign", ["%", "//"])
def test_a_header_may_stand_behind_another_comment_sign(load, sign):
    assert load(f"{sign} x y\n1 2\n2 5\n")["y"] == [2, 5]


def test_a_comments_label_is_no_column(load):
    with pytest.raises(UnsettledError, match="is a comment"):
        load("# Columns: x y\n1 2 7\n2 4 8\n")


def test_the_end_of_a_decay_is_not_cut_off(load):
    assert load("x,y\n1,900\n2,400\n3,150\n4,60\n5,9")["y"][-1] == 9

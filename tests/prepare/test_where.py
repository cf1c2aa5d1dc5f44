import io

import polars as pl
import pytest

from regpipe.errors import ConfigError, DataError

TABLE = """\
g,k,x,y,day,flag,Sepal.Length,odd name,id
a,007,1,2,2024-01-05,void,0.1,u,89440000000000000001
b,7,2,3,2024-02-05,,0.2,u,89440000000000000002
NA,10,3,NaN,2024-03-05,NA,0.3,v,89440000000000000003
c,9,4,5,,ok,0.4,it's,89440000000000000004
"""


@pytest.mark.parametrize(
    ("where", "kept", "for_an_empty_cell"),
    [
        ("x >= 3", [3, 4], 0),
        ("X > 1 AND G <> 'c'", [2, 3], 0),
        ("x / 2 > 1 -- a comment", [3, 4], 0),
        ("k = 7", [1, 2], 0),
        ("k = '007'", [1], 0),
        ("k > 8", [3, 4], 0),
        ("k in (7, 9)", [1, 2, 4], 0),
        ("k not in (7) and k between 1 and 9", [4], 0),
        ("id = 89440000000000000002", [2], 0),
        ("id not in (89440000000000000002, 5)", [1, 3, 4], 0),
        ("g = 'NA'", [3], 0),
        ("g is not null", [1, 2, 3, 4], 0),
        ("flag <> 'void'", [4], 2),
        ("flag = 'NA'", [3], 1),
        ("flag is null", [2, 3], 0),
        ("flag <> 'void' or flag is null", [2, 3, 4], 0),
        ("flag is distinct from 'void'", [2, 3, 4], 0),
        ("upper(flag) like 'O%'", [4], 2),
        ("y > 1", [1, 2, 4], 1),
        ("not y > 2", [1], 1),
        ("day >= '2024-02-05'", [2, 3], 1),
        ("day < DATE '2024-02-05'", [1], 1),
        ("day between '2024-01-01' and '2024-02-05'", [1, 2], 1),
        ("day in ('2024-01-05', '2024-03-05')", [1, 3], 1),
        ("extract(month from day) = 2", [2], 1),
        ("Sepal.Length <= 0.3", [1, 2, 3], 0),
        ("\"odd name\" = 'it''s' or `odd name` = 'v'", [3, 4], 0),
    ],
)
def test_rows_kept(load, where, kept, for_an_empty_cell):
    table = load(TABLE, keys=["g", "k"], where=where)
    assert table[".row"] == kept
    assert table.account.removed_by_empty_cell == for_an_empty_cell
    assert table.account.removed_by_where == 4 - len(kept) - for_an_empty_cell
    assert ("only because a cell was empty" in table.notices) == bool(for_an_empty_cell)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x > 1 y", "cannot be used"),
        ("x > 1) or (x < 1", "parentheses"),
        ("x", "not true or false"),
        ("flg = 'ok'", 'Did you mean "flag"'),
        ('g = "a"', "single quotes"),
        ("g = ‘a’", "curly quotes"),
        ("flag = null", "IS NULL"),
        ("flag = ''", "IS NULL"),
        ("1 < x < 3", "does not chain"),
        ("1 < x + 1 < 3", "does not chain"),
        ("x > 1 & y > 2", "AND and OR"),
        ("x > avg(x)", "other rows"),
        ("k in (7, 9) and row_number() over (order by x) < 3", "other rows"),
        ("day > 2024-01-10", "in quotes"),
        ("day > '01/02/2024'", "2026-01-31"),
    ],
)
def test_a_condition_that_would_mislead_is_refused(load, where, message):
    with pytest.raises(ConfigError, match=message):
        load(TABLE, keys=["g", "k"], where=where)


def test_an_undefined_value_passes_no_comparison(load):
    table = load("x,y\n-1,1\n0.5,2\n3,3\n", where="ln(x) > 0")
    assert table["x"] == [3]
    assert "removed 1 row for which it is undefined" in table.notices


def test_keeping_no_row_is_an_error(load):
    with pytest.raises(DataError, match="keeps none of the 4 rows"):
        load(TABLE, where="x > 9")


def test_columns_are_compared_as_they_are_read(load):
    text = "x;y;z;day\n1;2;1,5;13.01.2024\n2;3;10,5;01.02.2024\n"
    assert load(text, where="z > 2")[".row"] == [2]
    assert load(text, where="day < '2024-01-20'")[".row"] == [1]


def test_a_typo_matters_in_the_condition_but_not_in_a_row_that_it_removes(load):
    text = "x,y,z\n1,2,5\n2,oops,1\n3,4,6\n"
    assert load(text, where="z > 2")["y"] == [2, 4]
    with pytest.raises(DataError, match='line 3: y is not a number: "oops"'):
        load(text, where="y > 2")


@pytest.mark.parametrize("where", ["z = 0.1", "z <= 0.1", "x / 2 = 0.5", "k = '7'", "k = 7", "ok", "c = 'a'"])
def test_typed_columns_compare_as_text_ones_do(load, where):
    frame = pl.DataFrame(
        {"x": [1, 3], "y": [1, 2], "z": [0.1, 0.2], "k": [7, 8], "ok": [True, False], "c": ["a", "b"]},
        schema_overrides={"z": pl.Float32, "c": pl.Categorical},
    )
    frame.write_parquet(parquet := io.BytesIO())
    assert load(parquet.getvalue(), keys=["k"], where=where)[".row"] == [1]
    assert load(frame.write_csv(), keys=["k"], where=where)[".row"] == [1]

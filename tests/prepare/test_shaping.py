"""Joins, unpivot, derived columns, exclusions and censored values."""

import hashlib
import io
import json
import random
import sqlite3
from contextlib import closing
from datetime import date

import polars as pl
import pytest

import regpipe
from partitioned import assert_same_run, forced
from regpipe.errors import ConfigError, DataError

METERS = "g,day,y\n007,2026-01-13,5\n007,2026-01-14,6\n8,2026-01-13,7\n,2026-01-13,8\n"
WEATHER = "Station export\nid;date;x\n7;13.01.2026;1,5\n7;14.01.2026;2,5\n8;14.01.2026;9\n;13.01.2026;9\n"
ON = {"path": "weather.csv", "on": {"g": "id", "day": "date"}}


def test_a_join_looks_up_by_value_and_counts_what_it_misses(load, files):
    files(weather_csv=WEATHER)
    table = load(METERS, join=ON)
    assert table.frame.columns == ["g", "day", "y", "x", ".row"]
    assert table["x"] == [1.5, 2.5, None, None]
    assert table.account.attention == (
        'weather.csv has no match for 2 rows, where its columns are empty. The first has g = "8", day = '
        '"2026-01-13".',
    )
    assert table.account.side_inputs[0].sha256 == hashlib.sha256(WEATHER.encode()).hexdigest()
    assert load(METERS, join=ON, where="y < 7").notices == ""


def test_keys_that_one_side_spells_in_two_ways_match_only_as_typed(load, files, small_pieces):
    files(keys_csv="g,x\n7,1\n08,2\n")
    assert load("g,y\n" + "007,1\n" * 99 + "7,1\n8.0,1\n", join={"path": "keys.csv", "on": "g"})["x"][
        -3:
    ] == [None, 1, 2]


def test_a_key_held_twice_stops_the_run_only_if_the_data_uses_it(load, files):
    files(weather_csv=WEATHER + "8;14.01.2026;10\n")
    assert load(METERS, join=ON)["x"][:2] == [1.5, 2.5]
    files(weather_csv=WEATHER + "7;14.01.2026;10\n")
    with pytest.raises(
        DataError, match=r'weather.csv holds id = "7", date = "2026-01-14" twice, first on line 4'
    ):
        load(METERS, join=ON)
    assert load(METERS, join=ON | {"where": "x < 10"})["x"][:2] == [1.5, 2.5]


@pytest.mark.parametrize(
    ("weather", "on", "error", "message"),
    [
        (
            WEATHER,
            {"g": "date", "day": "id"},
            DataError,
            "No row has a match in weather.csv. The data has g =",
        ),
        (WEATHER, {"g": "station"}, ConfigError, 'In data.join: weather.csv has no column "station"'),
        (WEATHER, {"site": "id"}, ConfigError, 'In data.join: data.csv has no column "site"'),
        ("id,date,z\n7,2026-01-13,1\n", ON["on"], ConfigError, 'data.csv with weather.csv has no column "x"'),
        (WEATHER.replace("2,5", "2,S"), ON["on"], DataError, "weather.csv, line 4: x is not a number"),
        (
            WEATHER.replace("14.01", "41.01", 1),
            ON["on"],
            DataError,
            "weather.csv, line 4: date is not a date",
        ),
        ("id,date,x\n7,01/02/2026,1\n", ON["on"], DataError, r"Under \[\[data.join\]\], set date_format"),
        (WEATHER.replace("2,5", "-999"), ON["on"], DataError, "In weather.csv, x is -999"),
    ],
)
def test_a_joined_table_is_read_as_carefully_as_the_data(load, files, weather, on, error, message):
    files(weather_csv=weather)
    with pytest.raises(error, match=message):
        load(METERS, join=ON | {"on": on})


def test_a_bad_cell_that_is_never_looked_up_does_no_harm(load, files):
    files(weather_csv=WEATHER.replace(";9", ";n.d.", 1))
    assert load(METERS, join=ON)["x"][:2] == [1.5, 2.5]


def test_joins_follow_one_another_and_a_second_column_of_a_name_gets_its_tables(load, files, tmp_path):
    with closing(sqlite3.connect(tmp_path / "sites.db")) as connection:
        connection.executescript("create table t (g, region); insert into t values (7, 'N'), (8, 'S');")
    pl.DataFrame({"region": ["N", "S"], "y": [10, 20]}).write_parquet(saved := io.BytesIO())
    files(norms_parquet=saved.getvalue())
    joins = [
        {"database": "sqlite:///sites.db", "query": "select * from t", "on": ["g"]},
        {"path": "norms.parquet", "on": "region"},
    ]
    table = load(METERS, keys=["region"], predictors=["y_norms"], join=joins)
    assert table.frame.select("region", "y", "y_norms").rows()[:3] == [
        ("N", 5, 10),
        ("N", 6, 10),
        ("S", 7, 20),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_join_gives_what_a_dictionary_would_wherever_the_pieces_end(load, files, small_pieces, seed):
    draw = random.Random(seed)
    known = {(g, date(2026, 1, day)): draw.random() for g in "abc" for day in draw.sample(range(1, 29), 20)}
    files(known_csv="g,day,x\n" + "".join(f"{g},{day:%d %b %Y},{x}\n" for (g, day), x in known.items()))
    rows = [(draw.choice("abcd"), date(2026, 1, draw.randint(1, 28))) for _ in range(200)]
    text = "g,day,y\n" + "".join(f" {g},{day},1\n" for g, day in rows)
    table = load(text, join={"path": "known.csv", "on": ["g", "day"]}, budget=900)
    assert table["x"] == [known.get(row) for row in rows]


WIDE = 'lot,x,assay,water\nA,0,99%,"0,5"\nA,3,98%,\n\nB,0,97%,n.d.\n'
LONG = {"columns": ["assay", "water"], "names": "g", "values": "y"}


def test_unpivot_reads_each_column_by_itself_and_messages_name_the_source(load):
    with pytest.raises(DataError, match=r'line 5: water is not a number: "n.d."'):
        load(WIDE, keys=["g"], unpivot=LONG)
    table = load(WIDE, keys=["g"], unpivot=LONG, where="lot = 'A' or g = 'assay'")
    assert table.frame.rows() == [
        ("A", 0, "assay", 99, 1),
        ("A", 0, "water", 0.5, 2),
        ("A", 3, "assay", 98, 3),
        ("A", 3, "water", None, 4),
        ("B", 0, "assay", 97, 5),
    ]
    assert (table.account.rows_read, table.account.removed_by_where) == (6, 1)
    assert [table.account.place(row)[2] for row in table[".row"]] == [2, 2, 3, 3, 5]


def test_unpivoted_names_are_typed_and_a_pattern_passes_over_named_columns(load, small_pieces):
    text = "g,2026-01,2026-02\n" + "".join(f"{n},{n},{-n}\n" for n in range(90))
    table = load(text, keys=["g"], unpivot={"columns": "*", "names": "x", "values": "y"}, budget=900)
    assert table["x"] == [date(2026, 1, 1), date(2026, 2, 1)] * 90
    assert table["y"] == [sign * n for n in range(90) for sign in (1, -1)]
    assert table[".row"] == list(range(1, 181))


def test_the_steps_come_in_their_order(load, files):
    files(extra_csv="lot,pH\nA,7\nB,8\n", limits_csv="g,top\nassay,100\nwater,2\npH,14\n")
    table = load(
        WIDE,
        keys=["g"],
        numbers=["share"],
        missing="n.d.",
        unpivot=LONG | {"columns": ["assay", "water", "pH"]},
        join=[{"path": "limits.csv", "on": "g"}, {"path": "extra.csv", "on": "lot"}],
        columns={"share": "y / top"},
        where="share < 0.975 and share is not null",
        exclude=[{"where": "share < 0.3", "reason": "Low"}],
    )
    assert table.frame.select(".row", "g", "share", ".held_out").rows() == [
        (2, "water", 0.25, "Low"),
        (3, "pH", 0.5, None),
        (6, "pH", 0.5, None),
        (7, "assay", 0.97, None),
        (9, "pH", 8 / 14, None),
    ]
    assert table.account.steps[:2] == (
        "data.join (extra.csv): has a match for 3 of 3 rows",
        "data.unpivot: 3 rows become 9 (assay, water, pH)",
    )


@pytest.mark.parametrize(
    ("unpivot", "message"),
    [
        (LONG | {"columns": ["assay", "watr"]}, 'In data.unpivot: .* "watr". Did you mean "water"'),
        (LONG | {"names": "lot"}, 'a second column "lot"'),
    ],
)
def test_a_slip_in_unpivot_is_named(load, unpivot, message):
    with pytest.raises(ConfigError, match=message):
        load(WIDE, unpivot=unpivot)


def test_a_derived_column_may_play_any_role_and_take_an_inputs_name(load):
    columns = {"y": "y / 1000", "big": "y > 2", "g": "left(code, 1)", "x": "cast(big as int) + n"}
    table = load("code,n,Y\n a1,1,1500\nb2,,2500\n", keys=["g"], numbers=["y", "big"], columns=columns)
    assert table.frame.drop("code", ".row").to_dict(as_series=False) == {
        "n": [1, None],
        "Y_input": [1500, 2500],
        "y": [1.5, 2.5],
        "big": [0, 1],
        "g": ["a", "b"],
        "x": [1, None],
    }


def test_a_derived_column_may_be_a_constant(load):
    table = load("y\n1\n2\n", keys=["g"], columns={"x": "7 / 2", "g": "'all'"}, where="1 < 2")
    assert (table["x"], table["g"]) == ([3.5, 3.5], ["all", "all"])


@pytest.mark.parametrize(
    "test",
    ["t > current_date", "current_date - t < 9", "month(t) = 1", "upper(t) = 'A'", "greatest(ln(t), 1) > 2"],
)
def test_a_column_that_is_empty_tonight_may_be_taken_for_any_kind(load, test):
    table = load("t,y\n,1\nNA,2\n", where=f"t is null or {test}", columns={"x": "coalesce(t + 1, 0.5)"})
    assert table["x"] == [0.5, 0.5]


def test_wide_files_may_each_bring_their_own_columns(load, files):
    files(a_csv="g,2001\nA,1\n", b_csv="g,2002\nA,3\n")
    table = load(path="*.csv", keys=["g"], unpivot={"columns": "20*", "names": "x", "values": "y"})
    assert table.frame.select("x", "y").drop_nulls().rows() == [(2001, 1), (2002, 3)]


def test_a_typo_behind_a_derived_column_is_never_taken_for_a_gap(load):
    text = "t,y\n50,1\n5O,2\n60,3\n"
    with pytest.raises(DataError, match='line 3: t is not a number: "5O"'):
        load(text, columns={"u": "coalesce(t, 0)", "x": "u + 1"})
    assert load(text, columns={"x": "t + 1"}, bad_values="exclude")[".bad"][1] == 't is not a number: "5O"'


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": "u + 1", "u": "y"}, 'In columns.x: data.csv has no column "u"'),
        ({"x": "y - avg(y)"}, "columns.x .* other rows"),
        ({"x": "1", ".fitted": "y"}, "regpipe adds a column"),
        ({"x": "1", "y": "'a'"}, "needs numbers"),
    ],
)
def test_a_slip_in_a_derived_column_is_named(load, columns, message):
    with pytest.raises(ConfigError, match=message):
        load("y\n1\n", columns=columns)


SAMPLES = "id,g,day,x,y\nS1,01,2026-01-13,0,1\nS2,01,2026-01-14,3,broken\n"
SAMPLES += "S3,2,2026-01-13,3,3\nS4,2,2026-01-14,7,5\n"


def test_a_row_keeps_its_first_reason_and_its_bad_cells_do_no_harm(load, files):
    files(
        out_csv="g;day;x;reason\n1;;3,0;Spilt\n;14.01.2026;;Power cut\n9;;;Mistyped\n".replace("3,0", "3.0")
    )
    rules = [
        {"where": "id = 'S1'", "reason": "Cracked"},
        {"path": "out.csv"},
        {"where": "x > 9", "reason": "Late"},
    ]
    table = load(SAMPLES, keys=["g"], exclude=rules)
    assert table[".held_out"] == ["Cracked", "Spilt", None, "Power cut"]
    assert table.account.attention == (
        'In out.csv, no row matches line 4 (g = "9").',
        'exclude[3].where (x > 9) matches no row, so nothing was excluded as "Late".',
    )


def test_a_rule_whose_rows_where_removes_has_matched_and_a_list_may_be_empty(load, files):
    files(out_csv="id,reason\n")
    table = load(
        SAMPLES, where="x <> 3", exclude=[{"where": "id = 'S3'", "reason": "Old"}, {"path": "out.csv"}]
    )
    assert (table[".held_out"], table.notices) == ([None, None], "")


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("id,reason\n,All\n", "would exclude every row"),
        ("id,reason\nS2,Spilt\nS1,\n", "line 3 gives no reason"),
        ("sample,reason\nS2,Spilt\n", 'In out.csv: data.csv has no column "sample"'),
        ("reason\nAll\n", "would exclude every row"),
        ("id\nS2\n", 'no column "reason"'),
    ],
)
def test_a_list_that_would_mislead_is_refused(load, files, listed, message):
    files(out_csv=listed)
    with pytest.raises((ConfigError, DataError), match=message):
        load(SAMPLES, exclude=[{"path": "out.csv"}])


LIMITED = "x;y\n1;<0,4\n2;≤ 0,5\n3;0,75\n4;>200\n"


@pytest.mark.parametrize(
    ("rule", "values"),
    [("half", [0.2, 0.25, 200]), ("limit", [0.4, 0.5, 200]), ("zero", [0, 0, 200]), ("exclude", [None] * 3)],
)
def test_values_beyond_a_limit(load, rule, values):
    table = load(LIMITED, censored=rule, numbers=["z"], columns={"z": "y"})
    assert table["z"] == [*values[:2], 0.75, values[2]]
    assert table[".censored"] == ["y <0,4", "y ≤ 0,5", None, "y >200"]
    assert rule != "exclude" or table[".held_out"][1:3] == ["y is beyond a limit", None]


def test_values_beyond_a_limit_stop_the_run_by_default(load):
    with pytest.raises(DataError, match='censored = "half"'):
        load(LIMITED)


def test_the_function_shapes_a_frame_as_the_command_does_a_file(tmp_path, files, monkeypatch):
    files(doses_csv="step,x\n1,0\n2,10\n3,20\n4,30\n")
    monkeypatch.chdir(tmp_path)
    result = regpipe.fit(
        pl.DataFrame({"step": [1, 2, 3, 4], "a": ["<2", "21", "41", "0"], "b": [3, 13, 23, 33]}),
        "y ~ x",
        "g",
        data={"join": [{"path": "doses.csv", "on": "step"}], "censored": "half"},
        unpivot={"columns": ["a", "b"], "names": "g", "values": "y"},
        exclude=[{"where": "y = 0", "reason": "Spilt"}],
    )
    assert result.coefficients["estimate"].to_list() == pytest.approx([1, 2, 3, 1])
    assert result.augmented[".excluded"].drop_nulls().to_list() == ["Spilt"]
    assert result.pooling is None  # two responses are not compared with one another


@pytest.mark.slow
def test_a_shaped_job_is_the_same_in_partitions_and_says_what_it_did(job):
    (job.folder / "sites.csv").write_text("site,area\nLeeds,2\nYork,4\n")
    (job.folder / "out.csv").write_text("site,x,reason\nYork,3,<b>Flood</b>\n")
    job.configure(
        data={"path": "data.csv", "id": "label", "join": [{"path": "sites.csv", "on": ["site"]}]},
        columns={"density": "y / area", "label": "site || '-' || x"},
        exclude=[{"path": "out.csv"}],
        model={"formula": "density ~ x", "group_by": ["site"]},
        report={"formats": ["html"]},
    )
    job("run", "--as-of", "2026-01-31")
    whole, manifest = job.latest, json.loads((job.latest / "run.json").read_text())
    assert manifest["now"] == manifest["as_of"] == "2026-01-31T00:00:00Z"
    assert {each["name"] for each in manifest["data"]["side_inputs"]} == {"sites.csv", "out.csv"}
    page = (whole / "report.html").read_text()
    assert "York-3" in page and "&lt;b&gt;Flood" in page and "<b>Flood" not in page
    job.configure(output={"dir": "parts"})(env=forced(20))
    assert_same_run(whole, job.latest)
    assert "data.join (sites.csv): has a match for 60 of 60 rows" in job("validate").stdout
    assert "--as-of takes a date" in job("fit", "--as-of", "Monday", exits=2).stderr


LABELS = "s,x,y\n007,1,1\n7,2,2\n12345678901234567891,3,3\n,4,4\n"


@pytest.mark.parametrize(
    ("sql", "last"),
    [
        ("s", None),
        ("coalesce(s, 'none')", "none"),
        ("coalesce(s, x)", "4"),
        ("CASE WHEN x < 4 THEN s ELSE 0 END", "0"),
        ("CASE s WHEN '07' THEN 'other' ELSE s END", None),
        ("nullif(s, 8)", None),
        ("CAST(s AS TEXT)", None),
        ("replace(s, '-', '')", None),
        ("upper(coalesce(s, x))", "4"),
        ("copy || ''", None),
    ],
)
def test_a_derived_key_keeps_the_spelling_of_its_labels(load, sql, last):
    table = load(LABELS, keys=["k"], columns={"copy": "s", "k": sql})
    assert table["k"] == ["007", "7", "12345678901234567891", last]


def test_a_copy_that_the_model_counts_with_is_a_number(load):
    assert load("s;y\n1,50;1\n;2\n", columns={"x": "coalesce(s, 0)"})["x"] == [1.5, 0]


@pytest.mark.parametrize(("ours", "theirs"), [("2026-01-", "202601"), ("202601", "2026-01-")])
def test_dates_without_separators_match_dates(load, files, ours, theirs):
    files(w_csv=f"day,x\n{theirs}03,5\n{theirs}02,6\n")
    assert load(f"day,y\n{ours}02,1\n{ours}03,2\n", join={"path": "w.csv", "on": "day"})["x"] == [6, 5]


def test_a_join_on_a_derived_column_is_told_the_order(load, files):
    files(w_csv="k,x\n1,5\n")
    with pytest.raises(ConfigError, match="joins come first"):
        load("s,y\n1,1\n", join={"path": "w.csv", "on": "k"}, columns={"k": "s"})


def test_na_is_an_empty_key_among_numbers_only(load, files):
    files(w_csv="k,x\n1,5\nGB,6\nNA,7\n", out_csv="k,y,reason\nNA,2,Spilt\n")
    join = {"path": "w.csv", "on": "k"}
    assert load("k,y\nGB,1\nNA,2\n", join=join)["x"] == [6, 7]
    assert load("k,y\n1,1\nNA,2\n", join=join)["x"] == [5, None]
    assert load("k,x,y\n1,1,1\n2,2,2\n", exclude=[{"path": "out.csv"}])[".held_out"] == [None, "Spilt"]


def test_a_replaced_column_never_takes_anothers_name(load):
    with pytest.raises(ConfigError, match="keep y as y_input, which the data has"):
        load("x,y,y_input\n1,2,3\n", columns={"y": "2 * y"})

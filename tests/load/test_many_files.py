"""Several files as one table: none lends another its convention, and no row counts twice."""

import io
import random
from datetime import date, timedelta

import polars as pl
import pytest

from loading import workbook
from regpipe.load import UnsettledError
from regpipe.load.guards import overlap


def text(rows, header="g,x,y"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def readings(days, meters="ab", seed=0):
    """The same for a day and meter in whichever file."""
    start = date(2026, 1, 1)
    return [
        (meter, start + timedelta(day), round(random.Random(f"{seed}{meter}{day}").uniform(40, 90), 1))
        for meter in meters
        for day in days
    ]


@pytest.mark.parametrize(
    ("sure", "open_", "setting", "values"),
    [
        (
            "x,y\n13/02/2024,1\n",
            "x,y\n01/02/2024,2\n",
            {"date_format": "%m/%d/%Y"},
            [date(2024, 2, 13), date(2024, 1, 2)],
        ),
        ("x;y\n2,5;1\n", 'x,y\n"1,250",2\n', {"decimal": "."}, [2.5, 1250]),
        ("x\ty\n1.234,5\t1\n", "x\ty\n1.250\t2\n", {"decimal": ","}, [1234.5, 1250]),
    ],
)
def test_a_file_is_settled_by_its_own_cells_or_its_own_setting(load, files, sure, open_, setting, values):
    files(a_csv=sure, b_csv=open_)
    with pytest.raises(UnsettledError, match=r"(?s)b\.csv, line 2.*a\.csv has"):
        load(path="*.csv")
    assert load(path=["a.csv", {"path": "b.csv"} | setting])["x"] == values
    assert load(path=["*.csv", {"path": "b.csv"} | setting])["x"] == values


def test_files_that_each_show_their_own_convention_need_no_setting(load, files):
    files(a_csv="x;y\n13/02/2024;2,5\n", b_csv="x,y\n02/14/2024,1.250\n")
    assert load(path="*.csv").frame.select("x", "y").rows() == [
        (date(2024, 2, 13), 2.5),
        (date(2024, 2, 14), 1.25),
    ]


@pytest.mark.parametrize(
    ("first", "second", "factor", "values"),
    [
        ("x,y\n12%,1\n", workbook([["x", "y"], [0.25, 2]], {0: "0%"}), 100, [12, 25]),
        ("x,y\n0.12,1\n", "x,y\n25%,2\n", 0.01, [0.12, 0.25]),
        ("x,y\ng,s\n500,1\n600,1\n", "x,y\n(kg),[s]\n0.75,2\n1,2\n", 1000, [500, 600, 750, 1000]),
        ("x,y\n$5,1\n", "x,y\n€4,2\n", 1.25, [5, 5]),
    ],
    ids=["a sheet's per cent", "a fraction", "a row of units", "currencies"],
)
def test_units_that_differ_stop_until_one_is_scaled(load, files, first, second, factor, values):
    files(a_dat=first, b_dat=second)
    with pytest.raises(UnsettledError, match=r"(?s)x is in .* in a\.dat, and in .* in b\.dat.*scale"):
        load(path="*.dat")
    assert load(path=["a.dat", {"path": "b.dat", "scale": {"x": factor}}])["x"] == values


def test_a_unit_that_only_one_file_states_is_no_conflict(load, files):
    files(a_csv="x,y\ng,s\n$5,1\n$6,1\n", b_csv="x,y\n7,2\n")
    assert load(path="*.csv")["x"] == [5, 6, 7]


@pytest.mark.parametrize(("one", "other"), [("007", "7"), ("1", "1.0"), ("TRUE", "true"), ("2.50", "2.5")])
def test_a_key_that_two_files_spell_differently_stops_until_it_is_settled(load, files, one, other):
    files(a_csv=text([(one, 1, 2)]), b_csv=text([(other, 2, 3)]))
    with pytest.raises(UnsettledError, match=f'g is "{one}" in a.csv and "{other}" in b.csv'):
        load(path="*.csv", keys=["g"])
    settings = {"path": "*.csv", "keys": ["g"]}
    assert load(**settings, data={"keys": "by-value"})["g"] == [one, one]
    assert load(**settings, data={"keys": "as-typed"})["g"] == [one, other]


def test_dates_as_keys_stop_if_two_files_spell_them_differently(load, files):
    files(a_csv=text([("31/01/2026", 1, 2)]), b_csv=text([("2026-01-31", 2, 3)]))
    with pytest.raises(UnsettledError, match="To match them by value"):
        load(path="*.csv", keys=["g"])
    assert load(path="*.csv", keys=["g"], columns={"g": '"g"'})["g"] == [date(2026, 1, 31)] * 2


def test_two_spellings_in_one_file_are_two_keys(load, files):
    files(a_csv=text([("007", 1, 2), ("7", 1, 3)]), b_csv=text([("7", 2, 4)]))
    assert load(path="*.csv", keys=["g"])["g"] == ["007", "7", "7"]


REPLICATES = [("a", x // 3, y) for x, y in enumerate([5, 6, 5, 7, 8, 9, 9, 11, 10, 12, 14, 12, 15, 15, 16])]
OVERLAPS = {
    "a week": (readings(range(20)), readings(range(13, 40))),
    "the day between": (readings(range(20)), readings(range(19, 40))),
    "one row": (readings(range(20), "a"), readings(range(19, 40), "a")),
    "sorted otherwise": (readings(range(20)), sorted(readings(range(15, 40)), key=lambda row: row[2])),
    "a copy": (REPLICATES[:2], REPLICATES[:2]),
    "a backup with replicates": (REPLICATES, REPLICATES[:8]),
}


@pytest.mark.parametrize("kind", OVERLAPS)
def test_rows_in_two_files_never_count_twice_in_silence(load, files, kind):
    first, second = OVERLAPS[kind]
    files(a_csv=text(first), b_csv=text(second))
    with pytest.raises(UnsettledError, match=r"b\.csv repeats \d+ of the rows of a\.csv"):
        load(path="*.csv", keys=["g"])
    once = first + [row for row in second if row not in first]
    table = load(path="*.csv", keys=["g"], overlap="drop")
    assert table.frame.select("g", "x", "y").rows() == once
    assert table[".row"] == list(range(1, table.account.rows_read + 1))
    assert load(path="*.csv", keys=["g"], overlap="keep").frame.height == len(first + second)


def test_an_overlap_shows_across_formats_and_in_a_sample(load, files, monkeypatch):
    monkeypatch.setattr(overlap, "MOST_ROWS", 300)
    pl.DataFrame(readings(range(350, 900)), ["g", "x", "y"], orient="row").write_parquet(
        saved := io.BytesIO()
    )
    files(a_dat=text(readings(range(500))), b_dat=saved.getvalue())
    with pytest.raises(UnsettledError, match="repeats about"):
        load(path="*.dat", keys=["g"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["counts by day", "a survey", "rare events", "one design"])
def test_rows_that_files_share_by_chance_all_count(load, files, kind, seed):
    draw = random.Random(seed)
    rows = {
        "counts by day": lambda: [(date(2026, 1, day), draw.randint(0, 5)) for day in range(1, 29)],
        "a survey": lambda: [(draw.randint(18, 70), draw.randint(1, 5)) for _ in range(150)],
        "rare events": lambda: [(draw.randint(1, 900), int(draw.random() < 0.1)) for _ in range(100)],
        "one design": lambda: [(dose, round(dose * draw.gauss(2, 0.1), 1)) for dose in range(10)],
    }[kind]
    contents = {f"{name}_csv": rows() for name in "abcd"}
    files(**{name: text(each, "x,y") for name, each in contents.items()})
    assert load(path="*.csv").frame.height == sum(map(len, contents.values()))


def test_a_search_through_folders_passes_over_runs_and_scratch_folders(load, tmp_path):
    frame = pl.DataFrame({"x": [1, 2], "y": [3, 4]})
    for folder in (
        "in/2026",
        "in/_temporary/0",
        "reports/job/1",
        "set/g=a",
        "set/_temporary/0",
        "set/_staging",
    ):
        (tmp_path / folder).mkdir(parents=True)
        frame.write_parquet(tmp_path / folder / "glance.parquet") if "in/" not in folder else None
        frame.write_csv(tmp_path / folder / "augmented.csv") if "set/" not in folder else None
    (tmp_path / "reports/job/1/run.json").write_text("{}")
    assert [each.name for each in load(path="**/*.csv").account.inputs] == ["in/2026/augmented.csv"]
    assert [each.name for each in load(path="set").account.inputs] == ["set/g=a/glance.parquet"]
    assert load(path="reports/job/*/augmented.csv").frame.height == 2


def test_an_exports_own_date_and_row_numbers_hide_no_overlap(load, files):
    def export(days, day):
        return text([(n, *row, day) for n, row in enumerate(readings(days), 1)], "no,g,x,y,exported")

    files(a_csv=export(range(20), "2026-01-21"), b_csv=export(range(18, 30), "2026-02-01"))
    with pytest.raises(UnsettledError, match="repeats 4 of the rows"):
        load(path="*.csv", keys=["g"])


def test_an_overlap_is_found_though_the_exports_differ_in_a_flag(load, files):
    old, new = (
        [(*row, flag) for row in readings(days)] for days, flag in ((range(20), "P"), (range(10, 30), "A"))
    )
    files(a_csv=text(old, "g,x,y,status"), b_csv=text(new, "g,x,y,status"))
    for setting in ("stop", "drop"):
        with pytest.raises(UnsettledError, match=r"repeats 20 .* but for columns"):
            load(path="*.csv", keys=["g"], overlap=setting)
    assert load(path="*.csv", keys=["g"], overlap="keep").frame.height == 80


def test_an_overlap_is_found_though_some_of_it_was_revised(load, files):
    revised = [(g, x, y + 1) for g, x, y in readings(range(33, 36), "a")]
    files(
        a_csv=text(readings(range(36), "a")),
        b_csv=text(readings([30, 31, 32, *range(36, 60)], "a") + revised),
    )
    with pytest.raises(UnsettledError, match="repeats 3 of"):
        load(path="*.csv", keys=["g"])
    (notice,) = load(path="*.csv", keys=["g"], overlap="drop").account.attention
    assert "seems to revise 3 of" in notice


def test_replicates_of_a_yes_or_no_are_no_overlap(load, files):
    files(**{f"r{n}_csv": text([("a", dose, int(dose > 3 + n)) for dose in range(8)]) for n in range(2)})
    assert load(path="*.csv").frame.height == 16


def test_a_column_of_units_must_agree_within_a_group(load, files):
    files(a_csv="g,x,y,Unit\na,1,1200,g\n", b_csv="g,x,y,Unit\na,2,1.5,kg\n", c_csv="g,x,y,Unit\nb,2,3,kg\n")
    with pytest.raises(UnsettledError, match=r"y is in g in a\.csv, and in kg in b\.csv"):
        load(path=["a.csv", "b.csv"], keys=["g"])
    assert load(path=["a.csv", {"path": "b.csv", "scale": {"y": 1000}}], keys=["g"])["y"] == [1200, 1500]
    assert load(path=["a.csv", "c.csv"], keys=["g"])["y"] == [1200, 3]

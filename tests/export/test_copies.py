"""The CSV and xlsx copies of the tables."""

import csv
import gc
import random
import re
import resource
import warnings
import zipfile
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl
import pytest

from regpipe.cli.failures import describe
from regpipe.export import workbook, write_copies

FORMULAS = [
    "=1+1",
    "+A1",
    "-A1",
    "@SUM(A1)",
    " =1+1",
    "\t=1+1",
    "\r=1+1",
    "＝1+1",
    "-1+1",
    "a;=1+1",
    "a\n=1+1",
]


@pytest.fixture
def write(tmp_path):
    def write(form, *batches, **others):
        tables = {"table": batches} | {name: [frame] for name, frame in others.items()}
        return write_copies({name: partial(iter, each) for name, each in tables.items()}, [form], tmp_path)

    return write


def cells_of(file, separator=","):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter=separator))


def sheets_of(folder):
    book = fastexcel.read_excel(folder / "tables.xlsx")
    return {name: book.load_sheet(name).to_polars() for name in book.sheet_names}


def test_csv_has_a_bom_one_header_and_every_digit(write, tmp_path):
    frame = pl.DataFrame(
        {
            "größe": ['Zürich, "Nord"', None],
            "x": [0.1 + 0.2, -1.5e-300],
            "day": [date(2024, 2, 1), None],
            "at": [datetime(2024, 2, 1, 7, 5), None],
            "list": [[1, 2], None],
        }
    )
    write("csv", frame[:1], frame[1:])
    assert (tmp_path / "table.csv").read_bytes().decode().splitlines() == [
        "\ufeffgröße,x,day,at,list",
        '"Zürich, ""Nord""",0.30000000000000004,2024-02-01,2024-02-01 07:05:00,"[1,2]"',
        ",-1.5e-300,,,",
    ]


def test_an_empty_table_keeps_its_header(write, tmp_path):
    for form in ("csv", "xlsx"):
        write(form, pl.DataFrame(schema={"^a$": pl.String, "*": pl.Float64}))
    assert cells_of(tmp_path / "table.csv") == [["^a$", "*"]]
    assert sheets_of(tmp_path)["table"].columns == ["^a$", "*"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_no_csv_cell_is_a_formula_wherever_the_spreadsheet_splits(write, tmp_path, separator, dtype):
    draw = random.Random(0)
    texts = FORMULAS + ["".join(draw.choices('==+-@;\t\n" ,A(', k=6)) for _ in range(2_000)]
    write("csv", pl.DataFrame({"=name": texts, "+again": texts}).cast(dtype))
    cells = [cell for row in cells_of(tmp_path / "table.csv", separator) for cell in row]
    assert len(cells) >= len(texts)
    assert [cell for cell in cells if re.match(r" *([=@＝]|[-+].*[A(])", cell)] == []


def test_one_formula_among_harmless_cells_is_found(write, tmp_path):
    texts = [*FORMULAS, ";=1", "-1;=1", "-1\n=1"]
    write("csv", pl.DataFrame({f"c{place}": ["-1.5", "a-b", None, text] for place, text in enumerate(texts)}))
    assert all("'" in cell for cell in cells_of(tmp_path / "table.csv")[-1])


def test_ordinary_text_is_not_changed_in_csv(write, tmp_path):
    texts = ["-5", "+1.5e3", "-2,5", "a-b", "a@example.org", "x = 1", "a; b", "(Intercept)"]
    write("csv", pl.DataFrame({"^text$": texts}))
    assert cells_of(tmp_path / "table.csv")[1:] == [[text] for text in texts]


def test_a_workbook_keeps_each_type(write, tmp_path):
    frame = pl.DataFrame(
        {
            "key": ["007", None],
            "x": [1.23e-12, None],
            "ok": [True, False],
            "day": [date(2024, 2, 1), None],
            "old": [date(1850, 2, 1), None],
            "at": [datetime(2024, 2, 1, 7, 5, tzinfo=UTC), None],
            "id": [12345678901234567, 1],
        }
    )
    assert write("xlsx", frame, other=pl.DataFrame({"n": [1]})) == []
    sheets = sheets_of(tmp_path)
    assert list(sheets) == ["table", "other"]
    assert sheets["table"].rows() == [
        (
            "007",
            1.23e-12,
            True,
            datetime(2024, 2, 1),
            "1850-02-01",
            datetime(2024, 2, 1, 7, 5),
            "12345678901234567",
        ),
        (None, None, False, None, None, None, "1"),
    ]
    assert [file.name for file in tmp_path.iterdir()] == ["tables.xlsx"]


def test_text_in_a_workbook_stays_text(write, tmp_path):
    texts = ["=1+1", "{=1+1}", "http://example.org", "<r><t>a</t></r>", "a & <b>", "_x0041_", " padded "]
    write("xlsx", pl.DataFrame({"=name": texts}))
    assert sheets_of(tmp_path)["table"].to_dict(as_series=False) == {"=name": texts}
    with zipfile.ZipFile(tmp_path / "tables.xlsx") as book:
        assert not re.search(rb"<f[ >]|<hyperlink", book.read("xl/worksheets/sheet1.xml"))


def test_any_text_and_number_comes_back_from_a_workbook_in_its_own_cell(write, tmp_path):
    draw, pieces = random.Random(1), ["_", "x000D", "x005F", "\x01", "\r", "\n", "&", "<", "]]>", "é", "😀"]
    texts = ["".join(["a", *draw.choices(pieces, k=5)]) if draw.random() < 0.8 else None for _ in range(500)]
    numbers = [draw.gauss(0, 1) * 10.0 ** draw.randint(-300, 300) if n % 5 else None for n in range(500)]
    frame = pl.DataFrame({"text": texts, "number": numbers, "last": "z"})
    write("xlsx", frame)
    assert sheets_of(tmp_path)["table"].rows() == frame.rows()


@pytest.mark.parametrize(("rows", "heights"), [(10, [10]), (11, [10, 1]), (30, [10, 10, 10])])
def test_a_long_table_goes_on_in_further_sheets(write, tmp_path, monkeypatch, rows, heights):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 10)
    notices = write("xlsx", *pl.DataFrame({"n": range(rows)}).iter_slices(7))
    sheets = sheets_of(tmp_path).values()
    assert [sheet.height for sheet in sheets] == heights
    assert pl.concat(sheets)["n"].to_list() == list(range(rows))
    assert ["goes on in table (2)" in notice for notice in notices] == [True] * (rows > 10)


@pytest.mark.parametrize("shape", [(3 * 1_048_575 + 1, 1), (1, 16_385)])
def test_a_table_beyond_excel_is_left_out_with_a_notice_in_its_place(write, tmp_path, shape):
    zeros = pl.zeros(shape[0], pl.Int8, eager=True)
    [notice] = write("xlsx", pl.DataFrame({f"c{n}": zeros for n in range(shape[1])}))
    assert "table.parquet" in notice
    assert sheets_of(tmp_path)["table"].columns == [notice]


def test_a_cell_beyond_excel_is_marked_and_reported(write, tmp_path):
    [notice] = write("xlsx", pl.DataFrame({"text": ["a" * 32_767, "b" * 32_768]}))
    whole, cut = sheets_of(tmp_path)["table"]["text"]
    assert whole == "a" * 32_767
    assert cut.endswith("[cut]")
    assert "1 of the cells" in notice


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_copy_that_cannot_be_written_ends_the_run_with_a_message(job, form):
    # The note takes no room in Parquet, so the copy is the first file to reach the limit.
    rows = "".join(f"a,{n},{n % 7},{'note' * 500}\n" for n in range(500))
    (job.folder / "data.csv").write_text("site,x,y,note\n" + rows)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (300_000, 300_000))
    job.configure(output={"dir": "out", "tables": []})("fit", prepare=limit)
    job.configure(output={"dir": "out", "tables": [form]})
    result = job("fit", exits=1, prepare=limit)
    assert len(result.stderr.splitlines()) == 1
    assert "File too large" in result.stderr
    assert len(job.runs) == 1


@pytest.mark.parametrize(("form", "name"), [("csv", "table.csv"), ("xlsx", "tables.xlsx")])
@pytest.mark.filterwarnings("error")  # an archive that is left open complains later, with a traceback
def test_a_full_disk_is_the_machines_fault(write, tmp_path, form, name):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    (tmp_path / name).symlink_to("/dev/full")
    with warnings.catch_warnings(action="ignore"):
        gc.collect()  # what earlier tests left
    try:
        write(form, pl.DataFrame({"n": range(5_000)}))
    except Exception as error:
        message, code = describe(error)
    gc.collect()
    assert code == 1
    assert re.fullmatch(r".*No space left on device.*Free some space.*", message)

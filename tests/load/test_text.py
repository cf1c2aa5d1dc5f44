"""Delimited text: separators, encodings, quotes and damage."""

import bz2
import csv
import gzip
import io
import lzma
import random

import pytest

from regpipe.errors import ConfigError, DataError

CLEAN = "g,x,y\nZürich,1,2.5\nSão Paulo,2,3.5\nZürich,3,5\n"
FORMS = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("5\n", "5\r", 1),
    "no last line end": CLEAN[:-1],
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "title": "Yield, by x\nExported 2026-01-31; page 1\n\n" + CLEAN,
    "blank first line": "\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padded": CLEAN.replace(",", " , "),
    "quoted after a space": 'g, "x", "y"\n"Zürich", "1", "2.5"\n"São Paulo", 2, 3.5\n"Zürich", 3, 5\n',
    "header in capitals": CLEAN.replace("g,x,y", " G ,X,Y"),
    "header as a comment": "# " + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows only": CLEAN.replace("5\n", "5,\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_table(load, form):
    table = load(FORMS[form], keys=["g"])
    assert table.frame.rows() == [("Zürich", 1, 2.5, 1), ("São Paulo", 2, 3.5, 2), ("Zürich", 3, 5, 3)]
    assert table.notices == ""


def test_the_account_says_what_was_not_obvious(load):
    account = load("Title\nx;y;µ\n1;2,5;é\n".encode("cp1252")).account
    assert account.how == ("Windows-1252", "separated by semicolons", "header on line 2")
    assert {each.name: each.how for each in account.columns} == {"y": "decimal comma", "x": None}
    assert load(CLEAN).account.how == ()


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1250", "Łódź"), ("shift_jis", "東京"), ("cp1251", "Омск")]
)
def test_other_encodings_are_read_by_name(load, encoding, name):
    assert load(f"g,x,y\n{name},1,2\n".encode(encoding), keys=["g"], encoding=encoding)["g"] == [name]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["é", "µg", "20°", "O’Neil", "Müller", "€"])
def test_one_late_accent_settles_the_encoding(load, small_pieces, encoding, name):
    text = "g,x,y\n" + "a,1,2\n" * 120 + f"{name},1,2\n"
    assert load(text.encode(encoding), keys=["g"])["g"][-1] == name


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1250", "Łódź Wrocław Poznań"), ("cp1251", "Омск Москва Тверь")],
)
def test_central_european_and_cyrillic_text_needs_no_setting(load, encoding, names):
    text = "g,x,y\n" + "".join(f"{name},1,2\n" for name in names.split() * 4)
    assert load(text.encode(encoding), keys=["g"])["g"] == names.split() * 4


@pytest.mark.parametrize("separator", [None, " "])
def test_spaces_separate_where_nothing_else_does(load, separator):
    assert load("x   y\n 1  2.5 \n10  3.5\n", separator=separator)["y"] == [2.5, 3.5]


def test_a_single_column_may_have_decimal_commas(load):
    assert load("y\n1,5\n2,25\n", predictors=[])["y"] == [1.5, 2.25]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ('5" pipe', '5" pipe'),
        ('"a, b"', "a, b"),
        ('"a ""b"""', 'a "b"'),
        ('"a\r\nb"', "a\nb"),
        ("x^2", "x^2"),
    ],
)
def test_quotes_are_read_as_a_spreadsheet_does(load, typed, read):
    assert load(f"g,x,y\n{typed},1,2\n{typed},2,3\nc,3,4\n", keys=["g"])["g"] == [read, read, "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv is empty"),
        ("x,y\n", "no rows of data"),
        ("x,y\n1,2\n2,3\n2,3,5\n", "line 4 has 3 cells, and the header has 2"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "line 2 has 4 cells"),
        ('x,y,n\n1,2,"a\nb"\n\n2,oops,c\n', 'line 5: y is not a number: "oops"'),
        ('g,x,y\na,1,2\n"b,2,3\nc,3,4\n', "line 3 opens a quote"),
        ('g,x,y\na,1,2\n"b,2,3\nc,3,4\nd",4,5\n', "line 3 opens a quote"),
        ("x,y,y\n1,2,3\n", 'two columns named "y"'),
        ("x,y\n1,2\nx,y\n2,3\n", "repeats the header"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 99)[:-9], "damaged or cut off"),
        (b"PAR1 and no more", "damaged or cut off"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (b"%PDF-1.7", "a PDF"),
        (b"<!DOCTYPE html><p>Sign in", "a web page"),
        (b"SQLite format 3\0", "sqlite:///data.csv"),
        (b'[{"x": 1, "y": 2}]', "JSON Lines"),
        (bytes(range(256)) * 4, "not .*text"),
    ],
    ids=lambda each: ascii(each)[:30],
)
def test_a_broken_file_is_refused_with_its_place(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content)


def test_an_absent_column_is_the_configs_fault(load):
    with pytest.raises(ConfigError, match=r'no column "yield". Did you mean "yeild"'):
        load("Title\nx;yeild\n1;2\n", numbers=["yield"])


def test_a_name_is_never_a_pattern(load):
    table = load("^a$,*,^b$,y\na,1,b,2\nc,3,d,4\n", keys=["^a$"], predictors=["*"])
    assert table.frame.rows() == [("a", 1, "b", 2, 1), ("c", 3, "d", 4, 2)]


def test_names_that_differ_only_in_case_must_be_spelled_exactly(load):
    assert load("x,Y,y\n1,2,3\n")["y"] == [3]
    with pytest.raises(DataError, match="could mean either"):
        load("x,AB,Ab\n1,2,3\n", numbers=["ab"])


@pytest.mark.parametrize(
    ("last", "y", "notice"),
    [
        ("9", [], "line 8, the last, is cut off and was left out"),
        ('9,"2', [], "is cut off and was left out"),
        ("9,2", [], "is cut off and was left out"),
        ("9,21", [21], "line 8, the last, may be cut off"),
        ("9,", [None], "may be cut off"),
    ],
)
def test_a_cut_off_last_line_is_reported(load, last, y, notice):
    table = load("x,y\n" + "1,21.5\n" * 6 + last)
    assert table["y"] == [21.5] * 6 + y
    assert notice in table.notices


def test_a_short_row_is_reported(load):
    table = load("x,y,note\n1,2,a\n2,3\n3,4,b\n")
    assert table["y"] == [2, 3, 4]
    assert "line 3 has fewer cells" in table.notices


def test_other_columns_become_numbers_only_where_nothing_is_lost(load):
    table = load("x,y,n,zip,id,version,.fitted\n1,2,5,007,12345678901234567,1.10,a\n2,3,NA,8,1,1.2,b\n")
    assert table.frame.drop("x", "y", ".row").to_dict(as_series=False) == {
        "n": [5, None],
        "zip": ["007", "8"],
        "id": ["12345678901234567", "1"],
        "version": ["1.10", "1.2"],
        ".fitted_input": ["a", "b"],
    }
    assert load("x;y;z\n1;2,5;1.234\n")["z"] == ["1.234"]


@pytest.mark.parametrize("seed", range(25))
def test_whatever_a_csv_writer_wrote_comes_back_wherever_the_pieces_end(load, small_pieces, seed):
    draw = random.Random(seed)
    notes = ["plain", "a, b", 'say "hi"', "two\nlines", "a; b", "café", '"', "tab\there", None]
    rows = [
        (draw.choice(notes), draw.choice([draw.randint(-99, 99), draw.random()]), draw.choice([1.5, 2, None]))
        for _ in range(draw.randint(60, 120))
    ]
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    dialect = {"delimiter": draw.choice(",;\t|"), "lineterminator": draw.choice(["\n", "\r\n"])}
    csv.writer(text := io.StringIO(), quoting=quoting, **dialect).writerows([("note", "x", "y"), *rows])
    encoding = draw.choice(["utf-8", "utf-16", "cp1252"])
    table = load(text.getvalue().encode(encoding), budget=draw.choice([500, 10**9]))
    assert table.frame.rows() == [(*row, number) for number, row in enumerate(rows, 1)]
    assert table.notices == ""

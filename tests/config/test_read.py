"""The config as editors save it, and what is said when it is wrong."""

import random
import subprocess
import sys

import pytest

from regpipe.config import read_config
from regpipe.config.data import without_password
from regpipe.errors import ConfigError

DATA, MODEL = '[data]\npath = "données.csv"\n', '[model]\nformula = "y ~ x"\n'
GOOD = 'title = "Größe in µm"\n' + DATA + MODEL


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(tmp_path / "job.toml")

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_any_editors_file_is_read(read, encoding, line_end):
    config = read(GOOD.replace("\n", line_end).encode(encoding))
    assert (config.title, config.data.path) == ("Größe in µm", ("données.csv",))


def test_paths_start_at_the_configs_folder(read, tmp_path):
    config = read(GOOD)
    assert (config.folder, config.output_dir) == (tmp_path, tmp_path.resolve() / "reports" / "job")


def test_settings_may_be_given_as_people_say_them(read):
    data = read(MODEL + DATA + 'separator = "Tab"\nmissing = -999\nsheet = 2024\n').data
    assert (data.separator, data.missing, data.sheet) == ("\t", ("-999",), "2024")


def test_one_of_a_list_of_sections_can_have_single_brackets(read):
    join, exclude = '[data.join]\npath = "a.csv"\non = "x"\n', '[exclude]\npath = "b.csv"\n'
    config = read(MODEL + DATA + join + exclude + '[check]\nname = "c"\nrequire = "nobs > 2"\n')
    assert [len(each) for each in (config.data.join, config.exclude, config.checks)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + '[data]\npath = "C:\\Users\\me\\data.csv"', "line 4.*forward slashes"),
        (MODEL + '[data]\npath = "data\\new.csv"', 'data.path has a backslash.*"data/new.csv"'),
        (MODEL + "[data]\npath = 'data\\old.csv'", '"data/old.csv"'),
        (MODEL + "[data]\npath = “data.csv”", "line 4.*curly quotes"),
        (MODEL + "[data]\npath = data.csv", "Text goes in quotes"),
        (MODEL + '[data]\npath: "data.csv"', "equals sign"),
        (MODEL + '[data]\npath =\xa0"data.csv"', "no-break"),
        (f"```toml\n{GOOD}```", "Remove the ```"),
        (GOOD + "level = 0,9", "decimal point"),
        (GOOD + MODEL, "once"),
        (GOOD + "level = 95", "model.level: .*95% is 0.95"),
        (GOOD + 'groupby = ["g"]', 'unknown key "groupby". Did you mean "group_by"'),
        (GOOD + 'where = "x > 1"', r"belongs under \[data\]"),
        (GOOD + 'title = "A"', "belongs at the top"),
        (GOOD + "[ouptut]", 'Did you mean "output"'),
        (GOOD + 'standard_errors = "HC33"', 'Did you mean "HC3"'),
        (GOOD + "min_rows = 2.5", "model.min_rows: give a whole number"),
        (GOOD + '[[check]]\nname = "a"', r"check\[1\].require: it is missing"),
        (GOOD + '[labels]\nx = "Dose"', "labels.x: give a name, a unit or both"),
        (DATA, r"model: it is missing. Add \[model\]"),
        (MODEL + "[data]", "one of path, database and database_env"),
        (MODEL + '[data]\ndatabase = "sqlite:///a.db"', "needs a query"),
        (MODEL + '[data]\npath = "https://example.org/a.csv"', "only files and s3://"),
        (MODEL + DATA + 'separator = ";;"', "one character"),
        (MODEL + DATA + 'encoding = "klingon"', "not a known encoding"),
        (MODEL + DATA + 'date_format = "dd/mm/yyyy"', "% codes"),
        (GOOD + "#" * 1_000_000, "limit of 1 MB"),
        (GOOD + "a = " + "[" * 5_000, "not valid TOML"),
    ],
    ids=lambda each: ascii(each)[-30:],
)
def test_a_slip_gets_its_remedy(read, text, message):
    with pytest.raises(ConfigError, match=f"(?s)job.toml.*{message}"):
        read(text)


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"Cannot read the config .*absent.toml"):
        read_config(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    "line",
    [
        "database = postgresql://me:s3cr3t@host/db",
        'database = "postgresql://me:s3cr3t\\x@host/db"',
        'database = ["postgresql://me:s3cr3t@host/db"]',
        'database_env = "postgresql://me:s3cr3t@host/db"',
        'databse = "postgresql://me:s3cr3t@host/db"',
        'path = "postgresql://me:s3cr3t@host/db"',
        'path = "s3://KEY:s3cr3t/+@bucket/a.csv"',
        'password = "s3cr3t"',
    ],
)
def test_no_complaint_repeats_a_password(read, line):
    with pytest.raises(ConfigError) as refusal:
        read(f"{MODEL}[data]\n{line}\n")
    assert "s3cr3t" not in str(refusal.value)


def test_a_url_is_shown_without_any_part_of_its_password():
    draw = random.Random(0)
    for _ in range(500):
        password = "".join(draw.choices("QZ@:/?#&= %", k=8))
        assert without_password(f"postgresql://me:{password}@host/db") == "postgresql://me:***@host/db"
        assert not {"Q", "Z"} & set(without_password(f"postgresql://me@host:5432/db?password={password}"))


def test_a_damaged_config_never_gives_a_traceback(read):
    draw, refused = random.Random(0), 0
    whole = (
        GOOD + 'group_by = ["g"]\nlevel = 0.9\n[predict]\nat = [{ x = 1 }]\n[labels]\nx = { name = "X" }\n'
    )
    for _ in range(300):
        at = draw.randrange(len(whole))
        try:
            read(whole[:at] + draw.choice(["", *'"[]{}=.,\\\n\0 1']) + whole[at + draw.randint(0, 3) :])
        except ConfigError:
            refused += 1
    assert refused > 150


def test_a_plain_job_imports_no_library_that_it_does_not_need(tmp_path):
    (tmp_path / "job.toml").write_text('[data]\npath = "data.csv"\n' + MODEL)
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    script = """if True:
        import sys, pathlib, regpipe.config, regpipe.export, regpipe.prepare
        config = regpipe.config.read_config(pathlib.Path("job.toml"))
        table = regpipe.prepare.open_table(config.data, config.roles, config.folder, config.folder, 10**6)
        assert next(table.batches()).height == 1
        print(*{"chardet", "sqlalchemy", "fastexcel", "obstore", "xlsxwriter", "pyarrow"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == ""

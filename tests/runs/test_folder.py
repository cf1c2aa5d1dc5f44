import errno
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from regpipe.analyses import TABLES
from regpipe.config import Config
from regpipe.errors import BusyError, ConfigError, DataError
from regpipe.runs import checksums
from regpipe.runs.folder import open_output
from regpipe.runs.history import History
from regpipe.runs.manifest import Comparison, Manifest
from regpipe.runs.receipts import Receipts
from regpipe.runs.saved import SavedRun


@pytest.fixture
def configure(tmp_path):
    def configure(name="job.toml", keep=None, **sections):
        output = {"dir": "out"} | ({"keep": keep} if keep else {})
        settings = {"data": {"path": "data.csv"}, "model": {"formula": "y ~ x"}, "output": output}
        return Config.model_validate(settings | sections).located(tmp_path / name)

    return configure


def fill(draft, config, trial=False):
    for table in (name for name, spec in TABLES.items() if spec.required):
        pl.DataFrame({"x": [1.0]}).write_parquet(draft.path / f"{table}.parquet")
    manifest = Manifest(
        run_id=draft.run_id,
        created=draft.created,
        config_name=config.file.name,
        trial=trial,
        versions={},
        config=config.model_dump(mode="json", exclude_none=True),
        data={"inputs": [], "columns": [], "rows_read": 1},
        rows_used=1,
        rows_excluded={},
        groups={"ok": 1},
        comparison=Comparison(),
        notices=(),
        timings={},
    )
    (draft.path / "run.json").write_text(manifest.model_dump_json())
    (draft.path / "report.html").write_text("first")


def publish(config, trial=False):
    with open_output(config) as output:
        with output.draft() as draft:
            fill(draft, config, trial)
            folder = draft.publish()
        output.prune()
    return folder


def runs(config):
    return sorted(config.output_dir.glob("2*Z"))


def edit_manifest(folder, **changes):
    (folder / "run.json").write_text(json.dumps(json.loads((folder / "run.json").read_text()) | changes))


def seal(folder):
    digests = {file.name: checksums.sha256(file) for file in folder.iterdir()}
    (folder / checksums.FILE).write_bytes(checksums.listing(digests))


def test_ids_sort_and_latest_follows_the_folder_when_it_moves(configure, tmp_path):
    made = [publish(configure()) for _ in range(3)]
    assert runs(configure()) == made
    (tmp_path / "out").rename(tmp_path / "moved")
    assert (tmp_path / "moved/latest").resolve() == tmp_path / "moved" / made[-1].name


def test_ids_sort_when_the_clock_is_set_back(configure):
    newest = publish(configure())
    assert History(configure()).next_id(datetime(2001, 1, 1, tzinfo=UTC)) > newest.name


def test_a_failed_draft_leaves_nothing(configure):
    config = configure()
    with pytest.raises(DataError), open_output(config) as output, output.draft() as draft:
        fill(draft, config)
        (draft.scratch / "part").write_text("x")
        raise DataError
    assert {path.name for path in config.output_dir.rglob("*")} == {".regpipe", "lock"}


def test_the_folder_is_held_by_one_run_at_a_time(configure):
    with open_output(configure()), pytest.raises(BusyError), open_output(configure()):
        pass
    assert publish(configure()).is_dir()


def test_the_lock_is_taken_without_numeric_libraries():
    code = "import sys, regpipe.runs.folder; print({'polars', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_folder_belongs_to_one_config_while_it_holds_its_runs(configure):
    run = publish(configure())
    with pytest.raises(ConfigError, match=r"holds the runs of job\.toml"):
        publish(configure("other.toml"))
    with pytest.raises(ConfigError, match=r"job\.toml"):
        History(configure("other.toml")).find(run.name)
    shutil.rmtree(run)
    assert publish(configure("other.toml")).is_dir()


def test_a_kill_between_the_two_renames_is_mended(configure):
    config = configure()
    first, second = publish(config), publish(config)
    (config.output_dir / ".regpipe/work").mkdir()
    (config.output_dir / "latest").rename(config.output_dir / ".regpipe/work/latest")
    (config.output_dir / "latest").symlink_to(first.name)
    with open_output(config):
        assert (config.output_dir / "latest").resolve() == second


@pytest.mark.parametrize("make", [Path.mkdir, lambda path: path.write_text("my notes")])
def test_a_users_own_latest_is_not_replaced(configure, tmp_path, make):
    (tmp_path / "out").mkdir()
    make(tmp_path / "out/latest")
    with pytest.raises(ConfigError, match="in the way"):
        publish(configure())


def test_a_file_in_place_of_the_folder_is_named(configure, tmp_path):
    (tmp_path / "out").write_text("")
    with pytest.raises(ConfigError, match="a file is in its way"):
        publish(configure())


def test_latest_is_a_text_file_where_there_are_no_links(configure, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "no links on this file system")

    monkeypatch.setattr("os.symlink", refuse)
    publish(configure())
    newest = publish(configure())
    assert (newest.parent / "latest").read_text() == f"{newest.name}\n"


def test_keep_removes_only_this_configs_own_old_runs(configure):
    old, strangers, newer_format, damaged, restored = [publish(configure()) for _ in range(5)]
    edit_manifest(strangers, config_name="other.toml")
    edit_manifest(newer_format, format_version=99)
    (damaged / "run.json").write_text("{")
    seal(restored)
    copy = shutil.copytree(old, old.with_name("20200101T000000.000000Z"))
    notes = shutil.copytree(old, old.with_name(f"{old.name}-for-the-audit"))
    last = [publish(configure(keep=2)) for _ in range(2)]
    assert runs(configure()) == [copy, strangers, newer_format, damaged, restored, *last]
    assert notes.is_dir()


def test_trials_never_push_out_real_runs_and_are_never_the_baseline(configure):
    config = configure(keep=2)
    real = [publish(config) for _ in range(3)]
    trials = [publish(config, trial=True) for _ in range(3)]
    assert runs(config) == real[1:] + trials[1:]
    assert History(config).baseline().folder == real[-1]
    assert History(config).find(None).folder == trials[-1]


def test_a_damaged_run_is_not_the_baseline(configure):
    sound, damaged = publish(configure()), publish(configure())
    (damaged / "glance.parquet").write_bytes(b"PAR1")
    assert History(configure()).baseline().folder == sound


def test_keep_spares_runs_that_wait_for_their_archive_copy(configure):
    config = configure(keep=1, archive={"to": "vault"})
    waiting, archived = publish(config), publish(config)
    Receipts(archived=["vault"]).save(archived)
    newest = publish(configure(keep=1))  # even with [archive] commented out
    assert runs(config) == [waiting, newest]


def test_find(configure, tmp_path):
    history = History(configure(archive={"to": "vault"}))
    with pytest.raises(ConfigError, match=r"no run in .* yet"):
        history.find(None)
    first, second = publish(configure()), publish(configure())
    assert history.find(first.name).folder == first
    assert history.find("latest").folder == history.find(str(second.parent / "latest")).folder == second
    with pytest.raises(ConfigError, match=f"The newest: {second.name}"):
        history.find("yesterday")
    (tmp_path / "vault").mkdir()
    archived = first.rename(tmp_path / "vault" / first.name)
    assert history.find(first.name).folder == history.find(str(archived)).folder == archived


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: edit_manifest(run, format_version=2, data=None), "format version 2"),
        (lambda run: edit_manifest(run, rows_used="many"), "run.json cannot be read"),
        (lambda run: (run / "run.json").write_text("[]"), "run.json cannot be read"),
        (lambda run: (run / "run.json").unlink(), "has no run.json"),
        (lambda run: (run / "glance.parquet").unlink(), "glance.parquet is missing"),
        (lambda run: (run / "anova.parquet").write_text("x"), "anova.parquet"),
        (lambda run: (seal(run), edit_manifest(run, rows_used=2)), "does not match its checksum"),
    ],
)
def test_a_damaged_or_newer_run_is_refused_clearly(configure, damage, message):
    run = publish(configure())
    damage(run)
    with pytest.raises(DataError, match=message):
        SavedRun.open(run)


def render(config, folder, text):
    with open_output(config) as output, output.replacing(SavedRun.open(folder)) as replacement:
        (replacement.path / "report.html").write_text(text)
    return replacement.destination


def test_a_report_is_replaced_only_by_a_finished_one(configure):
    run = publish(configure())
    with (
        pytest.raises(OSError),
        open_output(configure()) as output,
        output.replacing(output.find(None)) as new,
    ):
        (new.path / "report.html").write_text("half")
        raise OSError
    assert (run / "report.html").read_text() == "first"
    assert render(configure(), run, "second") == run
    assert (run / "report.html").read_text() == "second"


def test_rendering_never_alters_an_archive_copy(configure, tmp_path):
    run = publish(configure())
    seal(run)
    for copy in (run, shutil.copytree(run, tmp_path / "vault" / run.name)):
        destination = render(configure(), copy, "second")
        assert destination == run.parent / "rendered" / run.name
        assert (destination / "report.html").read_text() == "second"
        assert (copy / "report.html").read_text() == "first"

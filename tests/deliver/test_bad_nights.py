"""Real kills, full disks and races, against the installed command."""

import itertools
import resource
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl
import psutil
import pytest

from jobs import PATIENCE, contents, grow_while_read, kill_at, wait_until
from partitioned import forced
from regpipe.config import read_config
from regpipe.runs.folder import open_output
from regpipe.runs.saved import SavedRun

STEPS = {"os.rename", "os.symlink", "shutil.rmtree", "smtplib.connect"}
MANY_SITES = {f"Site {number}": 2 for number in range(40)}
pytestmark = pytest.mark.slow


def remains(job):
    ours = {job.output / "latest", job.output / ".regpipe", job.output / ".regpipe/lock", *job.runs}
    found = {*job.output.iterdir(), *job.output.glob(".regpipe/*/*"), *job.folder.rglob("*.partial")}
    return found - ours - {job.output / "index.html"}


def busy_workers(run):
    """Its child processes, once two of them have loaded the plotting library."""
    assert run.poll() is None, run.stderr.read()
    children = psutil.Process(run.pid).children(recursive=True)
    with suppress(psutil.Error):
        drawing = [c for c in children if any("matplotlib" in part.path for part in c.memory_maps())]
        return len(drawing) >= 2 and [*drawing, *set(children) - set(drawing)]


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("first_step", [1, 2, 3])
def test_a_kill_at_any_step_damages_nothing_and_the_rest_is_delivered_later(job, smtp, first_step):
    job.configure(
        email=smtp.settings(), archive={"to": "vault"}, output={"dir": "out", "keep": 1, "tables": []}
    )
    job()
    for step in itertools.count(first_step, 3):
        previous, before = job.latest, contents(job.latest)
        smtp.mails.clear()
        killer = partial(kill_at, step, STEPS, job.folder)
        if job.feed()(prepare=killer, exits=[0, -signal.SIGKILL]).returncode == 0:
            break
        assert job.latest in job.runs
        for run in job.runs:
            assert SavedRun.open(run).table("glance").height == 2
        assert contents(previous) == before if previous.exists() else job.latest != previous
        for manifest in job.folder.glob("vault/*/run.json"):
            SavedRun.open(manifest.parent)

        job("deliver")
        assert job.latest == job.runs[-1]
        assert not remains(job)
        subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=job.folder / "vault" / job.latest.name)
        assert len(smtp.mails) in ([0] if job.latest == previous else [1, 2])  # 2: killed before its receipt
    assert step > 15


@pytest.mark.parametrize("victim", ["parent", "worker", "terminated", "interrupted"])
def test_a_kill_while_rendering_leaves_no_worker_and_no_lock(job, smtp, victim):
    job.feed(MANY_SITES)()
    previous, before = job.latest, contents(job.latest)
    job.configure(report={"formats": ["pdf"]}, compute={"workers": 2, "memory": "4GB"}, email=smtp.settings())
    with job.started() as run:
        children = wait_until(lambda: busy_workers(run))
        processes, number, code = {
            "parent": ([run], signal.SIGKILL, -signal.SIGKILL),
            "worker": (children[:1], signal.SIGKILL, 1),
            "terminated": ([run], signal.SIGTERM, 143),
            "interrupted": ([run, *children], signal.SIGINT, 130),
        }[victim]
        for process in processes:
            process.send_signal(number)
        assert run.wait(PATIENCE) == code
        wait_until(lambda: all(map(gone, children)))
        assert "Traceback" not in run.stderr.read()
    assert (job.runs, job.latest, contents(previous)) == ([previous], previous, before)
    assert bool(remains(job)) == (victim == "parent")
    assert [mail.subject for mail in smtp.mails] == ["Nightly lines: The run failed"] * (code in (1, 143))

    job.configure(report={"formats": []})()
    assert not remains(job)


def test_a_second_run_exits_6_and_leaves_the_first_alone(job, smtp):
    job.configure(email=smtp.settings())
    with open_output(read_config(job.file)) as output, output.draft() as draft:
        (draft.path / "half.parquet").write_text("in the making")
        for command in ("run", "fit", "render", "deliver"):
            assert "Another run" in job(command, exits=6).stderr
        assert (draft.path / "half.parquet").exists()
    (mail,) = smtp.mails
    assert "Another run" in mail.text


@pytest.mark.parametrize("limit", [100, 5_000, 20_000])
def test_a_write_that_fails_leaves_the_earlier_run(job, smtp, limit):
    job()
    before = contents(job.output)
    job.feed(rows=30 if limit > 5_000 else 500).configure(
        email=smtp.settings(), report=None, output={"dir": "out"}
    )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    stderr = job.installed(exits=1, preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"}).stderr
    assert "too large" in stderr and "bug" not in stderr
    assert contents(job.output) == before
    assert "too large" in smtp.mails[0].text


def test_a_full_disk_leaves_the_earlier_run(job):
    """On a small file system, mounted where only this test sees it."""
    private = ["unshare", "--map-root-user", "--mount"]
    job.output.mkdir()
    mount = f"mount -t tmpfs -o size=1m none '{job.output}'"
    if not shutil.which("unshare") or subprocess.run([*private, "sh", "-c", mount]).returncode:
        pytest.skip("needs unshare, with the right to mount a tmpfs")
    script = f"""
        {mount} && cd '{job.output}' && "$@" && sha256sum latest/* > ../sums && ls > ../names || exit 10
        for free in 0 16 40; do
            cat /dev/zero > .filler 2> /dev/null; truncate -s -${{free}}K .filler
            "$@"; [ $? = 1 ] || exit 11
            sha256sum -c ../sums && ls | cmp - ../names || exit 12
        done
        rm .filler && "$@"
    """
    stderr = job.installed(wrapper=[*private, "sh", "-c", script, "sh"]).stderr
    assert stderr.count("No space left") == stderr.count("Free some space") == 3 and "bug" not in stderr


def test_an_input_that_changes_while_it_is_read_is_refused(job):
    job()
    before = contents(job.output)
    assert "changed while" in job(prepare=partial(grow_while_read, job.folder / "data.csv"), exits=3).stderr
    assert contents(job.output) == before


@pytest.mark.parametrize("partitions", [{}, forced(120_000)], ids=["whole", "partitioned"])
def test_the_tables_do_not_depend_on_the_surroundings(job, partitions):
    rows, random = 300_000, np.random.default_rng(6)
    sites = np.array(["İzmir", "ızgara", "Ångström", "zeta", "Zeta ", *map(str, range(300))])
    pl.DataFrame(
        {
            "site": random.choice(sites, rows),
            "kind": random.choice(["b", "A", "é"], rows),
            # Through the night on which the clocks go forward in Europe.
            "at": np.datetime64("2026-03-01", "ms") + random.integers(0, 40 * 86_400, rows) * 1000,
            "x": random.normal(size=rows),
            "y": random.standard_t(3, size=rows),
        }
    ).write_csv(job.folder / "data.csv")
    model = {"formula": "y ~ x + at + kind", "group_by": "site", "order_by": "at"}
    job.configure(model=model, predict={"at": [{"x": 1, "at": "2026-03-29 02:30:00", "kind": "A"}]})
    surroundings = [
        (1, "/", {"LC_ALL": "C", "TZ": "UTC", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}),
        (5, job.folder, {"LC_ALL": "tr_TR.UTF-8", "TZ": "Europe/Berlin"}),
    ]
    tables = []
    for workers, cwd, env in surroundings:
        job.configure(compute={"workers": workers, "memory": "8GB"}, output={"dir": f"out{workers}"})
        job.installed("fit", cwd=cwd, env=env | partitions)
        tables.append(contents(job.latest))
        del tables[-1]["run.json"]
    assert {"augmented.csv", "glance.csv", "pooling.parquet", "predictions.parquet"} <= set(tables[0])
    assert [name for name in tables[0] if tables[1][name] != tables[0][name]] == []

"""A config with its data, and regpipe's commands run on it in processes of their own."""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name("regpipe"))
PATIENCE = 300  # seconds; only a hang should reach it

# Imports take most of a small run's time, so commands fork from a process that has done nothing else.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.preloaded"])  # found from the root, where pytest is run


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def kill_at(step, events, folder):
    """Has this process send itself SIGKILL at the `step`th of these audit events that concerns `folder`."""

    def count(event, arguments):
        nonlocal step
        if event in events and (event.startswith("smtplib") or str(folder) in str(arguments)):
            step -= 1
            if step == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def grow_while_read(file):
    """Has this process append a row to `file` as soon as its first read of it returns."""

    def watch(frame, event, function):
        was_read = event == "c_return" and function.__name__.startswith("read")
        if was_read and str(getattr(function.__self__, "name", "")) == str(file):
            sys.setprofile(None)
            with file.open("ab") as feed:
                feed.write(b"York,1,7\n")

    sys.setprofile(watch)


def _in_fork(command, env, streams, prepare):
    from regpipe.cli.commands import main

    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # an import may have looked it up
    for descriptor, file in enumerate(streams, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    if prepare:
        prepare()
    sys.argv = command
    main()


def _forked(command, env, prepare):
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        process = FORKS.Process(target=_in_fork, args=(command, env, streams, prepare))
        process.start()
        process.join(PATIENCE)
        process.kill()
        return subprocess.CompletedProcess(
            command, process.exitcode, *(s.read_text("utf-8") for s in streams)
        )


@dataclass
class Job:
    file: Path
    settings: dict = field(default_factory=dict)
    nights: int = 0

    @property
    def folder(self):
        return self.file.parent

    @property
    def output(self):
        return self.folder / self.settings["output"]["dir"]

    @property
    def latest(self):
        return (self.output / "latest").resolve()

    @property
    def runs(self):
        return sorted(self.output.glob("2*Z"))

    def configure(self, **sections):
        self.settings = {key: value for key, value in (self.settings | sections).items() if value is not None}
        self.file.write_text("".join(f"{k} = {toml(v)}\n" for k, v in self.settings.items()), "utf-8")
        return self

    def feed(self, slopes=None, curved=(), rows=30):
        """Writes a night's data: a line with a little noise for each site."""
        self.nights += 1
        noise = random.Random(self.nights)
        lines = [
            f"{site},{x},{5 + slope * x + (site in curved) * (x - rows / 2) ** 2 + noise.uniform(-1, 1)}\n"
            for site, slope in (slopes or {"Leeds": 2, "York": 2}).items()
            for x in range(rows)
        ]
        (self.folder / "data.csv").write_text("site,x,y\n" + "".join(lines), "utf-8")
        return self

    def command(self, name="run", *options):
        return [COMMAND, name, str(self.file), *map(str, options)]

    def __call__(self, name="run", *options, exits=0, env=None, prepare=None):
        """Runs a command in a fork, which first calls `prepare`. `exits` is the code, or those allowed."""
        return _checked(_forked(self.command(name, *options), os.environ | (env or {}), prepare), exits)

    def installed(self, name="run", *options, exits=0, env=None, wrapper=(), **process):
        """Runs the installed command from its very start, as cron would."""
        command, env = [*wrapper, *self.command(name, *options)], os.environ | (env or {})
        result = subprocess.run(
            command, capture_output=True, encoding="utf-8", env=env, timeout=PATIENCE, **process
        )
        return _checked(result, exits)

    @contextmanager
    def started(self, name="run", env=None):
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.command(name), env=os.environ | (env or {}), **streams) as run:
            try:
                yield run
            finally:
                run.kill()


def _checked(result, exits):
    assert result.returncode in ([exits] if isinstance(exits, int) else exits), result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


@pytest.fixture
def job(tmp_path):
    """It makes no report unless asked to."""
    return (
        Job(tmp_path / "nightly.toml")
        .feed()
        .configure(
            title="Nightly lines",
            data={"path": "data.csv"},
            model={"formula": "y ~ x", "group_by": ["site"]},
            report={"formats": []},
            output={"dir": "out"},
        )
    )

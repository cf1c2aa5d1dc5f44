import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name("regpipe"))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@dataclass
class Job:
    """A config and its data, run through the installed command. It makes no report unless asked to."""

    file: Path
    settings: dict = field(default_factory=dict)
    nights: int = 0

    @property
    def folder(self):
        return self.file.parent

    @property
    def output(self):
        return self.folder / "out"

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

    def __call__(self, name="run", *options, exits=0, env=None, wrapper=(), **process):
        result = subprocess.run(
            [*wrapper, *self.command(name, *options)],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | (env or {}),
            timeout=300,
            **process,
        )
        assert result.returncode == exits, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result


@pytest.fixture
def job(tmp_path):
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

"""`regpipe init`: a short, commented config for a data file."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from regpipe.config import Config
from regpipe.config.read import explain
from regpipe.errors import ConfigError, DataError
from regpipe.load import UnsettledError
from regpipe.prepare import open_table
from regpipe.schema.account import ColumnReading

BATCH_BYTES = 100_000_000
TEMPLATE = """\
# Run this with: regpipe run {name}
# title = "A title for the report"

[data]
path = {path}  # paths start at this file's folder
# where = "year >= 2020"  # a SQL condition on rows
{settings}
[model]
formula = {formula}  # as in R
{group_by}  # one fit for each group

[labels]  # names and units for plots and sentences
{labels}

[report]
formats = ["html", "pdf"]  # [] for tables only

[output]
dir = {output}  # each run gets a folder here
# keep = 30  # runs to keep; all by default
"""


def write_starter(data: Path, formula: str, group_by: Sequence[str], to: Path | None) -> Path:
    """Check that the data loads with these columns, and write its config. Never overwrites."""
    stem = Path(data.name.removesuffix(".gz")).stem.strip("*?_-. ").replace("*", "").replace("?", "")
    file = to or Path(f"{stem or 'config'}.toml")
    if file.is_dir():
        file /= f"{stem or 'config'}.toml"
    if os.path.lexists(file):
        raise ConfigError(f"{file} exists already. Remove it, or name another file.")
    # A Path has one slash where s3:// had two.
    remote = data.parts[0] == "s3:" if data.parts else False
    path = f"s3://{'/'.join(data.parts[1:])}" if remote else data.as_posix()
    try:
        config = Config.model_validate(
            {"data": {"path": path}, "model": {"formula": formula, "group_by": list(group_by)}}
        )
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
    if not remote and not data.is_absolute():
        source = data.parent.resolve() / data.name
        with suppress(ValueError):  # Windows has no path from one drive to another
            source = Path(os.path.relpath(source, file.parent.resolve()))
        path = source.as_posix()
    try:
        columns, unsettled = _columns(config), None
    except UnsettledError as error:
        # The setting that the message asks for needs a config to go in.
        columns, unsettled = (), error
    names = [column.name for column in columns if column.name not in group_by] or ["y"]
    text = TEMPLATE.format(
        name=_toml(file.name).strip('"'),
        path=_toml(path),
        settings="".join(f"# {line}\n" for line in str(unsettled or "").splitlines()),
        formula=_toml(formula),
        group_by=f"group_by = {_toml(list(group_by))}" if group_by else '# group_by = ["site"]',
        labels="\n".join(
            f'# {_toml_key(name)} = {{ name = {_toml(name)}, unit = "…" }}' for name in names[:6]
        ),
        output=_toml(f"reports/{file.stem}"),
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
    if unsettled:
        raise DataError(f"{unsettled}\nWrote {file}, which will run once that is settled.")
    return file


def _columns(config: Config) -> tuple[ColumnReading, ...]:
    with tempfile.TemporaryDirectory(prefix="regpipe-") as scratch:
        table = open_table(config.data, config.model.roles, Path.cwd(), Path(scratch), BATCH_BYTES)
        for _ in table.batches():  # a bad cell shows only as its batch is made
            pass
    return table.columns


def _toml(value: str | list[str]) -> str:
    """JSON's strings and lists are TOML's too, but for the one control character that JSON leaves bare."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _toml_key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)

"""The commands: read the arguments, call the stages, and turn errors into exit codes.

The numeric libraries are imported only once the config is known to be sound and the output folder is ours.
"""

import io
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.cli.arguments import parse
from regpipe.cli.failures import describe, stop_cleanly_on_signals
from regpipe.cli.startup import defer_unused_imports, run_lean
from regpipe.engine.console import Console
from regpipe.errors import CheckError, DeliveryError

if TYPE_CHECKING:
    from regpipe.config import Config
    from regpipe.runs.folder import OutputFolder


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stop_cleanly_on_signals()
    run_lean(lambda: execute(sys.argv[1:]))


def execute(words: Sequence[str]) -> int:
    """Gives the exit code."""
    command, arguments = parse((run, validate, fit, render, deliver, summary, init), words)
    try:
        command(**arguments)
    except BrokenPipeError:  # `regpipe summary ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except BaseException as error:
        message, code = describe(error)
        Console(arguments.get("quiet", False)).warn(message)
        return code
    return 0


def run(file: Path, output_dir: Path | None, quiet: bool, as_of: str | None, no_deliver: bool) -> None:
    """Run every stage: load, fit, augment, render, deliver."""
    config, console = _read(file, output_dir).at_time(as_of), Console(quiet)
    with _telling_failure(config, console, not no_deliver), _holding(config) as output:
        from regpipe import stages

        stages.run(config, output, console, rendering=True, delivering=not no_deliver)


def validate(file: Path, output_dir: Path | None, quiet: bool, as_of: str | None, connect: bool) -> None:
    """Check the config and the data, and write nothing."""
    config, console = _read(file, output_dir).at_time(as_of), Console(quiet)
    defer_unused_imports()
    from regpipe import deliver, report, stages
    from regpipe.report.terminal import recap
    from regpipe.runs.history import History

    History(config).check_owner()
    report.check_settings(config)
    with stages.passing_fit(config, console) as saved:
        recap.of_data(saved, console)
    deliver.check_ready(config)
    console.warn(*deliver.notices(config))
    if connect:
        deliver.connect(config).conclude(console)
    console.say("The config and the data are ready to run.")


def fit(file: Path, output_dir: Path | None, quiet: bool, as_of: str | None) -> None:
    """Write a run's tables, and no report."""
    with _holding(config := _read(file, output_dir).at_time(as_of)) as output:
        from regpipe import stages

        stages.run(config, output, Console(quiet), rendering=False, delivering=False)


def render(file: Path, run_id: str | None, output_dir: Path | None, quiet: bool) -> None:
    """Render a saved run's report, without the source data."""
    with _holding(config := _read(file, output_dir)) as output:
        from regpipe import stages

        stages.render_again(config, output, run_id, Console(quiet))


def deliver(file: Path, run_id: str | None, output_dir: Path | None, quiet: bool) -> None:
    """Send what a saved run still owes to its destinations."""
    with _holding(config := _read(file, output_dir)) as output:
        from regpipe import stages

        stages.deliver_owed(config, output, run_id, Console(quiet))


def summary(file: Path, group: str | None, saved_id: str | None, output_dir: Path | None) -> None:
    """Print each fit as R's summary() and anova() would."""
    config, console = _read(file, output_dir), Console()
    defer_unused_imports()
    from regpipe import stages
    from regpipe.report.terminal.summary import summaries
    from regpipe.runs.history import History

    source = nullcontext(History(config).find(saved_id)) if saved_id else stages.passing_fit(config, console)
    with source as saved:
        console.warn(*saved.manifest.notices)
        for text in summaries(saved, group):
            console.say(text)


def init(data: Path, formula: str, group_by: list[str] | None, to: Path | None, quiet: bool) -> None:
    """Write a short, commented config that runs."""
    from regpipe.cli.starter import write_starter

    written = write_starter(data, formula, group_by or (), to)
    Console(quiet).say(f"Wrote {written}. Next: regpipe run {shlex.quote(str(written))}")


def _read(file: Path, output_dir: Path | None) -> "Config":
    from regpipe.config import read_config
    from regpipe.engine.limits import bound_threads

    config = read_config(file, output_dir)
    bound_threads(config.compute.workers, config.compute.memory)
    return config


@contextmanager
def _holding(config: "Config") -> "Iterator[OutputFolder]":
    from regpipe.runs.folder import open_output

    with open_output(config) as output:
        defer_unused_imports()
        yield output


@contextmanager
def _telling_failure(config: "Config", console: Console, wanted: bool) -> Iterator[None]:
    try:
        yield
    except (
        DeliveryError,
        CheckError,
        KeyboardInterrupt,
    ):  # already told, or seen by whoever pressed the key
        raise
    except BaseException as error:
        if wanted:
            from regpipe.deliver import report_failure

            console.warn(*report_failure(config, describe(error)[0]))
        raise

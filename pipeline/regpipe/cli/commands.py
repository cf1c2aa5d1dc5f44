"""The commands: read the arguments, call the stages, and turn errors into exit codes.

The numeric libraries are imported only once the config is known to be sound and the output folder is ours.
"""

import io
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regpipe.cli.failures import describe, stop_cleanly_on_signals
from regpipe.cli.startup import defer_unused_imports, lean_process
from regpipe.engine.console import Console
from regpipe.errors import CheckError, DeliveryError

if TYPE_CHECKING:
    from regpipe.config import Config
    from regpipe.runs.folder import OutputFolder

app = typer.Typer(
    help="Fit one linear regression per group, and report where to look.\n\n"
    'To start: regpipe init data.csv --formula "y ~ x" --group-by site, then regpipe run data.toml',
    epilog="Exit codes: 0 done; 1 the machine failed; 2 wrong command or config; 3 unusable data; "
    "4 a delivery failed; 5 a check failed; 6 another run holds the output folder.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The job's TOML file.", readable=False)]
OutputDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Replaces output.dir.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing unless something is wrong.")]
AsOf = Annotated[
    str | None, typer.Option(metavar="TIME", help="SQL's current_date and now(). Default: the run's start.")
]
RunId = Annotated[
    str | None,
    typer.Option("--run", metavar="ID", help="A run's id, or its folder. Default: the newest run."),
]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stop_cleanly_on_signals()
    with lean_process():
        app(prog_name="regpipe")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"regpipe {metadata.version('regpipe')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    file: ConfigFile,
    output_dir: OutputDir = None,
    quiet: Quiet = False,
    as_of: AsOf = None,
    no_deliver: Annotated[bool, typer.Option("--no-deliver", help="A trial: deliver nothing.")] = False,
) -> None:
    """Run every stage: load, fit, augment, render, deliver."""
    with _command(quiet) as console:
        config = _read(file, output_dir).at_time(as_of)
        with _telling_failure(config, console, not no_deliver), _holding(config) as output:
            from regpipe import stages

            stages.run(config, output, console, rendering=True, delivering=not no_deliver)


@app.command()
def validate(
    file: ConfigFile,
    output_dir: OutputDir = None,
    quiet: Quiet = False,
    as_of: AsOf = None,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also log in to each destination, and send nothing.")
    ] = False,
) -> None:
    """Check the config and the data, and write nothing."""
    with _command(quiet) as console:
        config = _read(file, output_dir).at_time(as_of)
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


@app.command()
def fit(file: ConfigFile, output_dir: OutputDir = None, quiet: Quiet = False, as_of: AsOf = None) -> None:
    """Write a run's tables, and no report."""
    with _command(quiet) as console, _holding(config := _read(file, output_dir).at_time(as_of)) as output:
        from regpipe import stages

        stages.run(config, output, console, rendering=False, delivering=False)


@app.command()
def render(
    file: ConfigFile, run_id: RunId = None, output_dir: OutputDir = None, quiet: Quiet = False
) -> None:
    """Render a saved run's report, without the source data."""
    with _command(quiet) as console, _holding(config := _read(file, output_dir)) as output:
        from regpipe import stages

        stages.render_again(config, output, run_id, console)


@app.command()
def deliver(
    file: ConfigFile, run_id: RunId = None, output_dir: OutputDir = None, quiet: Quiet = False
) -> None:
    """Send what a saved run still owes to its destinations."""
    with _command(quiet) as console, _holding(config := _read(file, output_dir)) as output:
        from regpipe import stages

        stages.deliver_owed(config, output, run_id, console)


@app.command()
def summary(
    file: ConfigFile,
    group: Annotated[
        str | None, typer.Option(metavar="KEY", help="Only this group; join its keys by commas.")
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option("--run", metavar="ID", help='A saved run, or "latest". Default: fit the data now.'),
    ] = None,
    output_dir: OutputDir = None,
) -> None:
    """Print each fit as R's summary() and anova() would."""
    with _command(quiet=False) as console:
        config = _read(file, output_dir)
        from regpipe import stages
        from regpipe.report.terminal.summary import summaries
        from regpipe.runs.history import History

        source = nullcontext(History(config).find(run_id)) if run_id else stages.passing_fit(config, console)
        with source as saved:
            console.warn(*saved.manifest.notices)
            for text in summaries(saved, group):
                console.say(text)


@app.command()
def init(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table, such as a CSV or Excel file.", readable=False)
    ],
    formula: Annotated[str, typer.Option(help='As in R: "y ~ x".')],
    group_by: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A group column; can be repeated.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: DATA's name with .toml, here.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Write a short, commented config that runs."""
    with _command(quiet) as console:
        from regpipe.cli.starter import write_starter

        written = write_starter(data, formula, group_by or (), to)
        console.say(f"Wrote {written}. Next: regpipe run {shlex.quote(str(written))}")


@contextmanager
def _command(quiet: bool) -> Iterator[Console]:
    console = Console(quiet)
    try:
        yield console
    except BrokenPipeError:  # `regpipe summary ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except BaseException as error:
        message, code = describe(error)
        console.warn(message)
        raise typer.Exit(code) from None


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

"""load -> fit -> augment -> render -> deliver, and the commands that are made of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from regpipe import deliver, report
from regpipe.cli import recap
from regpipe.cli.console import Console
from regpipe.config import Config
from regpipe.engine.progress import Stopwatch
from regpipe.engine.workers import Workers, start_workers
from regpipe.errors import DeliveryError
from regpipe.partitions.job import Runner
from regpipe.partitions.scratch import open_store, passing_folder
from regpipe.results import across_groups
from regpipe.review.checks import parse_rule
from regpipe.runs.folder import Draft, Output
from regpipe.runs.saved import SavedRun


def run(config: Config, output: Output, console: Console, rendering: bool, delivering: bool) -> None:
    if rendering:
        report.check_settings(config)
    if delivering:
        deliver.check_settings(config)
        console.warn(*deliver.notices(config))
    with start_workers(config.compute) as workers:
        with output.draft() as draft:
            saved = _fit(config, draft, output.baseline(), workers, console, trial=not delivering)
            if rendering:
                saved = _render(config, saved, workers, console)
            saved = SavedRun(draft.publish(), saved.manifest)
        recap.of_run(saved, console)
        try:
            if delivering:
                _deliver(config, saved, workers, console)
        finally:
            output.prune()
    recap.raise_for_checks(saved)


def _fit(
    config: Config, draft: Draft, previous: SavedRun | None, workers: Workers, console: Console, trial: bool
) -> SavedRun:
    for check in config.checks:
        parse_rule(check, config.model)
    runner, clock = Runner(config, workers, console.progress), Stopwatch()
    with open_store(config, draft.scratch) as store:
        with clock.timing("load"):
            data = runner.load(store)
        with clock.timing("fit"):
            results = across_groups(config, data, runner.fit(data), previous, draft.scratch)
        with clock.timing("augment"):
            augmented = runner.augment(data, draft.path / "augmented.parquet")
    with clock.timing("write"):
        console.progress.show("Writing the tables")
        results.write(draft.path, augmented, config.output.tables)
    return _saved(SavedRun(draft.path, results.manifest(config, draft, trial, clock.seconds)))


def _render(config: Config, saved: SavedRun, workers: Workers, console: Console) -> SavedRun:
    manifest, clock = saved.manifest, Stopwatch()
    with clock.timing("render"):
        notices = report.render(saved, config, saved.folder, workers, console.progress)
    update = {"notices": (*manifest.notices, *notices), "timings": manifest.timings | clock.seconds}
    return _saved(replace(saved, manifest=manifest.model_copy(update=update)))


def _saved(saved: SavedRun) -> SavedRun:
    (saved.folder / "run.json").write_text(saved.manifest.model_dump_json(indent=2) + "\n", "utf-8")
    return saved


def _deliver(config: Config, saved: SavedRun, workers: Workers, console: Console) -> None:
    outcome = deliver.deliver(saved, config, workers, console.progress)
    console.say(*outcome.done)
    console.warn(*outcome.notices)
    if outcome.failures:
        raise DeliveryError("\n".join(outcome.failures))


def render_again(config: Config, output: Output, run_id: str | None, console: Console) -> None:
    report.check_settings(config)
    saved = output.find(run_id)
    with start_workers(config.compute) as workers:
        _replace_reports(config, output, saved, workers, console)


def deliver_owed(config: Config, output: Output, run_id: str | None, console: Console) -> None:
    saved = output.find(run_id)
    deliver.check_deliverable(saved, config)
    # The night's cluster may be gone by now, and must not hold up the mail.
    with start_workers(config.compute.model_copy(update={"scheduler": None})) as workers:
        if not all((saved.folder / f"report.{form}").exists() for form in config.report.formats):
            _replace_reports(config, output, saved, workers, console)
        _deliver(config, saved, workers, console)


def _replace_reports(
    config: Config, output: Output, saved: SavedRun, workers: Workers, console: Console
) -> None:
    formats = config.report.formats or ("html", "pdf")
    with output.replacing(saved) as new:
        console.warn(*report.render(saved, config, new.path, workers, console.progress, formats))
    console.say(*recap.report_paths(new.destination))


@contextmanager
def passing_fit(config: Config, console: Console) -> Iterator[SavedRun]:
    """A fit in a temporary folder, for the commands that only print."""
    with passing_folder(config) as folder, start_workers(config.compute) as workers:
        bare = config.model_copy(update={"output": config.output.model_copy(update={"tables": ()})})
        with Output(bare.located(config.file, folder)).draft() as draft:
            yield _fit(bare, draft, None, workers, console, trial=True)

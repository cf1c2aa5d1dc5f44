"""load -> fit -> augment -> render -> deliver, and the commands that are made of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from regpipe import report
from regpipe.analyses import saving
from regpipe.analyses.fleet import Fleet, Surroundings
from regpipe.analyses.partition import check_settings
from regpipe.config import Config
from regpipe.engine.console import Console
from regpipe.engine.progress import Stopwatch
from regpipe.engine.workers import Workers, start_workers
from regpipe.errors import CheckError
from regpipe.partitions.job import Runner
from regpipe.partitions.scratch import open_store, passing_folder
from regpipe.report.terminal import recap
from regpipe.report.verdict import verdict
from regpipe.runs import durable
from regpipe.runs.folder import Draft, OutputFolder
from regpipe.runs.history import History
from regpipe.runs.index import write_index
from regpipe.runs.saved import SavedRun


def run(config: Config, output: OutputFolder, console: Console, rendering: bool, delivering: bool) -> None:
    if rendering:
        report.check_settings(config)
    if delivering:
        from regpipe import deliver  # a tenth of a small fit's time

        deliver.check_settings(config)
        console.warn(*deliver.notices(config))
    with start_workers(config.compute, rendering) as workers:
        with output.draft() as draft:
            saved, failures = _fit(config, draft, output.baseline(), workers, console, trial=not delivering)
            headline, attention = (judged := verdict(saved, limit=0)).recorded
            saved = _saved(saved, [], Stopwatch(), verdict=headline, needs_attention=attention)
            if rendering:
                saved = _render(config, saved, workers, console)
            saved = SavedRun(draft.publish(), saved.manifest)
        recap.of_run(saved, judged, console)
        try:
            if delivering:
                deliver.deliver(saved, config, workers, console.progress).conclude(console)
        finally:
            output.prune()
            _list_runs(output, console)
    if failures:
        raise CheckError("\n".join(failures))


def _fit(
    config: Config, draft: Draft, previous: SavedRun | None, workers: Workers, console: Console, trial: bool
) -> tuple[SavedRun, list[str]]:
    """The run, and the failures that end the command once it is delivered."""
    check_settings(config)
    runner, clock = Runner(config, workers, console.progress), Stopwatch()
    with durable.syncing(draft.path):
        with open_store(config, draft.scratch) as store:
            with clock.timing("load"):
                data = runner.load(store)
            with clock.timing("fit"):
                summary = runner.fit(data)
                earlier = History(config).baselines()
                around = Surroundings(
                    config.data, data.account, config.folder, draft.scratch, previous, config.now, earlier
                )
                fleet = Fleet(
                    summary, data.computations, lambda each: summary.frames[each.analysis.name], around
                )
                tables = saving.tables_of(fleet)
            with clock.timing("augment"):
                augmented = runner.augment(data, draft.path / "augmented.parquet")
        with clock.timing("write"):
            console.progress.show("Writing the tables")
            notices = saving.write_tables(tables, draft.path, augmented, config.output.tables)
    saved = SavedRun(draft.path, saving.manifest_of(fleet, config, draft.run_id, draft.created, trial))
    return _saved(saved, notices, clock), [each for output in fleet.outputs for each in output.failures]


def _list_runs(output: OutputFolder, console: Console) -> None:
    console.warn(*write_index(output, lambda folder: verdict(SavedRun.open(folder), limit=0).recorded))


def _render(config: Config, saved: SavedRun, workers: Workers, console: Console) -> SavedRun:
    with (clock := Stopwatch()).timing("render"):
        notices = report.render(saved, config, saved.folder, workers, console.progress)
    return _saved(saved, notices, clock, report_notices=tuple(notices))


def _saved(saved: SavedRun, notices: list[str], clock: Stopwatch, **more: object) -> SavedRun:
    manifest = saved.manifest
    update = {"notices": (*manifest.notices, *notices), "timings": manifest.timings | clock.seconds}
    saved = replace(saved, manifest=manifest.model_copy(update=update | more))
    saved.save_manifest()
    return saved


def render_again(config: Config, output: OutputFolder, run_id: str | None, console: Console) -> None:
    report.check_settings(config)
    saved = output.find(run_id)
    with start_workers(config.compute) as workers:
        _replace_reports(config, output, saved, workers, console)


def deliver_owed(config: Config, output: OutputFolder, run_id: str | None, console: Console) -> None:
    from regpipe import deliver

    saved = output.find(run_id)
    deliver.check_deliverable(saved, config)
    # The night's cluster may be gone by now, and must not hold up the mail.
    with start_workers(config.compute.model_copy(update={"scheduler": None})) as workers:
        if not all((saved.folder / f"report.{form}").exists() for form in config.report.formats):
            _replace_reports(config, output, saved, workers, console)
        deliver.deliver(saved, config, workers, console.progress).conclude(console)


def _replace_reports(
    config: Config, output: OutputFolder, saved: SavedRun, workers: Workers, console: Console
) -> None:
    formats = config.report.formats or ("html", "pdf")
    with output.replacing(saved) as new:
        console.warn(*report.render(saved, config, new.path, workers, console.progress, formats))
    console.say(*recap.report_paths(new.destination))
    _list_runs(output, console)


@contextmanager
def passing_fit(config: Config, console: Console) -> Iterator[SavedRun]:
    """A fit in a temporary folder, for the commands that only print."""
    with passing_folder(config) as folder, start_workers(config.compute, rendering=False) as workers:
        bare = config.model_copy(update={"output": config.output.model_copy(update={"tables": ()})})
        with OutputFolder(bare.located(config.file, folder)).draft() as draft:
            yield _fit(bare, draft, None, workers, console, trial=True)[0]

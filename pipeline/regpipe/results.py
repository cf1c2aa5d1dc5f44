"""What spans all groups, from their summaries; and the run's tables and `run.json`, written out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version

import polars as pl

from regpipe.config import Config
from regpipe.export import write_copies
from regpipe.load import read_new_rows
from regpipe.model import Fits
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.model.levels import check_references
from regpipe.partitions.split import Split
from regpipe.partitions.store import write_table
from regpipe.review import changes, checks
from regpipe.review.findings import findings
from regpipe.runs.folder import Draft
from regpipe.runs.manifest import SAME_INPUT, Comparison, Manifest
from regpipe.runs.saved import SavedRun
from regpipe.schema.account import Account
from regpipe.schema.names import TABLES
from regpipe.tables.adjust import with_p_adjusted
from regpipe.tables.predictions import predictions
from regpipe.tables.summary import Summary, with_keys

LIBRARIES = ("regpipe", "polars", "numpy", "scipy", "matplotlib", "weasyprint")


@dataclass(frozen=True)
class Results:
    tables: dict[str, pl.DataFrame]  # all but `augmented`
    data: Account
    predict_data: Account | None
    excluded: Counter[str]
    comparison: Comparison
    notices: list[str]

    def write(self, folder: Path, augmented: Sequence[Path], copies: Sequence[str]) -> None:
        for name, table in self.tables.items():
            write_table(table, folder / f"{name}.parquet")
        batches: dict[str, Callable[[], Iterator[pl.DataFrame]]] = {
            name: partial(iter, [table]) for name, table in self.tables.items()
        }
        batches["augmented"] = lambda: (pl.read_parquet(file, glob=False) for file in augmented)
        self.notices.extend(write_copies({n: batches[n] for n in TABLES if n in batches}, copies, folder))

    def manifest(self, config: Config, draft: Draft, trial: bool, timings: dict[str, float]) -> Manifest:
        glance = self.tables["glance"]
        return Manifest(
            run_id=draft.run_id,
            created=draft.created,
            config_name=config.file.name,
            trial=trial,
            versions={"python": python_version()} | {name: metadata.version(name) for name in LIBRARIES},
            config=config.model_dump(mode="json", exclude_unset=True),
            data=self.data,
            predict_data=self.predict_data,
            rows_used=rows_used(glance),
            rows_excluded=dict(sorted(self.excluded.items(), key=lambda each: (-each[1], each[0]))),
            groups=dict(glance["status"].value_counts().sort("status").iter_rows()),
            comparison=self.comparison,
            notices=tuple(self.notices),
            timings=timings,
        )


def rows_used(glance: pl.DataFrame) -> int:
    return int(glance.filter(pl.col("status") != "skipped")["nobs"].sum())


def across_groups(
    config: Config, data: Split, summary: Summary, previous: SavedRun | None, scratch: Path
) -> Results:
    assert summary.fits is not None
    model, columns = config.model, data.account.columns
    design, notices = Design.of(model.parsed, columns), [*data.account.notices, *data.notices]
    fits_table = summary.fits.drop(GROUP)
    coefficients = with_p_adjusted(summary.coefficients)
    by_group = {"coefficients": coefficients, "glance": summary.glance, "anova": summary.anova}
    tables, predict_data = {"fits": fits_table}, None
    found: list[pl.DataFrame] = []

    if model.reference:
        check_references(model, design, Fits.from_table(model, columns, fits_table).learned.levels)
    if config.predict.at or config.predict.path:
        needed = [name for name in model.parsed.predictor_columns if name not in model.group_by]
        frames, predict_data = read_new_rows(
            config.predict, config.data, columns, needed, model.group_by, config.folder, scratch
        )
        tables["predictions"], unmatched = predictions(Fits.from_table(model, columns, fits_table), frames)
        notices += [*(predict_data.notices if predict_data else ()), *unmatched]
    if data.common and (pooling := data.common.table(summary.pool)) is not None:
        tables["pooling"] = pooling
    if config.checks:
        glance = with_keys(summary.glance, summary.keys).with_columns(summary.glance[GROUP])
        by_group["checks"], found = checks.evaluate(config.checks, model, design, glance, coefficients)

    keys, changed = summary.keys, previous and changes.compare(summary, model, design, previous)
    comparison = _comparison(data.account, previous, compared=changed is not None)
    if changed:
        keys, found = changed.keys, [*found, *changed.findings]
        tables["changes"] = with_keys(changed.table, keys)
    if comparison.same_input:
        notices.append(SAME_INPUT)
    tables["findings"] = findings(summary, model, design, found, keys)
    tables |= {name: with_keys(table, summary.keys) for name, table in by_group.items()}
    return Results(tables, data.account, predict_data, summary.excluded, comparison, notices)


def _comparison(data: Account, previous: SavedRun | None, compared: bool) -> Comparison:
    if previous is None:
        return Comparison()
    now, then = (sorted(each.sha256 for each in account.inputs) for account in (data, previous.manifest.data))
    return Comparison(
        state="compared" if compared else "model_changed",
        previous_run=previous.manifest.run_id,
        same_input=now == then,
    )

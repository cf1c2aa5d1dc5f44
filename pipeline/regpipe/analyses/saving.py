"""Writes a fleet's tables into a run's folder, and says what the run did."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from platform import python_version

import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.fleet import Fleet
from regpipe.config import Config
from regpipe.export import write_copies
from regpipe.export.workbook import Batches
from regpipe.runs.manifest import Manifest
from regpipe.schema.names import result_keys
from regpipe.tables.files import write_table

LIBRARIES = ("regpipe", "polars", "numpy", "scipy", "matplotlib", "weasyprint")


def tables_of(fleet: Fleet) -> dict[str, pl.DataFrame]:
    """All that apply but `augmented`, which may be larger than memory."""
    tables = {name: fleet.table(name) for name in TABLES if name != "augmented"}
    return {name: table for name, table in tables.items() if table is not None}


def write_tables(
    tables: dict[str, pl.DataFrame], folder: Path, augmented: pl.DataFrame | list[Path], copies: Sequence[str]
) -> list[str]:
    """`augmented` is a table, or its files in the folder. Gives notices of what did not fit in a copy."""
    batches: dict[str, Batches] = {}
    if isinstance(augmented, list):
        batches["augmented"] = lambda: (pl.read_parquet(file, glob=False) for file in augmented)
    else:
        tables = tables | {"augmented": augmented}
    batches |= {name: partial(iter, [table]) for name, table in tables.items() if not TABLES[name].internal}
    # Side by side, since each spends part of its time waiting for the system.
    with ThreadPoolExecutor(1) as beside:
        written = beside.map(write_table, tables.values(), [folder / f"{name}.parquet" for name in tables])
        notices = write_copies({name: batches[name] for name in TABLES if name in batches}, copies, folder)
        list(written)
    return notices


def manifest_of(fleet: Fleet, config: Config, run_id: str, created: datetime, trial: bool) -> Manifest:
    glance, excluded = fleet.glance, fleet.summary.excluded
    return Manifest(
        run_id=run_id,
        created=created,
        now=config.now,
        as_of=config.as_of,
        config_name=config.file.name,
        trial=trial,
        versions={"python": python_version()} | {name: _version(name) for name in LIBRARIES},
        config=config.model_dump(mode="json", exclude_unset=True),
        keys=tuple(result_keys(fleet.model.group_by)),
        data=fleet.around.account,
        rows_used=int(glance.filter(pl.col("status") != "skipped")["nobs"].sum()),
        rows_excluded=dict(sorted(excluded.items(), key=lambda each: (-each[1], each[0]))),
        groups=dict(glance["status"].value_counts().sort("status").iter_rows()),
        notices=tuple(fleet.notices),
        timings={},
        **{key: value for output in fleet.outputs for key, value in output.manifest.items()},
    )


def _version(library: str) -> str:
    """`metadata.version` parses the library's whole description and licences, for 2% of a small fit."""
    found = re.search(r"(?m)^Version: *(\S+)", metadata.distribution(library).read_text("METADATA") or "")
    return found[1] if found else metadata.version(library)

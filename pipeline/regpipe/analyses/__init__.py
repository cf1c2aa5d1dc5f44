"""Everything that regpipe works out, a folder for each. docs/architecture.md says how to add one."""

from dataclasses import replace
from importlib import import_module

from regpipe.schema.analysis import Analysis, FindingKind, TableSpec

# In the order of the report.
FOLDERS = (
    "fit",
    "exclusions",
    "monitor",
    "checks",
    "changes",
    "misfit",
    "peers",
    "pooling",
    "huber",
    "rivals",
    "rolling",
    "predictions",
    "shelf_life",  # these two replace the plots that others have drawn on
    "calibration",
)

ANALYSES: tuple[Analysis, ...] = tuple(import_module(f"{__name__}.{each}").ANALYSIS for each in FOLDERS)
FINDINGS: dict[str, FindingKind] = {kind.name: kind for each in ANALYSES for kind in each.findings}
SET_ASIDE = tuple(reason for each in ANALYSES for reason in each.sets_aside)


def _tables() -> dict[str, TableSpec]:
    """The first analysis to describe a table makes it, and later ones add columns."""
    tables: dict[str, TableSpec] = {}
    for table in (table for each in ANALYSES for table in each.tables):
        first = tables.get(table.name, table)
        tables[table.name] = replace(first, columns={**first.columns, **table.columns})
    return tables


TABLES = _tables()

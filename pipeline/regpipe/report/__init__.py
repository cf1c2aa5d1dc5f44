"""A saved run -> sentences, plots, HTML and PDF.

Importing this package loads nothing heavy: workers need no Polars, and text needs no WeasyPrint.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regpipe.config.whole import Config
    from regpipe.engine.progress import Progress
    from regpipe.engine.workers import Workers
    from regpipe.runs.saved import SavedRun


def render(
    run: "SavedRun",
    config: "Config",
    into: Path,
    workers: "Workers",
    progress: "Progress",
    formats: Sequence[str] | None = None,
) -> list[str]:
    """Writes report.html and report.pdf into a folder, and returns notices about them."""
    from regpipe.report.assembly import write_report

    formats = config.report.formats if formats is None else formats
    return write_report(run, config, into, workers, progress, formats) if formats else []


def check_settings(config: "Config") -> None:
    """Refuses a logo or template that cannot be used, before any time goes into a fit."""
    if config.report.formats and (config.report.logo or config.report.templates):
        from regpipe.report.theme import load_theme

        load_theme(config.report, config.folder)

"""Copies of the tables for spreadsheets."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import polars as pl

from regpipe.export.text import write_csv
from regpipe.export.workbook import write_workbook

__all__ = ["write_copies"]


def write_copies(
    tables: Mapping[str, Callable[[], Iterator[pl.DataFrame]]], formats: Collection[str], folder: Path
) -> list[str]:
    """Write `<name>.csv` and `tables.xlsx`, as `formats` asks. Gives notices of what did not fit."""
    if "csv" in formats:
        for name, batches in tables.items():
            write_csv(batches(), folder / f"{name}.csv")
    return write_workbook(tables, folder / "tables.xlsx") if "xlsx" in formats else []

"""Has Polars write a table's file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

# Floats hardly compress: the default level takes nearly twice as long to save a tenth. Small pages help.
LASTING: dict[str, Any] = {"compression": "zstd", "compression_level": 1, "data_page_size": 2**17}


def write_table(frame: pl.DataFrame, file: Path, **packing: Any) -> None:
    with system_errors(file):
        frame.write_parquet(file, **(packing or LASTING))


@contextmanager
def system_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.ComputeError, OSError) as error:
        # Polars reports a full disk as a fault of its writer, with the system's code in the text.
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(code := int(found[1]), os.strerror(code), str(file)) from None
        if "transport error" in str(error):  # the same in the footer, with no code: writing on gets it
            with file.open("ab") as stream:
                stream.write(bytes(2**16))
        raise

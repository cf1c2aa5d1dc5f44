"""A table as a Parquet file."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl


def write_table(frame: pl.DataFrame, file: Path, **packing: Any) -> None:
    try:
        frame.write_parquet(file, **packing)
    except (pl.exceptions.ComputeError, OSError) as error:
        # Polars reports a full disk as a fault of its Parquet writer, with the system's code in the text.
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(code := int(found[1]), os.strerror(code), str(file)) from None
        if "transport error" in str(error):  # the same in the footer, with no code: writing on gets it
            with file.open("ab") as stream:
                stream.write(bytes(2**16))
        raise

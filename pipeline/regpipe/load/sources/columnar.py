"""Formats that carry their own types: Parquet, Arrow and JSON Lines."""

import codecs
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from regpipe.engine.s3 import polars_options
from regpipe.errors import DataError
from regpipe.load import source as sources
from regpipe.load.source import Pieces, Source, counting, first_line, size_in_memory
from regpipe.load.sources.aborts import surviving
from regpipe.load.sources.python_values import frame_of_dicts


def read_parquet(source: Source, file: Path | str, wanted: Sequence[str]) -> Pieces:
    """`file` may be the URL of an object on S3."""
    options = polars_options() if isinstance(file, str) else {}
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False, **options)
    names = surviving(scan.collect_schema)
    # A partitioned data set keeps some columns in its folders' names: site=Leeds/part-0.parquet.
    for name, value in re.findall(r"([^/=]+)=([^/]*)/", source.name):
        if name not in names:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(name))
    return _slices(source, scan)


def read_arrow(source: Source, file: Path, wanted: Sequence[str]) -> Pieces:
    with file.open("rb") as stream:
        is_file = stream.read(6) == b"ARROW1"
    return _slices(
        source,
        pl.scan_ipc(file, glob=False) if is_file else surviving(lambda: pl.read_ipc_stream(file)).lazy(),
    )


def _slices(source: Source, scan: pl.LazyFrame) -> Pieces:
    """Each slice is a query of its own, so the pages that it maps are let go before the next."""
    rows, sample = surviving(scan.select(pl.len()).collect).item(), surviving(scan.head(1_000).collect)
    step = max(1, 8 * sources.PIECE_BYTES * sample.height // max(1, size_in_memory(sample)))
    starts = range(0, rows, step)
    if stretch := source.stretch:  # of the same pieces that the whole file has
        first, end = round(stretch.start * len(starts)), round(stretch.end * len(starts))
        starts, source.skipped = starts[first:end], min(rows, first * step)
    for start in starts or [rows]:
        piece = surviving(scan.slice(start, step).collect)
        if piece.height != min(step, rows - start):
            raise OSError("it holds other rows than it says")
        yield piece, counting(start + 1, piece.height)


def read_json_lines(source: Source, file: Path, wanted: Sequence[str]) -> Pieces:
    source.unit, source.ragged, line = "line", True, 1
    with file.open("rb") as stream:
        while block := stream.readlines(sources.PIECE_BYTES // 2):
            block[0] = block[0].removeprefix(codecs.BOM_UTF8)
            filled = {number: text for number, text in enumerate(block, line) if text.strip()}
            objects = [_object(text, source, number) for number, text in filled.items()]
            if objects:
                yield frame_of_dicts(objects), pl.Series(list(filled), dtype=pl.Int64)
            line += len(block)


def _object(text: bytes, source: Source, line: int) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
    else:
        if isinstance(parsed, dict):
            return parsed
        problem = "it is not an object"
    cause = "" if text.endswith(b"\n") else " The file may have been cut off."
    raise DataError(f"{source.place(line)} is not one whole JSON object ({problem}).{cause}")

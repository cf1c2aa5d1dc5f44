"""Another table below the first, whose rows would stand under the wrong names."""

from collections.abc import Iterable

import polars as pl

from regpipe.load.cells.column import Converted
from regpipe.load.sheet.headers import LINE, fold
from regpipe.load.source import UnsettledError, quoted
from regpipe.load.spool import Piece

MOST_SUSPECTS = 200  # in a piece


def refuse_second_header(piece: Piece, typed: Iterable[Converted], line_above: int) -> None:
    """A new row with two of: words where figures belong, a gap above it, one of the header's names."""
    flags = [each.bad for each in typed if each.bad is not None]
    if piece.frame.is_empty() or (not flags and piece.lines[-1] - line_above == piece.frame.height):
        return
    frame, lines = piece.frame.drop(LINE), pl.concat([pl.Series([line_above] * 2), piece.lines])
    after_gap = piece.lines - lines.head(frame.height) > 2
    is_wordy = pl.select(pl.any_horizontal(pl.zeros(frame.height, pl.Boolean), *flags)).to_series()
    if flags:
        has_figures = pl.any_horizontal(pl.all().cast(pl.String).str.contains(r"^\s*[-+<>]?\.?\d"))
        is_wordy &= ~frame.select(has_figures).to_series().fill_null(False)
    names = [fold(name) for name in frame.columns]
    for row in (
        each for suspects in (is_wordy, after_gap) for each in suspects.arg_true().head(MOST_SUSPECTS)
    ):
        cells = [fold(str(cell or "")) for cell in frame.row(row)]
        words = [cell for cell in cells if cell]
        has_a_name = not set(words).isdisjoint(names)
        is_suspect = (is_wordy[row] + after_gap[row] + has_a_name) > 1 and len(set(words)) == len(words) > 1
        is_new = is_suspect and not any(
            each[row] is not None and (each[:row] == each[row]).any() for each in frame
        )
        if is_new and cells != names:
            line = piece.lines[row]
            raise UnsettledError(
                f"{piece.source.place(line)} looks like the header of a second table "
                f"({', '.join(map(quoted, words[:4]))}).\nUnder [data], set last_line = {line - 1} to read "
                f"the first table, or header_line = {line} to read the second."
            )

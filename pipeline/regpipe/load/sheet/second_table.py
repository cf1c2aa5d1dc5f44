"""Another table below the first, whose rows would stand under the wrong names."""

from collections.abc import Iterable

import polars as pl

from regpipe.load.cells.column import Converted
from regpipe.load.sheet.headers import LINE, fold, has_figure
from regpipe.load.source import UnsettledError, quoted
from regpipe.load.spool import Piece

MOST_SUSPECTS = 200  # in a piece


def refuse_second_header(piece: Piece, typed: Iterable[Converted], line_above: int) -> None:
    """A row of new words, some where figures belong, after a gap or with one of the header's names."""
    flags = [each.bad for each in typed if each.bad is not None]
    if not flags:
        return
    frame, lines = piece.frame.drop(LINE), pl.concat([pl.Series([line_above]), piece.lines])
    is_wordy = pl.DataFrame({str(n): each for n, each in enumerate(flags)}).max_horizontal()
    has_digit = frame.select(pl.any_horizontal(pl.all().cast(pl.String).str.contains(r"^\s*[-+<>]?\.?\d")))
    names = [fold(name) for name in frame.columns]
    for row in (is_wordy & ~has_digit.to_series().fill_null(False)).arg_true().head(MOST_SUSPECTS):
        cells = [fold(str(cell or "")) for cell in frame.row(row)]
        words = [cell for cell in cells if cell]
        is_set_apart = lines[row + 1] - lines[max(0, row - 1)] > min(2, row + 1) or set(words) & set(names)
        is_header = len(set(words)) == len(words) > 1 and not has_figure(words) and cells != names
        is_new = not any(each[row] is not None and (each[:row] == each[row]).any() for each in frame)
        if is_set_apart and is_header and is_new:
            line = piece.lines[row]
            raise UnsettledError(
                f"{piece.source.place(line)} looks like the header of a second table "
                f"({', '.join(map(quoted, words[:4]))}).\nUnder [data], set last_line = {line - 1} to read "
                f"the first table, or header_line = {line} to read the second."
            )

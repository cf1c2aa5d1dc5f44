"""Rows that people put among the data and that are not data: units, footnotes and totals."""

import re
from collections.abc import Mapping

import polars as pl

from regpipe.load.cells.column import InputColumn
from regpipe.load.sheet.headers import LINE, NOTE, fold
from regpipe.load.sheet.summary_rows import SummaryRows
from regpipe.load.source import detached, quoted
from regpipe.load.spool import Piece

FIRST_ROWS, LAST_ROWS, UNIT_ROWS = 200, 20, 2


class ExtraRows:
    """Those of one text file or sheet. Each that is left out gets a notice."""

    def __init__(self, first: Piece) -> None:
        self._source = source = first.source
        self.lines: list[int] = []
        self.summaries = SummaryRows(source)
        self.head = Piece(source, detached(first.frame.head(FIRST_ROWS)))
        source.head = self.head.frame
        self.summaries.note_nameless(first)
        self.tail = Piece(source, first.frame.clear())

    def observe(self, piece: Piece, rows_above: int) -> None:
        rows = pl.concat([self.tail.frame, piece.frame.tail(LAST_ROWS)], how="vertical_relaxed").tail(
            LAST_ROWS
        )
        self.tail = Piece(self._source, detached(rows))
        self.summaries.observe(piece, rows_above)
        self.summaries.note_sums(piece)

    def find_notes(self, columns: Mapping[str, InputColumn]) -> None:
        self._find_units(columns)
        self._find_footnotes()
        self.tail = self.without(self.tail)

    def find_totals(self, columns: Mapping[str, InputColumn]) -> None:
        lines, label = self.summaries.judge(columns)
        self._leave_out(lines, f"a row of totals ({quoted(label) if label else 'it adds up'})")

    def without(self, piece: Piece) -> Piece:
        return piece.filter(~piece.lines.is_in(self.lines)) if self.lines else piece

    def _leave_out(self, lines: list[int], what: str) -> None:
        if lines:
            self.lines += lines
            more = f", with {len(lines) - 1:,} more like it" if len(lines) > 1 else ""
            self._source.notices.append(f"{self._source.place(lines[0])} is {what} and was left out{more}.")

    def _find_units(self, columns: Mapping[str, InputColumn]) -> None:
        """Words where the first row should have numbers, no number anywhere in it, and no group's name."""
        typed = [name for name, each in columns.items() if each.family in ("number", "date")]
        for place, row in enumerate(self.head.frame[:-1].head(UNIT_ROWS).iter_rows(named=True)):
            line = row.pop(LINE)
            cells = {name: str(cell).strip() for name, cell in row.items() if cell is not None}
            if len(cells) > 1 and all(re.fullmatch(r"\d*[sdn]", cell) for cell in cells.values()):
                self._leave_out([line], "a row of formats")  # each column's width and type, in USGS's files
                continue
            if any(re.match(r"[-+<>(]?\d(?!/\D)", cell) for cell in cells.values()):
                return
            words = [
                cells[name]
                for name in typed
                if columns[name].convert(self._source, self.head.cells(name).slice(place, 1)).bad is not None
            ]
            labels = [name for name in columns if cells.get(name) and name not in typed]
            recurs = any(row[name] in self.head.cells(name).to_list()[place + 1 :] for name in labels)
            if recurs or len(words) < (2 if labels else 1):
                return
            self._source.units |= {name: cell for name, cell in cells.items() if fold(cell) != fold(name)}
            self._leave_out([line], f"a row of units ({', '.join(map(quoted, words[:4]))})")

    def _find_footnotes(self) -> None:
        """Last rows with just one cell, of text, that come after a gap or start like a note."""
        rows, lines = self.tail.frame.drop(LINE).rows(), self.tail.lines
        first = None
        for place in range(len(rows) - 1, 0, -1):
            filled = [cell for cell in rows[place] if cell is not None]
            if len(rows[place]) == 1 or len(filled) != 1 or not re.search(r"[^\W\d]|```", str(filled[0])):
                break
            after_gap = lines[place] > lines[place - 1] + 1 and " " in str(filled[0]).strip()
            if isinstance(filled[0], str) and (after_gap or re.match(NOTE, filled[0])):
                first = (place, filled[0])
        if first:
            self._leave_out(lines[first[0] :].to_list(), f"a note ({quoted(first[1])})")

"""Rows that people put among the data and that are not data: units, footnotes and totals."""

import re
from collections.abc import Iterable, Mapping

import polars as pl

from regpipe.load.column import Column
from regpipe.load.headers import LINE
from regpipe.load.source import Source, detached, quoted
from regpipe.load.spool import Piece
from regpipe.load.totals import Totals

NOTE = r"\s*(#|\*|```|\(\d+ rows?\b|\w[\w ]*: )"
FIRST_ROWS, LAST_ROWS = 2, 20


class Asides:
    """Those of one text file or sheet. Each that is left out gets a notice."""

    def __init__(self, first: Piece) -> None:
        self.lines: list[int] = []
        self.totals = Totals(first.source)
        self._source: Source = first.source
        self._head = Piece(first.source, detached(first.frame.head(FIRST_ROWS)))
        self._tail = Piece(first.source, first.frame.clear())

    def observe(self, piece: Piece, rows_above: int) -> None:
        tail = pl.concat([self._tail.frame, piece.frame.tail(LAST_ROWS)]).tail(LAST_ROWS)
        self._tail = Piece(self._source, detached(tail))
        self.totals.observe(piece, rows_above)

    def find_notes(self, columns: Mapping[str, Column]) -> None:
        self._find_units(columns)
        self._find_footnotes()

    def suspect_totals(self, measures: Mapping[str, Column], known: Iterable[str]) -> bool:
        if (tail := self.without(self._tail)).frame.is_empty():
            return False
        self.totals.close(tail, measures, known)
        return not self.totals.suspects.is_empty()

    def judge_totals(self, columns: Mapping[str, Column]) -> None:
        if (found := self.totals.judge(columns)).height:
            label = found["label"][0]

            self._leave_out(
                found[LINE].to_list(), f"a row of totals ({quoted(label) if label else 'it adds up'})"
            )

    def without(self, piece: Piece) -> Piece:
        return piece.filter(~piece.lines.is_in(self.lines)) if self.lines else piece

    def _leave_out(self, lines: list[int], what: str) -> None:
        if lines:
            self.lines += lines
            more = f", with {len(lines) - 1:,} more below it" if len(lines) > 1 else ""
            self._source.notices.append(f"{self._source.place(lines[0])} is {what} and was left out{more}.")

    def _find_units(self, columns: Mapping[str, Column]) -> None:
        """Words where the first row should have numbers, and no number anywhere in it."""
        typed = [name for name, column in columns.items() if column.family in ("number", "date")]
        for row in self._head.frame.iter_rows(named=True):
            line = row.pop(LINE)
            cells = {name: str(cell).strip() for name, cell in row.items() if cell is not None}
            if any(re.match(r"[-+<>(]?\d(?!/\D)", cell) for cell in cells.values()):
                return
            here = self._head.filter(self._head.lines == line)
            words = [
                cells[name]
                for name in typed
                if columns[name].convert(self._source, here.cells(name))[1] is not None
            ]
            has_labels = any(cells.get(name) and name not in typed for name in columns)
            if not words or (has_labels and len(set(words)) < 2):
                return
            self._leave_out([line], f"a row of units ({', '.join(map(quoted, words[:4]))})")

    def _find_footnotes(self) -> None:
        """Last rows with just one cell, of text, that come after a gap or start like a note."""
        rows, lines = self._tail.frame.drop(LINE).rows(), self._tail.lines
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

"""Rows that people put among the data and that are not data: units, totals and footnotes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from regpipe.load.column import Column
from regpipe.load.headers import LINE
from regpipe.load.source import Source, quoted
from regpipe.load.spool import Piece

SUMS = r"(grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|zwischensumme|totaal|totale|somme|suma"
MEANS = r"average|avg|mean|mittelwert|moyenne"
TOTAL = rf"(?i)^\s*(({SUMS}|{MEANS})\b.{{0,40}}|.{{0,40}} (total|average))\s*$"
ONLY_TOTAL = rf"(?i)^\s*({SUMS}|{MEANS}):?\s*$"
NOTE = r"^\s*(#|\*|```|\(\d+ rows?\b|\w[\w ]*: )"
SEARCHED_ROWS = 100_000  # subtotals are looked for among the first rows, and a total also at the end
EDGE = 10


class Asides:
    def __init__(self) -> None:
        self.lines: dict[Source, set[int]] = defaultdict(set)
        self._heads: dict[Source, Piece] = {}
        self._tails: dict[Source, Piece] = {}
        self._labels: dict[Source, dict[int, tuple[str, str]]] = defaultdict(dict)  # line -> column, cell

    def observe(self, piece: Piece) -> None:
        """To be called before the piece's rows are counted in its source."""
        source, frame = piece.source, piece.frame
        if not source.laid_out or frame.is_empty():
            return
        # Gathered, since a slice would keep the whole piece in memory.
        head, tail = (
            pl.DataFrame(end.to_dict(as_series=False), frame.schema) for end in (frame[:2], frame[-EDGE:])
        )
        self._heads.setdefault(source, Piece(source, head))
        if source in self._tails:
            tail = pl.concat([self._tails[source].frame, tail]).tail(EDGE)
        self._tails[source] = Piece(source, tail)
        self._find_labels(source, frame.head(max(0, SEARCHED_ROWS - source.rows)), piece.plain)

    def _find_labels(self, source: Source, frame: pl.DataFrame, skip: Iterable[str] = ()) -> None:
        for cells in frame:
            if cells.dtype == pl.String and cells.name not in skip:
                labelled = cells.str.contains(TOTAL)
                for line, cell in zip(frame[LINE].filter(labelled), cells.filter(labelled), strict=True):
                    self._labels[source].setdefault(line, (cells.name, cell.strip()))

    def decide(self, columns: Mapping[str, Column], filtered: Iterable[str], pieces: Iterable[Piece]) -> None:
        """`filtered` are the columns in `where`: whoever filters on a column knows its labels."""
        measures = {name: c for name, c in columns.items() if c.family == "number" and not c.is_label}
        suspects: dict[Source, dict[int, tuple[str, str]]] = {}
        for source, tail in self._tails.items():
            self._find_units(self._heads[source], columns)
            last = self._find_footnotes(tail)
            self._find_labels(source, tail.frame)
            found = {line: label for line, label in self._labels[source].items() if label[0] not in filtered}
            # A total with no label shows by the cells that it leaves empty.
            if last.height > 3 and any(each[-1] is None and each[-2] is not None for each in last):
                found.setdefault(last[LINE][-1], ("", ""))
            if found := {line: label for line, label in found.items() if line not in self.lines[source]}:
                suspects[source] = dict(sorted(found.items()))
        if suspects:
            sums = _running_sums(pieces, suspects, measures)
            for source, found in suspects.items():
                self._judge_totals(source, found, sums[source], columns)

    def _leave_out(self, source: Source, lines: list[int], what: str) -> None:
        self.lines[source].update(lines)
        more = f", as were {len(lines) - 1:,} more like it" if len(lines) > 1 else ""
        source.notices.append(f"{source.place(lines[0])} is {what} and was left out{more}.")

    def _find_units(self, head: Piece, columns: Mapping[str, Column]) -> None:
        """Words where the first row should have numbers, and no number anywhere in it."""
        typed = [name for name, column in columns.items() if column.family in ("number", "date")]
        for row in head.frame.iter_rows(named=True):
            line = row.pop(LINE)
            cells = {
                name: text for name, cell in row.items() if cell is not None and (text := str(cell).strip())
            }
            if any(re.match(r"[-+<>(]?\d(?!/\D)", cell) for cell in cells.values()):
                return
            here = head.filter(head.lines == line)
            words = [
                cells[name]
                for name in typed
                if name in cells and columns[name].convert(head.source, here.cells(name))[1] is not None
            ]
            has_labels = any(name in cells and name not in typed for name in columns)
            if not words or (has_labels and len(set(words)) < 2):
                return
            self._leave_out(head.source, [line], f"a row of units ({', '.join(map(quoted, words[:4]))})")

    def _find_footnotes(self, tail: Piece) -> pl.DataFrame:
        """Last rows with one cell of text, after a gap or marked as a note. Gives the rows above them."""
        rows, start = tail.frame.drop(LINE).rows(), tail.frame.height
        first = None
        while start > 1 and len(rows[0]) > 1:
            filled = [cell for cell in rows[start - 1] if cell is not None]
            if len(filled) != 1 or not isinstance(filled[0], str) or not re.search(r"[^\W\d]|```", filled[0]):
                break
            start -= 1
            after_gap = tail.lines[start] > tail.lines[start - 1] + 1 and " " in filled[0].strip()
            if after_gap or re.match(NOTE, filled[0]):
                first = (start, filled[0])
        if first is None:
            return tail.frame
        self._leave_out(tail.source, tail.lines[first[0] :].to_list(), f"a note ({quoted(first[1])})")
        return tail.frame[: first[0]]

    def _judge_totals(
        self,
        source: Source,
        found: dict[int, tuple[str, str]],
        sums: dict[int, list[tuple[float | None, float, int]]],
        columns: Mapping[str, Column],
    ) -> None:
        """A row is a total if it adds up, or if its label stands where a number or a date should."""
        totals, doubtful = [], []
        repeats = defaultdict(int)
        for label in found.values():
            repeats[label] += 1
        before = [(0.0, 0)] * len(next(iter(sums.values())))
        last = self._tails[source].lines.filter(~self._tails[source].lines.is_in(self.lines[source])).max()
        for line, (name, label) in found.items():
            column = columns.get(name)
            checks = [
                _adds_up(value, total, count, label) or _adds_up(value, total - start, count - skipped, label)
                for (value, total, count), (start, skipped) in zip(sums[line], before, strict=True)
                if value is not None
            ]
            before = [(total, count) for _, total, count in sums[line]]
            if column and column.role == "key" and repeats[name, label] > 1:
                continue  # a group of its own, which spoils no other
            misplaced = column is not None and column.family in ("number", "date") and not column.is_label
            is_plain = bool(re.match(ONLY_TOTAL, label))
            closes = is_plain and line == last and repeats[name, label] == 1
            if (any(checks) if label else checks and all(checks)) or (is_plain and misplaced) or closes:
                totals.append(line)
            elif is_plain and repeats[name, label] < source.rows / 2:
                doubtful.append(line)
        if totals:
            label = found[totals[0]][1]
            self._leave_out(source, totals, f"a row of totals ({quoted(label) if label else 'it adds up'})")
        if doubtful:
            name, label = found[doubtful[0]]
            source.notices.append(
                f"{source.place(doubtful[0])} has {quoted(label)} in {name}, but does not add up the rows above, "
                f"so it was read as data. If it is a total, leave it out with `where`."
            )


def _adds_up(value: float, total: float, count: int, label: str) -> bool:
    if count < 2 or not value:
        return False
    if re.search(MEANS, label, re.IGNORECASE):
        return abs(value - total / count) <= 5e-3 * abs(value)
    # Only a label excuses a total of rounded figures.
    return abs(value - total) <= (1e-3 if label else 1e-9) * abs(value)


def _running_sums(
    pieces: Iterable[Piece], suspects: Mapping[Source, Mapping[int, object]], measures: Mapping[str, Column]
) -> dict[Source, dict[int, list[tuple[float | None, float, int]]]]:
    """For each suspect row and each measure: its value, and the sum and count of the other rows above."""
    sums = {source: {line: [] for line in lines} for source, lines in suspects.items()}
    carried: dict[tuple[Source, str], tuple[float, int]] = defaultdict(lambda: (0.0, 0))
    for piece in pieces:
        if piece.source not in suspects or piece.frame.is_empty():
            continue
        is_suspect = piece.lines.is_in(list(suspects[piece.source]))
        for name, column in measures.items():
            values = column.convert(piece.source, piece.cells(name), piece.plain.get(name))[0].cast(
                pl.Float64
            )
            others = values.set(is_suspect, None)
            total, count = carried[piece.source, name]
            totals = others.fill_null(0).cum_sum() + total
            counts = others.is_not_null().cast(pl.Int64).cum_sum() + count
            carried[piece.source, name] = (totals[-1], counts[-1])
            at = (each.filter(is_suspect) for each in (piece.lines, values, totals, counts))
            for line, value, total, count in zip(*at, strict=True):
                sums[piece.source][line].append((value, total, count))
    return sums

"""How a text table is laid out, from its first lines: its separator, its header and its width."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from regpipe.errors import DataError
from regpipe.load.cells.text import MISSING
from regpipe.load.sheet.headers import HeaderRow, distinct_names, find_header, has_figure, header_score
from regpipe.load.source import Source, UnsettledError, quoted

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", " ": "spaces"}
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are decimal
SAMPLE = 200  # rows
WORD = re.compile(r'"[^"]*"|\S+')
COUNTER = r"(?i)(id|n|no|nr|#|index|obs|row|day|week|month|run|sample|time|t)\.?"


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: list[str]
    width: int  # the cells in a whole row; any beyond `names` must be empty
    first_line: int  # of the data
    ends_in_figures: bool  # so that words after the last column cannot be part of it
    last_is_wanted: bool
    spans: list[tuple[int, int]]  # of the columns, if they are lined up with spaces

    def by_position(self, line: str) -> list[str] | None:
        """A row with gaps, and any words beyond it. None unless each cell stands in a column of its own."""
        cells = [""] * len(self.spans)
        for word in WORD.finditer(line):
            under = [
                n for n, (start, end) in enumerate(self.spans) if word.start() < end and start < word.end()
            ]
            if self.spans and word.start() >= self.spans[-1][1]:
                cells.append(word[0])
            elif len(under) != 1 or cells[under[0]]:
                return None
            else:
                cells[under[0]] = word[0].strip('"')
        return cells


def is_word(cell: str) -> bool:
    return bool(re.fullmatch(r"\D*[^\W\d]\D*", cell)) and cell not in MISSING


def records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of lines up to its end."""
    if separator == " ":
        text = re.sub(r"(?m) +$", "", text)
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def lay_out(source: Source, head: str, wanted: Sequence[str]) -> TextLayout:
    lines, settings = head.split("\n"), source.settings
    for n, text in enumerate(lines if settings.comment or settings.header_line else ()):
        is_comment = settings.comment and text.lstrip().startswith(settings.comment)
        if n + 1 < (settings.header_line or 0) or (is_comment and n + 1 != settings.header_line):
            lines[n] = ""
    head = "\n".join(lines)
    separator, header = _separator_and_header(source, head, wanted)
    rows = list(islice(records(head, separator), header.place + 1 + SAMPLE))
    line = rows[min(header.place, len(rows) - 1)][0] if rows and header.place >= 0 else 0
    if not header.fits:
        raise UnsettledError(
            f"{source.place(line)} has the columns' names, but is a comment that does not fit the rows "
            "below. Under [data], give the header's line, as in header_line = 12, or names, as in header = "
            '["x", "y"].'
        )
    if header.place > 0 and not settings.header:
        source.how.append(f"header on line {line}")
    source.separator = separator
    sample = {end: cells for end, cells in rows[header.place + 1 :] if has_figure(cells)}
    given = list(header.cells) or [""]
    if not settings.header and _has_row_names(given, sample, lines, separator):
        given.insert(0, "")
        source.how.append("row names in the first column")
    names = distinct_names(given, wanted, source.name)
    # Some programs end every row with a separator, the header or not.
    widths = Counter(len(row) for row in sample.values() if not any(row[len(names) :])).most_common(1)
    named = max((place for place, cell in enumerate(given, 1) if cell.strip()), default=1)
    width = max(named, widths[0][0]) if widths else len(names)
    last_is_wanted = header_score(names[:width][-1:], wanted) > 0
    is_loose = width > len(names) and not last_is_wanted and not settings.decimal
    if is_loose and _may_have_decimal_commas(sample, separator):
        raise UnsettledError(
            f"{source.place(next(iter(sample)))} has {width} cells, and the header has {len(names)}. If it "
            'has decimal commas, save the file with semicolons; if not, set decimal = "." under [data].'
        )
    whole = {end: cells for end, cells in sample.items() if len(cells) == width}
    full = [lines[end - 1] for end, cells in whole.items() if cells[-1] and not is_word(cells[-1])]
    if not (ends_in_figures := 2 * len(full) >= len(whole) > 0):
        full = [lines[end - 1] for end in whole]
    spans = _spans(full, lines[line - 1], width) if separator == " " else []
    return TextLayout(separator, names[:width], width, line + 1, ends_in_figures, last_is_wanted, spans)


def _separator_and_header(source: Source, head: str, wanted: Sequence[str]) -> tuple[str, HeaderRow]:
    """The separator is the one under which a row holds most of the wanted names, and soonest."""
    given = source.settings.separator
    if not given and (hint := re.match(r'"?sep=([^\w\n"])"?\n', head, re.ASCII)):
        given = hint[1] if hint[1].isascii() else None
    found: dict[str, HeaderRow] = {}
    depth = None

    def rank(separator: str) -> tuple[int, int, int]:
        score, place, cells, _ = found[separator]
        below = next(islice(records(head, separator), place + 1, None), (0, []))[1]
        return score, -place if score == len(wanted) else 0, len(cells) + (len(below) == len(cells))

    for each in given or SEPARATORS:
        # Spaces come last, since any title has them.
        if each == " " and found and any(len(row.cells) > 1 and row.score for row in found.values()):
            break
        rows = (cells for _, cells in islice(records(head, each), depth))
        header = find_header(rows, wanted, source.settings)
        if (
            each != " "
            or given
            or (header.score > 1 and all(header.score > row.score for row in found.values()))
        ):
            found[each] = header
        if header.score == len(wanted):
            depth = header.place + 2
            if not header.place and header.score > 1:  # none can do better
                break
    header = found[chosen := max(found, key=rank)]
    if not header.score and re.search(r"[\0-\x08]", head):
        raise DataError(f"{source.name} is not a text table, a workbook, Parquet, Arrow or JSON Lines.")
    if len(header.cells) <= 1 and not given:
        return NO_SEPARATOR, header
    if chosen != ",":
        source.how.append(f"separated by {SEPARATORS.get(chosen, quoted(chosen))}")
    return chosen, header


def _may_have_decimal_commas(sample: dict[int, list[str]], separator: str) -> bool:
    """Unquoted, in a file of commas."""
    rows = [",".join(cells) for cells in sample.values()]
    has_points = any(re.search(r"(^|,)-?\d*\.\d+(,|$)", row) for row in rows)
    return separator == "," and not has_points and all(re.search(r"(^|,)-?\d+,\d+(,|$)", row) for row in rows)


def _has_row_names(header: list[str], sample: dict[int, list[str]], lines: list[str], separator: str) -> bool:
    """R starts each row with a name of its own, quoted or its number, and gives that column no header."""
    rows = list(sample.values())[: -1 if len(sample) > 2 else None]  # the sample may end inside a row
    firsts = [cells[0] for cells in rows]
    if {len(cells) for cells in rows} != {len(header) + 1} or len(set(firsts)) < max(2, len(rows)):
        return False
    is_quoted = all(lines[end - 1].startswith('"') for end in sample)
    is_counted = firsts == [str(n + 1) for n in range(len(rows))] and not re.fullmatch(COUNTER, header[0])
    is_sure = is_quoted and all(map(str.isdigit, firsts))
    is_likely = (is_quoted or is_counted) and not _may_have_decimal_commas(sample, separator)
    return any(cells[-1] for cells in rows) and (is_sure or is_likely)


def _spans(rows: list[str], header: str, width: int) -> list[tuple[int, int]]:
    """Where each column lies, if the whole rows keep them apart."""
    words = [[word.span() for word in WORD.finditer(row)] for row in (*rows, header.replace("#", " ", 1))]
    columns = zip(*(each for each in words if len(each) == width), strict=True)
    spans = [(min(start for start, _ in each), max(end for _, end in each)) for each in columns]
    is_padded = any("  " in row for row in rows)
    return spans if is_padded and all(left[1] <= right[0] for left, right in pairwise(spans)) else []


def header_advice(names: Sequence[str]) -> str:
    return f"header = {json.dumps([*names[:30], '...'], ensure_ascii=False)}"

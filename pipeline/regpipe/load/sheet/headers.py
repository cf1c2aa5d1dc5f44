"""Column names: finding the header among other rows, and a config's name among the input's."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from regpipe.config.data import Reading
from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load.source import quoted
from regpipe.schema.names import COLUMNS

ROW, FILE, BAD, LINE = ".row", ".file", ".bad", ".source_line"
HELD_OUT, CENSORED, ID = ".held_out", ".censored", ".id"
ADDED = frozenset(
    {
        ROW,
        FILE,
        BAD,
        LINE,
        HELD_OUT,
        CENSORED,
        ID,
        *COLUMNS["augmented"].split(),
        *COLUMNS["predictions"].split(),
    }
)
HEADER_ROWS = 1_000  # how far down a header is looked for
PROSE = frozenset(("and", "of", "the", "for", "by", "per", "is", "are", "with", "vs", "versus", "against"))
OTHER_SIGNS = ("%", "//")  # which start a comment only if they stand alone
UNNAMED = "unnamed_"
NOTE = r"\s*(#|\*|```|\(\d+ rows?\b|\w[\w ]*: )"
FIGURE = re.compile(r"\s*[-+−<>(]?[$€£]?[.,]?\d")


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def has_figure(cells: Iterable[str]) -> bool:
    return any(map(FIGURE.match, cells))


def header_score(cells: Sequence[str], wanted: Iterable[str]) -> int:
    """How many of the wanted names, or patterns, a row holds."""
    held = {fold(cell) for cell in cells if cell}
    return sum(
        name in held or (is_pattern(name) and bool(fnmatch.filter(held, name))) for name in map(fold, wanted)
    )


class HeaderRow(NamedTuple):
    score: int
    place: int  # among the rows; -1 if the data starts at once
    cells: Sequence[str]
    fits: bool = True  # it is no comment, or one of names alone that is as wide as the figures


def find_header(rows: Iterable[Sequence[str]], wanted: Sequence[str], settings: Reading) -> HeaderRow:
    """Of the rows with most of the names, the last above the figures: a title may hold the names too."""
    sign = settings.comment or "#"

    def bare(cells: Sequence[str], below: Sequence[str]) -> Sequence[str]:
        return cells if header_score(cells[:1], wanted) else _uncommented(cells, sign, below)

    rows = islice(rows, max(HEADER_ROWS, settings.header_line or 0))
    if settings.header_line:
        cells = next(islice(rows, settings.header_line - 1, None), ())
        cells = settings.header or bare(cells, next(filter(any, rows), ()))
        return HeaderRow(header_score(cells, wanted), settings.header_line - 1, cells)
    if settings.header:
        starts = (n for n, row in enumerate(rows) if len(row) >= len(settings.header) and _is_data(row, sign))
        start = next(starts, None)
        return HeaderRow(
            header_score(settings.header, wanted) * (start is not None), (start or 0) - 1, settings.header
        )
    found, widest = list[HeaderRow](), HeaderRow(0, 0, ())
    below: Sequence[str] = ()
    for place, cells in enumerate(rows):
        score, most = header_score([*cells, *bare(cells, ())[:1]], wanted), found[0].score if found else 0
        if score > most:
            found, below = [HeaderRow(score, place, cells)], ()
        elif not found:
            widest = max(widest, HeaderRow(0, place, cells), key=lambda each: sum(map(bool, each.cells)))
        elif below:
            continue
        elif _is_data(cells, sign) and (sum(map(bool, cells)) > 1 or len(found[0].cells) == 1):
            below = cells
            if most == len(wanted):
                break
        elif score == most:
            found.append(HeaderRow(score, place, cells))

    def rank(each: HeaderRow) -> tuple[bool, bool, int]:
        return _is_as_wide(bare(each.cells, below), below), not _is_comment(each.cells, sign), each.place

    if not found:
        return widest
    best = max(found, key=rank)
    is_as_wide, is_own_row, _ = rank(best)
    is_prose = any(fold(cell) in PROSE or cell.endswith(":") for cell in best.cells)
    is_names = (is_as_wide or not below) and not is_prose
    return best._replace(cells=bare(best.cells, below), fits=is_own_row or is_names)


def _is_comment(cells: Sequence[str], sign: str) -> bool:
    return bool(cells) and (cells[0].lstrip().startswith(sign) or cells[0] in OTHER_SIGNS)


def _is_data(cells: Sequence[str], sign: str) -> bool:
    return has_figure(cells) and not _is_comment(cells, sign)


def _is_as_wide(cells: Sequence[str], below: Sequence[str]) -> bool:
    return len(cells) == len(below) or sum(map(bool, cells)) == sum(map(bool, below))


def _uncommented(cells: Sequence[str], sign: str, below: Sequence[str]) -> Sequence[str]:
    """NumPy writes its header as `# x y`. A sign alone may also name a column."""
    if not _is_comment(cells, sign):
        return cells
    if cells[0] not in OTHER_SIGNS and (first := cells[0].lstrip().lstrip(sign).strip()):
        return [first, *cells[1:]]
    return cells if _is_as_wide(cells, below) else cells[1:]


def distinct_names(cells: Sequence[str], wanted: Sequence[str], where: str) -> list[str]:
    """A name for every column. Only a column that is wanted must have had one to itself."""
    names = [cell.strip() or f"{UNNAMED}{place}" for place, cell in enumerate(cells, 1)]
    taken, seen, folded = set(names), set(), set(map(fold, wanted))
    for place, name in enumerate(names):
        if name in seen:
            if fold(name) in folded:
                raise DataError(f"{where} has two columns named {quoted(name)}. Rename or remove one.")
            while names[place] in taken:
                names[place] += f"_{place + 1}"
            taken.add(names[place])
        seen.add(name)
    return names


def find(name: str, among: Sequence[str], where: str) -> str | None:
    """The column that a name means: the one spelled so, or else the only one that differs in case."""
    if name in among:
        return name
    found = [each for each in among if fold(each) == fold(name)]
    if len(found) > 1:
        raise DataError(
            f"{where} has the columns {' and '.join(map(quoted, found))}, and {quoted(name)} could mean "
            "either. Spell it exactly as one of them."
        )
    return found[0] if found else None


def absent(name: str, among: Sequence[str], where: str) -> ConfigError:
    listed = ", ".join(map(quoted, among[:30])) + (", …" if len(among) > 30 else "")
    return ConfigError(
        f"{where} has no column {quoted(name)}.{did_you_mean(name, among)} Its columns are: {listed}."
    )


def kept_apart(names: Sequence[str]) -> dict[str, str]:
    """New names for the columns that are named like one that regpipe adds."""
    renamed: dict[str, str] = {}
    for name in names:
        if name in ADDED:
            renamed[name] = f"{name}_input"
            while renamed[name] in names:
                renamed[name] += "_input"
    return renamed

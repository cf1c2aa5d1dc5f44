"""Column names: finding the header among other rows, and a config's name among the input's."""

import unicodedata
from collections.abc import Iterable, Sequence

from regpipe.errors import ConfigError, DataError, did_you_mean
from regpipe.load.source import quoted
from regpipe.schema.names import COLUMNS

ROW, FILE, BAD, LINE = ".row", ".file", ".bad", ".source_line"
ADDED = frozenset({ROW, FILE, BAD, LINE, *COLUMNS["augmented"].split(), *COLUMNS["predictions"].split()})
HEADER_ROWS = 1_000  # how far down a header is looked for
UNNAMED = "unnamed_"


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def header_score(cells: Sequence[str], wanted: Iterable[str]) -> int:
    """How many of the wanted names a row holds."""
    held = {fold(cell) for cell in cells if cell}
    return sum(fold(name) in held for name in wanted)


def best_header(rows: Iterable[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int, int]:
    """The score, index and width of the first row that holds all the names, or else of the likeliest."""
    best = (0, 0, 0)
    for index, cells in enumerate(rows):
        best = max(best, (header_score(cells, wanted), sum(map(bool, cells)), -index))
        if best[0] == len(wanted):
            break
    return best[0], -best[2], best[1]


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

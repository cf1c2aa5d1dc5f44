"""A last line that has all its cells and no line end. The file may have been cut inside its last cell."""

import re
from collections.abc import Sequence

FEWEST_ABOVE = 4


def is_cut(cell: str, above: Sequence[str]) -> bool:
    """It is the start of a label that recurs above, or a number cut short of its decimals."""
    if len(above) < FEWEST_ABOVE or not cell or cell in above:
        return False
    longer, is_shortest = [each for each in above if each.startswith(cell)], may_be_cut(cell, above)
    starts_a_label = len(longer) > len(set(longer))
    if not re.fullmatch(r"[-+]?[\d.,]*", cell):
        return starts_a_label or (is_shortest and bool(re.match(r"\d{4}-", cell)))
    if starts_a_label and is_shortest and all(map(str.isdigit, above)):
        return True
    sizes = [int(found[1]) for each in above if (found := re.match(r"[-+]?(\d+)", each))]
    digits = cell.lstrip("+-")
    if not digits or (digits[-1] in ".," and not any(each.endswith(digits[-1]) for each in above)):
        return bool(sizes) and cell != "."
    decays = sizes == sorted(set(sizes), reverse=True)
    return digits.isdigit() and len(sizes) >= FEWEST_ABOVE and not decays and 5 * int(digits) < min(sizes) > 9


def may_be_cut(cell: str, above: Sequence[str]) -> bool:
    return len(above) >= FEWEST_ABOVE and len(cell) < min(map(len, above))

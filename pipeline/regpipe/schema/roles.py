"""What a model asks of each column that it names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

Role = Literal[
    "key",  # names a group: text stays as typed
    "number",  # must hold numbers, dates or times
    "predictor",  # numbers, dates or times; else true/false or text, which are factors
    "factor",  # inside factor(): numbers if every cell is one, else text
    "order",  # puts rows in time order: numbers, dates, times, or text that sorts
    "cluster",  # read like a key, but a missing value is missing
]


@dataclass(frozen=True)
class Roles:
    """Columns are spelled as in the config. One that plays two roles gets the one listed first in `Role`."""

    by_column: dict[str, Role]
    # SQL that the loader evaluates as it does `where`: by the outcome's column, the setting and its text.
    conditions: dict[str, tuple[str, str]] = field(default_factory=dict)
    spare: frozenset[str] = frozenset()  # only further fits need these, so a fault there excludes no row

    def merged(self, other: "Roles") -> "Roles":
        by_column = dict(self.by_column)
        for column, role in other.by_column.items():
            by_column[column] = min(by_column.get(column, role), role, key=get_args(Role).index)
        needed = {column for each in (self, other) for column in each.by_column.keys() - each.spare}
        return Roles(by_column, self.conditions | other.conditions, frozenset(by_column.keys() - needed))

    @classmethod
    def of(
        cls,
        keys: Iterable[str] = (),
        numbers: Iterable[str] = (),
        predictors: Iterable[str] = (),
        factors: Iterable[str] = (),
        order: str | None = None,
        cluster: str | None = None,
    ) -> Self:
        claims: dict[Role, Iterable[str]] = {
            "key": keys,
            "number": numbers,
            "predictor": predictors,
            "factor": factors,
            "order": [order] if order else [],
            "cluster": [cluster] if cluster else [],
        }
        by_column: dict[str, Role] = {}
        for role, columns in claims.items():
            for column in columns:
                by_column.setdefault(column, role)
        return cls(by_column)

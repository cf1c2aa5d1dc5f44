"""What is asked of an input. Names are the config's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from regpipe.errors import ConfigError
from regpipe.load.cells.contents import Use
from regpipe.load.sheet.headers import absent, has_figure
from regpipe.schema.account import Kind
from regpipe.schema.roles import Role


@dataclass(frozen=True)
class Request:
    roles: Mapping[str, Role] = field(default_factory=dict)  # the model's columns, which are typed in place
    views: Mapping[str, Use] = field(default_factory=dict)  # typed beside the column, for SQL and joins
    links: Collection[str] = ()  # the views that are matched with another table's; "*" for those of patterns
    only_linked: Collection[str] = ()  # the links that no SQL reads
    carried: Collection[str] = ()  # only looked for
    optional: Collection[str] = ()
    like: Mapping[str, Kind] = field(default_factory=dict)  # columns whose kind is settled already
    headers: Mapping[str, str] = field(default_factory=dict)  # where the input has another name
    asked_by: Mapping[str, str] = field(default_factory=dict)  # the setting, if it is not the model
    patterns: Sequence[str] = ()  # more columns, which get this role and this view under their own names
    pattern_role: Role | None = None
    pattern_view: Use | None = None
    known_labels: Collection[str] = ()  # those that the config's SQL speaks of
    may_be_empty: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.roles, *self.views, *self.carried]))

    def header_of(self, name: str) -> str:
        return self.headers.get(name, name)

    def absent(self, name: str, among: Sequence[str], where: str) -> ConfigError:
        error = absent(self.header_of(name), among, where)
        if has_figure(among[:1]) or "".join(among).startswith("#"):
            advice = 'If it has no header, name its columns under [data], as in header = ["x", "y"].'
            error = ConfigError(f"{error} {advice}")
        if name in self.roles or name not in self.asked_by:
            return error
        hint = "" if name in (*self.links, *self.carried) else " In SQL, text goes in 'single quotes'."
        return ConfigError(f"In {self.asked_by[name]}: {error}{hint}")

"""Which input gives each name that the config uses, and so which steps there are.

A name is a derived column's, else one that `unpivot` makes, else the data's, else the first joined table's.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from regpipe.config.data import DataConfig, ExcludeConfig, JoinConfig, Shaping, SourceConfig, UnpivotConfig
from regpipe.errors import ConfigError, DataError
from regpipe.load import Request, TypedInput, UnsettledError, read_in_memory
from regpipe.load.cells.contents import Use
from regpipe.load.guards.codes import CodeWatch
from regpipe.load.guards.midnight import MidnightWatch
from regpipe.load.sheet.headers import ADDED, FILE, LINE, absent, fold
from regpipe.load.source import quoted
from regpipe.load.views import FAULT, FLAGS, KINDS, VALUE, BadCells, is_view, model, view
from regpipe.prepare.columns import Derived
from regpipe.prepare.exclude import ExcludeList, ExcludeRule
from regpipe.prepare.join import Join
from regpipe.prepare.rows import KeyLink, LinkSide, Step, first_flag, without
from regpipe.prepare.sql import Sql
from regpipe.prepare.unpivot import Unpivot
from regpipe.prepare.where import RowCondition, Where
from regpipe.schema.roles import Roles

NO_KEYS = pl.Series("text", dtype=pl.String)
KEY: Use = "sql"  # how the key of a join is read
REASON = "reason"

SideReader = Callable[[SourceConfig, Request], TypedInput]


def _only(request: Request, names: Collection[str]) -> Request:
    return replace(
        request,
        roles={name: role for name, role in request.roles.items() if name in names},
        views={name: use for name, use in request.views.items() if name in names},
        carried=[name for name in request.carried if name in names],
    )


def _uses(sqls: Iterable[Sql]) -> dict[str, Use]:
    """A column that some SQL counts with must hold numbers or dates."""
    numbers = {name for sql in sqls for name in sql.numbers}
    return {name: "number" if name in numbers else "sql" for sql in sqls for name in sql.names}


class ShapingPlan:
    """Making it reads all the inputs for the first time."""

    def __init__(
        self,
        data: DataConfig,
        shaping: Shaping,
        roles: Roles,
        read_main: Callable[[Request], TypedInput],
        read_side: SideReader,
    ) -> None:
        self.bad, self._now, self._side_reader = BadCells(), shaping.now, read_side
        self.side_inputs: list[TypedInput] = []
        self.own: dict[str, str] = {}  # the config's names -> the table's
        self.how: dict[str, str | None] = {}  # by the table's names
        self.steps: list[Step] = []
        self.blank = pl.DataFrame()  # the columns so far
        self._keys: dict[str, pl.Series] = {}
        self._matched: dict[str, str] = {}
        self.where = Where(Sql(data.where, "data.where", self._now)) if data.where else None
        derived = {name: Sql(text, f"columns.{name}", self._now) for name, text in shaping.columns.items()}
        rules = {
            n: Sql(rule.where, f"exclude[{n + 1}].where", self._now)
            for n, rule in enumerate(shaping.exclude)
            if rule.where
        }
        conditions = [
            RowCondition(name, Sql(text, setting, self._now))
            for name, (setting, text) in roles.conditions.items()
        ]
        later = [*rules.values(), *(each.sql for each in (self.where, *conditions) if each)]
        self.sql_text = " ".join(sql.text for sql in (*derived.values(), *later))
        lists = {n: self._read_list(rule) for n, rule in enumerate(shaping.exclude) if rule.path}

        views, asked_by = _uses([*derived.values(), *later]), {data.id or "": "data.id"}
        asked_by |= {name: sql.setting for sql in reversed([*derived.values(), *later]) for name in sql.names}
        links = {name: each.described for each in lists.values() for name in each.survey.matched}
        links |= (keys := {name: "data.join" for join in data.join for name in join.on})
        self._request = whole = Request(
            roles.by_column,
            dict.fromkeys(links, KEY) | views,
            links,
            only_linked=set(links) - set(views),
            carried=[data.id] if data.id else [],
            asked_by=links | asked_by,
            known_labels=[label for sql in later for label in sql.quoted],
        )
        self._measured = {name for sql in derived.values() for name in sql.numbers}
        made = [fold(name) for name in derived]
        # A derived column may take the name of one that it is made from.
        early = {
            name for n, sql in enumerate(derived.values()) for name in sql.names if fold(name) not in made[:n]
        }
        self._derived = made
        needed = [name for name in whole.names if fold(name) not in made or name in early or name in keys]
        self._read(
            data,
            replace(
                _only(whole, needed),
                roles={name: role for name, role in whole.roles.items() if fold(name) not in made},
            ),
            read_main,
        )

        for name, sql in derived.items():
            spellings = self._claim(name)
            role = next((whole.roles[each] for each in spellings if each in whole.roles), None)
            role = role or ("key" if data.id in spellings else None)
            self.how[name] = f"from {sql.setting}"
            self._keys |= dict.fromkeys(spellings, NO_KEYS)
            self._add(Derived(name, sql, role, [each for each in spellings if each in whole.views]))
        # Before `where`, so that a rule whose rows it removes has still matched.
        for n, rule in enumerate(shaping.exclude):
            self._add(
                self._exclude_list(lists[n], rule) if n in lists else ExcludeRule(rules[n], rule.reason or "")
            )
        for step in filter(None, (self.where, *conditions)):
            self._add(step)
        del self._side_reader  # which could not travel to another machine

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self.blank = step.apply(self.blank)

    def _claim(self, column: str) -> list[str]:
        """The config's spellings of a column that a step makes."""
        if column in ADDED or is_view(column):
            raise ConfigError(f"regpipe adds a column named {quoted(column)} itself. Choose another name.")
        spellings = [name for name in self._request.names if fold(name) == fold(column)]
        self.own |= dict.fromkeys(spellings, column)
        return spellings

    def _read(self, data: DataConfig, request: Request, read_main: Callable[[Request], TypedInput]) -> None:
        unpivot, unpivoted = data.unpivot, set[str]()
        if unpivot:
            unpivoted = {fold(unpivot.names), fold(unpivot.values)}
            values = _only(request, [name for name in request.names if fold(name) == fold(unpivot.values)])
            role = next(iter(values.roles.values()), None)
            wide = replace(
                request,
                patterns=unpivot.columns,
                pattern_role="number" if role == "predictor" else role,
                pattern_view=next(iter(values.views.values()), None),
            )
        self._left = _only(
            wide if unpivot else request, [name for name in request.names if fold(name) not in unpivoted]
        )
        self.main = read_main(replace(self._left, optional=self._left.names) if data.join else self._left)
        self.blank = self.main.blank(self.bad)
        self._note(self.main, self._left.names, {})
        self.watches = self._watches(self.main, data)
        late = []
        for join in data.join:  # one whose keys are not there yet waits for `unpivot`
            if unpivot and not all(name in self.own for name in join.on):
                late.append(join)
            else:
                self._join(join)
        if unpivot:
            self._unpivot(unpivot, request, data)
        self._left = replace(self._left, patterns=())
        for join in late:
            self._join(join)
        if data.join and self._left.names:
            raise self._absent(self._left.names[0])

    def _absent(self, name: str) -> ConfigError:
        if fold(name) in self._derived:
            return ConfigError(
                f"{quoted(name)} is needed before [columns] makes it: joins come first, and a derived column "
                "may use only those above it."
            )
        names = " with ".join(
            each.described
            for each in (self.main, *self.side_inputs)
            if each.survey.request.patterns != ("*",)
        )
        return self._request.absent(name, self.shown, names)

    @property
    def shown(self) -> list[str]:
        return [name for name in self.blank.columns if not is_view(name) and name not in (*ADDED, FAULT)]

    def _note(self, given: TypedInput, names: Collection[str], renamed: dict[str, str]) -> None:
        """That an input gives what it has of these names."""
        survey = given.survey
        found = {name: renamed.get(own, own) for name, own in survey.names.items() if name in names}
        self.own |= found
        self.how |= {renamed.get(own, own): column.how for own, column in survey.columns.items()}
        self._matched |= {renamed.get(own, own): pattern for own, pattern in survey.matched.items()}
        self._keys |= {name: given.keys_of(name) for name in found if name in self._request.links}
        self._left = _only(self._left, set(self._left.names) - set(found))

    def _watches(self, given: TypedInput, config: SourceConfig) -> dict[str, CodeWatch | MidnightWatch]:
        """By the column that each is to see."""
        survey, watches = given.survey, dict[str, CodeWatch | MidnightWatch]()
        measures = {
            view(VALUE, name): column for name, column in survey.views.items() if name in self._measured
        }
        is_told = survey.request.like or any(source.settings.times for source in survey.sources)
        for name, column in (measures | survey.columns).items():
            if column.is_clock and not is_told:
                watches[name] = MidnightWatch(column.name, given.described, given.has_dates)
            elif (
                column.kind == "number" and column.role in ("number", "predictor") and config.codes == "find"
            ):
                watches[name] = CodeWatch(column.name, given.described, column.scales)
        return watches

    def _unpivot(self, unpivot: UnpivotConfig, request: Request, data: DataConfig) -> None:
        for pattern in unpivot.columns:
            if not any(
                each == pattern or fold(name) == fold(pattern) for name, each in self._matched.items()
            ):
                raise ConfigError(f"In data.unpivot: {absent(pattern, self.shown, self.main.described)}")
        columns = [name for name in self.shown if name in self._matched]
        if self.own.get(data.id or "") in columns:
            raise ConfigError(f"data.id names {quoted(str(data.id))}, which data.unpivot takes away.")
        for name in self.shown:
            if name not in columns and fold(name) in (fold(unpivot.names), fold(unpivot.values)):
                raise ConfigError(
                    f"data.unpivot would make a second column {quoted(name)}. Choose other names and values."
                )
        spellings, values = self._claim(unpivot.names), self._claim(unpivot.values)
        settings = DataConfig(
            path=("names",), date_format=data.date_format, times=data.times, keys="as-typed"
        )
        names = read_in_memory(
            pl.DataFrame({unpivot.names: columns}), "The unpivoted names", settings, _only(request, spellings)
        )
        self._note(names, spellings, {})
        self.how[unpivot.values] = ", ".join(dict.fromkeys(filter(None, map(self.how.get, columns)))) or None
        self._keys |= dict.fromkeys(values, NO_KEYS)
        if data.codes == "find" and any(
            each in self.watches or each in self._measured for each in (*columns, *values)
        ):
            column = (
                unpivot.values if any(each in request.roles for each in values) else view(VALUE, values[0])
            )
            self.watches[column] = CodeWatch(unpivot.values, self.main.described)
        self.watches = {name: watch for name, watch in self.watches.items() if name not in columns}
        typed = without(next(names.frames(self.bad)), [LINE])
        self._add(Unpivot(columns, typed, unpivot.values, [each for each in values if each in request.views]))

    def _join(self, join: JoinConfig) -> None:
        for name in join.on:
            if name not in self.own:
                raise self._absent(name)
        stem = PurePosixPath(join.entries[0][0]).name.partition(".")[0].strip("*?_-") if join.path else ""
        suffix, taken, left = f"_{stem or 'joined'}", set(map(fold, self.shown)), self._left
        keys = {f".key{n}": header for n, header in enumerate(join.on.values())}
        where = Where(Sql(join.where, "data.join.where", self._now)) if join.where else None
        views = dict.fromkeys(keys, KEY) | _uses([where.sql] if where else []) | dict(left.views)
        bases = {name: name[: -len(suffix)] for name in left.names if fold(name).endswith(fold(suffix))}
        request = replace(
            left,
            views=views,
            links=[*keys, *left.links],
            optional=set(left.names) - set(where.sql.names if where else ()),
            headers=keys | {name: base for name, base in bases.items() if fold(base) in taken},
            asked_by=dict.fromkeys(views, "data.join"),
        )
        given = self._read_side(join, request, "[[data.join]]")
        table = self._whole(given, list(keys), where)
        for name, watch in self._watches(given, join).items():
            if isinstance(watch, CodeWatch):
                watch.see(table[name])
                watch.check(self.sql_text)
        survey = given.survey
        used = {own for name, own in survey.names.items() if name in left.names}
        columns = [own for own in survey.schema if own in used or own not in map(survey.names.get, keys)]
        renamed = {own: own + suffix if fold(own) in taken else own for own in columns}
        if clash := next((new for own, new in renamed.items() if new != own and fold(new) in taken), None):
            raise ConfigError(
                f"{given.described} would bring a second column {quoted(clash)}. Name its columns with "
                "header."
            )
        brought = renamed | {
            view(kind, model(own)): view(kind, model(new)) for own, new in renamed.items() for kind in FLAGS
        }
        names = [name for name in survey.views if name in left.names or name in survey.matched]
        brought |= {
            view(kind, name): view(kind, renamed.get(name, name) if name in survey.matched else name)
            for name in names
            for kind in KINDS
        }
        links = [self._link(name, key, given, table) for name, key in zip(join.on, keys, strict=True)]
        self._note(given, left.names, renamed)
        added = pl.DataFrame([table[old].alias(new) for old, new in brought.items() if old in table.columns])
        self._add(
            Join(
                given.described,
                table,
                added,
                links,
                list(keys.values()),
                view(VALUE, f".missed{len(self.steps)}"),
            )
        )

    def _link(self, own: str, other: str, given: TypedInput, table: pl.DataFrame) -> KeyLink:
        sides = LinkSide(self.blank, own, self._keys[own]), LinkSide(table, other, given.keys_of(other))
        return KeyLink(*sides, given.described)

    def _whole(self, given: TypedInput, keys: list[str], where: Where | None = None) -> pl.DataFrame:
        """A side table. A key that is a bad date would match nothing, so it is a fault at once."""
        table = pl.concat([given.blank(self.bad), *given.frames(self.bad)], how="diagonal", rechunk=True)
        table = without(where.apply(table) if where else table, [FILE])
        dated = [view(FAULT, key) for key in keys if table[view(VALUE, key)].dtype.is_temporal()]
        if (faults := first_flag(table, [FAULT, *dated])) is not None:
            table = table.filter(self.bad.reasons(faults).is_null())
        return table

    def _read_list(self, rule: ExcludeConfig) -> TypedInput:
        settings = rule.model_dump(exclude_unset=True, exclude={"where", "reason"})
        config = SourceConfig.model_validate(settings | {"totals": "keep", "keys": "as-typed"})
        request = Request(
            {REASON: "key"},
            links=["*"],
            optional=[REASON] if rule.reason else [],
            patterns=("*",),
            pattern_view="sql",
            may_be_empty=True,
        )
        return self._read_side(config, request, "[[exclude]]")

    def _read_side(self, config: SourceConfig, request: Request, section: str) -> TypedInput:
        try:
            self.side_inputs.append(self._side_reader(config, request))
        except UnsettledError as error:
            raise error.under(section) from None
        return self.side_inputs[-1]

    def _exclude_list(self, given: TypedInput, rule: ExcludeConfig) -> ExcludeList:
        table = self._whole(given, names := list(given.survey.matched))
        own = given.survey.names.get(REASON)
        reasons = (
            table[own].cast(pl.String) if own else pl.repeat(None, table.height, dtype=pl.String, eager=True)
        )
        if reasons.has_nulls() and not rule.reason:
            raise DataError(
                f"{given.described}, line {table[LINE].filter(reasons.is_null())[0]} gives no reason."
            )
        links = [self._link(name, name, given, table) for name in names]
        return ExcludeList(given.described, table, reasons.fill_null(rule.reason or ""), links)

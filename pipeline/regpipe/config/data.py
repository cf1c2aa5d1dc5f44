"""The [data] section, with the sections that shape its rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_serializer, field_validator, model_validator

from regpipe.config.section import WHEN_GIVEN, OneOrMore, Section, Text, read_by

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def without_password(url: str) -> str:
    """A database URL that is safe to show, also where it is malformed."""
    url = re.sub(r"(?is)(password|pwd)(\s*=).*", r"\1\2***", url)
    if url.startswith("sqlite"):
        return url
    return re.sub(r"(?s)^((?:[\w+]+:/+)?[^:]*:).*@", r"\1***@", url)


class Reading(Section):
    """How one file is read. A source gives these for all its files, and an entry of `path` for its own."""

    sheet: Annotated[Text | None, BeforeValidator(_number_as_text)] = None
    separator: str | None = None
    encoding: Text | None = None
    header_line: PositiveInt | None = None
    last_line: PositiveInt | None = None
    header: tuple[Text, ...] = ()
    comment: Text | None = None
    decimal: Literal[".", ","] | None = None
    date_format: Text | None = None
    times: Literal["h:mm", "mm:ss", "clock", "overnight"] | None = None
    zones: dict[Text, str] = Field(default_factory=dict)
    scale: dict[Text, float] = Field(default_factory=dict)
    missing: OneOrMore[Annotated[str, BeforeValidator(_number_as_text)]] = ()
    censored: Literal["half", "limit", "zero", "exclude"] | None = None
    totals: Literal["find", "keep"] = "find"
    bad_values: Literal["error", "exclude"] = "error"

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
            raise ValueError('give one character, such as ";" or "\\t".')
        return separator

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError('not a known encoding. Examples: "utf-8", "cp1250", "shift_jis".') from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _has_a_year_and_more(cls, form: str | None) -> str | None:
        if form and not re.search(r"%[FDs]|%[Yy].*%|%.*%[Yy]", form):
            raise ValueError(
                'write it with % codes for the year and the month, as in "%d/%m/%Y" or "%m/%d/%y %H:%M".'
            )
        return form

    @field_validator("zones")
    @classmethod
    def _are_offsets(cls, zones: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[-+][01]\d:[0-5]\d", offset) for offset in zones.values()):
            raise ValueError('give each name its offset from UTC, as in { IST = "+05:30" }.')
        return zones


def _file_or_s3(path: Any) -> str:
    if not isinstance(path, str | PurePath) or not (path := str(path).strip()):
        raise ValueError("give the name of a file, in quotes.")
    if re.match(r"s3://[^/]*[:@]", path) or re.match(r"s3://[^/:]*:.*@", path):
        raise ValueError("keep keys out of the URL. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if re.match(r"(?!s3:)[\w+]{2,}://", path):
        raise ValueError(
            "only files and s3:// are read. Download a file first; a database goes in data.database."
        )
    return path


class PathEntry(Reading):
    path: Annotated[str, BeforeValidator(_file_or_s3)]


def _entry(_: object, given: Any) -> str | PathEntry:
    return PathEntry.model_validate(given) if isinstance(given, dict | PathEntry) else _file_or_s3(given)


class SourceConfig(Reading):
    """Files, or a query."""

    path: OneOrMore[Annotated[str | PathEntry, read_by(_entry)]] = ()
    database: Text | None = Field(None, repr=False)
    database_env: Text | None = None
    query: Text | None = None
    where: Text | None = None
    codes: Literal["find", "keep"] = "find"
    overlap: Literal["stop", "drop", "keep"] = "stop"
    keys: Literal["as-typed", "by-value", "fill-down"] | None = None

    @property
    def entries(self) -> list[tuple[str, Reading]]:
        """Each path or pattern, with the settings that hold for it."""
        return [
            (each, self)
            if isinstance(each, str)
            else (each.path, self.model_copy(update=each.model_dump(exclude_unset=True, exclude={"path"})))
            for each in self.path
        ]

    @field_serializer("database")
    def _hide_password(self, database: str | None) -> str | None:
        return database and without_password(database)

    @field_validator("database_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        if name and not name.isidentifier():
            raise ValueError(
                'give the name of an environment variable, as in "LAB_DB", and put the URL in it.'
            )
        return name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.path, self.database, self.database_env))) != 1:
            raise ValueError("give one of path, database and database_env.")
        if bool(self.path) == bool(self.query):
            raise ValueError("a database needs a query, and a path takes none.")
        return self


class JoinConfig(SourceConfig):
    on: dict[Text, Text]  # the data's column -> the joined table's

    @field_validator("on", mode="before")
    @classmethod
    def _pairs(cls, on: Any) -> Any:
        names = [on] if isinstance(on, str) else on
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            on = {name: name for name in names}
        if not on or not isinstance(on, dict):
            raise ValueError('name the keys, as in ["site", "day"] or { site = "station", day = "date" }.')
        return on


class UnpivotConfig(Section):
    columns: Annotated[OneOrMore[Annotated[Text, BeforeValidator(_number_as_text)]], Field(min_length=1)]
    names: Text = "name"
    values: Text = "value"

    @model_validator(mode="after")
    def _are_two(self) -> Self:
        if self.names.casefold() == self.values.casefold():
            raise ValueError("give names and values each its own name.")
        return self


class DataConfig(SourceConfig):
    id: Text | None = None
    unpivot: Annotated[UnpivotConfig | None, WHEN_GIVEN] = None
    join: Annotated[OneOrMore[JoinConfig], WHEN_GIVEN] = ()


class ExcludeConfig(Reading):
    """[[exclude]]: a rule with its reason, or a file of them."""

    where: Text | None = None
    reason: Text | None = None
    path: Annotated[str, BeforeValidator(_file_or_s3)] | None = None

    @model_validator(mode="after")
    def _is_a_rule_or_a_file(self) -> Self:
        if bool(self.where) == bool(self.path) or (self.where and not self.reason):
            raise ValueError("give where and reason, or the path of a file that has a column of reasons.")
        return self


@dataclass(frozen=True)
class Shaping:
    """What is done to the rows, besides what [data] says."""

    columns: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[ExcludeConfig] = ()
    now: datetime | None = None  # for `current_date` and `now()`

"""The [data] section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from regpipe.config.section import OneOrMore, Section, Text

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def without_password(url: str) -> str:
    """A database URL that is safe to show, also where it is malformed."""
    url = re.sub(r"(?is)(password|pwd)(\s*=).*", r"\1\2***", url)
    if url.startswith("sqlite"):
        return url
    return re.sub(r"(?s)^((?:[\w+]+:/+)?[^:]*:).*@", r"\1***@", url)


class DataConfig(Section):
    path: OneOrMore[Text] = ()
    database: Text | None = Field(None, repr=False)
    database_env: Text | None = None
    query: Text | None = None
    where: Text | None = None
    sheet: Annotated[Text | None, BeforeValidator(_number_as_text)] = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    date_format: Text | None = None
    missing: OneOrMore[Annotated[str, BeforeValidator(_number_as_text)]] = ()
    totals: Literal["find", "keep"] = "find"
    bad_values: Literal["error", "exclude"] = "error"

    @field_serializer("database")
    def _hide_password(self, database: str | None) -> str | None:
        return database and without_password(database)

    @field_validator("path")
    @classmethod
    def _is_a_file_or_s3(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in paths:
            if re.match(r"s3://[^/]*[:@]", path) or re.match(r"s3://[^/:]*:.*@", path):
                raise ValueError("keep keys out of the URL. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
            if re.match(r"(?!s3:)[\w+]{2,}://", path):
                raise ValueError(
                    "only files and s3:// are read. Download a file first; a database goes in data.database."
                )
        return paths

    @field_validator("database_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        if name and not name.isidentifier():
            raise ValueError(
                'give the name of an environment variable, as in "LAB_DB", and put the URL in it.'
            )
        return name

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

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.path, self.database, self.database_env))) != 1:
            raise ValueError("give one of path, database and database_env.")
        if bool(self.path) == bool(self.query):
            raise ValueError("a database needs a query, and a path takes none.")
        return self

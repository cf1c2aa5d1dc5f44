"""The [data] section."""

from typing import Literal, Self

from pydantic import model_validator

from regpipe.config.section import OneOrMore, Section, Text


class DataConfig(Section):
    path: OneOrMore[Text] = ()
    database: Text | None = None
    database_env: Text | None = None
    query: Text | None = None
    where: Text | None = None
    sheet: Text | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    date_format: Text | None = None
    missing: OneOrMore[str] = ()
    bad_values: Literal["error", "exclude"] = "error"

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.path, self.database, self.database_env))) != 1:
            raise ValueError("give one of path, database and database_env.")
        if bool(self.path) == bool(self.query):
            raise ValueError("a database needs a query, and a path takes none.")
        return self

"""The [email] and [archive] sections."""

from typing import Literal

from pydantic import Field

from regpipe.config.section import OneOrMore, Section, Text


class EmailConfig(Section):
    host: Text
    port: int | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Text | None = None
    password_env: Text | None = None
    ca_file: Text | None = None
    sender: Text = Field(alias="from")
    to: OneOrMore[Text] = ()
    when: Literal["always", "attention"] = "always"
    recipients: Text | None = None


class ArchiveConfig(Section):
    to: Text

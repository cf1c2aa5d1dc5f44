"""The [findings] section."""

from pydantic import field_validator

from regpipe.analyses import FINDINGS
from regpipe.config.section import OneOrMore, Section, Text
from regpipe.errors import did_you_mean


class FindingsConfig(Section):
    focus: OneOrMore[Text] = ()
    ignore: OneOrMore[Text] = ()

    @field_validator("ignore")
    @classmethod
    def _are_kinds(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        for kind in kinds:
            if kind not in FINDINGS:
                hint = did_you_mean(kind, FINDINGS) or f" The kinds are {', '.join(FINDINGS)}."
                raise ValueError(f'"{kind}" is no kind of finding.{hint}')
        return kinds

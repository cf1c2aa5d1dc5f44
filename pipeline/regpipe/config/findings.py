"""The [findings] section."""

from pydantic import field_validator

from regpipe.analyses import FINDINGS
from regpipe.config.model import ModelConfig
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

    def check_focus(self, model: ModelConfig) -> None:
        """The levels of a factor are not known yet, so a name need only start like a term."""
        labels = [term.label for term in model.parsed.terms]
        starts = ("(Intercept)", *(each.label.replace(" ", "") for each in model.parsed.variables))
        for name in self.focus:
            if not name.replace(" ", "").startswith(starts):
                terms = f" Its terms are {', '.join(labels)}." * bool(labels)
                raise ValueError(f'findings.focus names "{name}", which is not in the formula.{terms}')

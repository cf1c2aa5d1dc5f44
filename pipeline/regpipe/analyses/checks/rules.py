"""A check's rule: what it may name, and who may read it."""

from datetime import datetime

from regpipe.analyses import TABLES
from regpipe.analyses.checks import Check
from regpipe.config.model import ModelConfig
from regpipe.errors import did_you_mean
from regpipe.prepare.sql import Sql
from regpipe.schema.analysis import OWNER, TEAM, Audience
from regpipe.schema.names import result_keys


def parse_rule(check: Check, model: ModelConfig, now: datetime | None = None) -> Sql:
    """Needs no data, so a slip in a rule shows before any is read."""
    rule = Sql(check.require, f'Check "{check.name}"', now, across_rows=True)
    of_term = list(TABLES["coefficients"].columns)
    known = [*TABLES["glance"].columns, *result_keys(model.group_by), *(of_term if check.term else ())]
    for name in rule.names:
        if name not in known:
            hint = (
                ' It belongs to a term: add term = "...".' if name in of_term else did_you_mean(name, known)
            )
            raise rule.error(f'there is no column "{name}".{hint}')
    if not rule.names:
        raise rule.error("it uses no column. Write a rule such as r_squared >= 0.9.")
    return rule


def audience_of(check: Check, model: ModelConfig) -> Audience:
    """A rule that mentions a group column may spell out other groups' names and limits."""
    columns = {**TABLES["glance"].columns, **TABLES["coefficients"].columns}
    columns |= dict.fromkeys(result_keys(model.group_by), TEAM)
    return OWNER if all(columns[name] == OWNER for name in parse_rule(check, model).names) else TEAM

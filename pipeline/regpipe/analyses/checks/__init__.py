"""[[check]]: the user's own rules, in SQL over a group's `glance` row and one term's coefficients."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from regpipe.config.model import ModelConfig
from regpipe.config.section import OneOrMore, Section, Text
from regpipe.schema.analysis import OWNER, Analysis, FindingKind, Setting, TableSpec

if TYPE_CHECKING:
    import polars as pl


class Check(Section):
    name: Text
    require: Text
    term: Text | None = None
    severity: Literal["warn", "fail"] = "warn"


def _have_their_own_names(checks: Sequence[Check], model: ModelConfig) -> None:
    if len({check.name for check in checks}) < len(checks):
        raise ValueError("two checks have the same name. Give each its own.")


def _for_owners(checks: Sequence[Check], model: ModelConfig) -> list[Check]:
    from regpipe.analyses.checks.rules import audience_of

    return [check for check in checks if audience_of(check, model) == OWNER]


def _rows_of(checks: Sequence[Check] | None) -> "pl.Expr":
    import polars as pl

    return pl.col("check").is_in([check.name for check in checks or ()])


ANALYSIS = Analysis(
    __name__,
    setting=Setting("check", OneOrMore[Check], _for_owners, _have_their_own_names),
    tables=(TableSpec("checks", OWNER, OWNER.columns("check severity passed"), owners_rows=_rows_of),),
    findings=(
        FindingKind(
            "check",
            OWNER,
            "Check not met",
            "A rule set for this report does not hold.",
            "“{name}” {undefined:cannot be evaluated|is not met}: {values}, but {rule}. "
            "Look at its data before using its results.",
            for_owners="A check is not met. Its rule involves other groups, so ask the sender of this report "
            "for it.",
        ),
    ),
    computation="Checks",
    section="ChecksSection",
)

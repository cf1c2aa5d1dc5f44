"""This run against the one before it."""

from regpipe.schema.analysis import OWNER, Analysis, FindingKind, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("changes", OWNER, OWNER.columns("term change previous estimate")),),
    findings=(
        FindingKind(
            "moved",
            OWNER,
            "Moved",
            "An estimate differs from the previous run’s by more than chance explains.",
            "The estimate for {term} moved from {previous} to {estimate} since the previous run, more than "
            "both runs' errors explain ({p:p}){alone:|, and {others} more moved with it}. Find out what "
            "changed in this group or its data.",
        ),
        FindingKind(
            "gone",
            OWNER,
            "Gone",
            "In the previous run, and not in this one.",
            "This group was in the previous run, and now has no rows at all. Check that its data still "
            "arrive.",
        ),
    ),
    computation="Changes",
    section="ChangesSection",
)

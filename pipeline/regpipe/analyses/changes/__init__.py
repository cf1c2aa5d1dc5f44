"""This run against the one before it."""

from regpipe.schema.analysis import OWNER, TEAM, Analysis, FindingKind, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(
        TableSpec("changes", OWNER, OWNER.columns("term change previous estimate")),
        TableSpec(
            "history", OWNER, OWNER.columns("term estimate conf_low conf_high runs_ago"), internal=True
        ),
        TableSpec("sketches", TEAM, TEAM.columns("term .sketch .unit_error"), internal=True),
    ),
    findings=(
        FindingKind(
            "moved",
            OWNER,
            "Moved",
            "An estimate differs from the previous run’s by more than chance explains.",
            "The estimate for {term} moved from {previous} to {estimate} since the previous run, more than "
            "chance explains ({p:p}){alone:|, and {others} more moved with it}. Find out what "
            "changed in this group or its data.",
            common="an estimate has moved since the previous run. Look for one cause, such as a change of "
            "units or of source.",
        ),
        FindingKind(
            "shrunk",
            OWNER,
            "Lost rows",
            "Most of the rows that the previous run had are missing.",
            "This group has {now} usable rows, where the previous run had {nobs}. Check that all its data "
            "arrived.",
            common="most of the previous run's rows are missing. Check that all the data arrived.",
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
    needs_runs=True,
    computation="Changes",
    section="ChangesSection",
)

"""Groups whose slope is far from the other groups'."""

from regpipe.schema.analysis import TEAM, Analysis, FindingKind

ANALYSIS = Analysis(
    __name__,
    findings=(
        FindingKind(
            "unlike_others",
            TEAM,
            "Unlike the others",
            "The estimate is far from those of the other groups.",
            "The estimate for {term} is {estimate}, far {above:above|below} the other groups': half of all "
            "groups lie between {low} and {high}. Check this group's units and set-up, and what else sets it "
            "apart.",
            for_owners="The slope is far from those of the other groups. Check for a different unit, "
            "instrument or process here.",
        ),
    ),
    computation="Peers",
)

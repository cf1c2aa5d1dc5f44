"""Groups whose slope is far from the other groups', or far less certain."""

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
            common="an estimate is of quite another size than in the rest. Check their units, or set "
            "model.compare_within.",
        ),
        FindingKind(
            "imprecise",
            TEAM,
            "Too uncertain",
            "The estimate is far less certain than those of the other groups.",
            "The estimate for {term} is {estimate:3}, but could be anything from {conf_low:3} to "
            "{conf_high:3}: its error is {ratio:times} times the usual one. Do not use it. Gather more rows, "
            "or rows in which the predictor varies more.",
            for_owners="An estimate is far less certain than those of the other groups, so do not use it. "
            "Gather more rows, or rows in which the predictor varies more.",
        ),
    ),
    computation="Peers",
)

"""Ways in which the model misses a group's rows. docs/findings.md gives the reasoning."""

from regpipe.schema.analysis import OWNER, Analysis, FindingKind, TableSpec

EFFECT = "{answer} is {without:3}, not {estimate:3}"
SHARED_DATE = "Look for one cause, such as a holiday, an outage or a change in how the data is recorded"

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("remarks", OWNER, OWNER.columns("finding slight inflation")),),
    findings=(
        FindingKind(
            "curvature",
            OWNER,
            "Curved",
            "The data bend, so a {straight} describes them badly.",
            "The data bend away from the {straight:line|fit}: around a curve the scatter would be "
            "{curvature_left:3}, not {sigma:3} ({curvature_p:p}). Consider "
            "{straight:a curve or a shorter range|a transform, a squared term or an interaction}.",
            common="{slight:the data bend slightly. The fit still follows their course, but do not extend it "
            "beyond them|the data bend away from the fit. Try a squared term, a transform or a shorter "
            "range}.",
        ),
        FindingKind(
            "lack_of_fit",
            OWNER,
            "Lack of fit",
            "Repeats agree with one another far better than with the {fit}.",
            "The means of repeated rows miss the fit by {ratio:times} times the scatter of the repeats "
            "({lack_of_fit_p:p}), so the model has the wrong shape. Consider a curve or a shorter range.",
            common="the means of repeated rows miss the fit by more than the repeats explain. Try a squared "
            "term, a transform or a shorter range.",
        ),
        FindingKind(
            "outlier",
            OWNER,
            "Outlier",
            "A row, or a few, lie far from the {fit} that the others follow.",
            "{lone:The {named} lies far {above:above|below} the fit of the other rows, by {distance:times} "
            "times their usual scatter|{outlier_terms} rows lie far from the fit of the others, above all "
            "the {named}} ({outlier_p:p}). Without {lone:it|them} {matters:"
            + EFFECT
            + "|the scatter is {outlier_left:3}, "
            "not {sigma:3}}. Check that {lone:it was|they were} recorded correctly"
            "{lone:|, and are no code for a missing value}.",
            common="{dated:the row for {when} lies far from the fit. "
            + SHARED_DATE
            + ", and exclude it|a few "
            "rows lie far from the fit. Check for a code for missing values"
            '{robust:, or try method = "huber"|}}.',
        ),
        FindingKind(
            "influence",
            OWNER,
            "Hangs on one row",
            "One row decides the {fit} almost alone.",
            "The {named} decides the fit almost alone: its {weighted:predictors or its weight|predictors} "
            "lie far from the other rows' (leverage {hat:3} out of 1){pulling:{matters:. Without it "
            + EFFECT
            + "|, and it pulls the fit away from them}|, and they can hardly confirm it}. Check that row, "
            "and gather more data near it.",
            common="one row decides the fit almost alone. Gather more data near it, or take logarithms.",
        ),
        FindingKind(
            "shift",
            OWNER,
            "Shift in time",
            "The relation changes at some point in time.",
            "{lasts:From {start} on|From {start} to {end}} ({place}), {turns:{response} follows another "
            "slope than before|{response} lies {amount:3} {above:higher|lower} than the "
            "{lasts:earlier|other} rows lead one to expect}. "
            "{matters:{turns:{lasts:Before then|At other times}|Allowing for that,} "
            + EFFECT
            + "|Allowing for that, the scatter is {shift_left:3}, not {sigma:3}}. Find out what "
            "happened then, and fit the periods apart.",
            common="{dated:the relation changes at {when}. " + SHARED_DATE + ", and fit the periods apart|"
            "{slight:the relation drifts slightly over time. Do not extend the fit far ahead|the relation "
            "changes over time. Fit a shorter period, or add what changed to the model}}.",
        ),
        FindingKind(
            "stuck",
            OWNER,
            "Stuck",
            "The response repeats one reading, as from a sensor that has stopped.",
            "For {stuck_length} rows on end, from {start} to {end}{timed: ({place})|}, {response} repeats "
            "one reading.{matters: Without them "
            + EFFECT
            + ".|} Check whether the sensor or the feed was stuck.",
            common="the response repeats one reading for a stretch. Check whether gaps are filled with the "
            "last value, and exclude those rows.",
        ),
        FindingKind(
            "unequal_spread",
            OWNER,
            "Uneven scatter",
            "The scatter is wider in some places, so intervals may mislead.",
            "The scatter is uneven: rows miss the fit by {spread_ratio:times} times as much in one part of "
            "the data as in the rest ({spread_p:p}). The intervals may mislead; consider "
            '{robust:standard_errors = "HC3", or |}weights that match the scatter.',
            common="the scatter is uneven, so the intervals may mislead. "
            '{robust:Set standard_errors = "HC3"|Try weights that match it}.',
        ),
        FindingKind(
            "autocorrelation",
            OWNER,
            "Runs in time",
            "Each miss depends on the one before, so intervals may mislead.",
            "Successive rows miss the fit on {positive:the same side|alternating sides} (correlation "
            "{correlation:2}, {serial_p:p}), so the intervals are too {positive:narrow|wide}. Look for a "
            'drift or a cycle, or set standard_errors = "newey-west".',
            common="each miss depends on the one before, so the intervals may mislead. Set standard_errors = "
            '"newey-west".',
        ),
    ),
    applies=lambda model: not model.is_huber,
    computation="Misfit",
    section="MisfitSection",
)

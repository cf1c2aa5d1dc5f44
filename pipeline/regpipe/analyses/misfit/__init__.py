"""Ways in which the model misses a group's rows. docs/findings.md gives the reasoning."""

from regpipe.schema.analysis import OWNER, Analysis, FindingKind

ANALYSIS = Analysis(
    __name__,
    findings=(
        FindingKind(
            "curvature",
            OWNER,
            "Curved",
            "The data bend, so a {straight} describes them badly.",
            "The data bend away from the {straight:line|fit}: a curve would remove {bend_share:percent} of "
            "the scatter around it ({bend_p:p}). Consider "
            "{straight:a curve or a shorter range|a transform, a squared term or an interaction}.",
        ),
        FindingKind(
            "outlier",
            OWNER,
            "Outlier",
            "A row, or a few, lie far from the {fit} that the others follow.",
            "{lone:"
            "Row {row} lies far {above:above|below} the fit of the other rows, by {distance:times} times "
            "their usual scatter ({outlier_p:p}). Check that it was recorded correctly."
            "|{count} rows, above all row {row}, lie far from the fit of the others and hold "
            "{several_share:percent} of the scatter ({several_p:p}). Check that they were recorded "
            "correctly, and are no code for a missing value.}",
        ),
        FindingKind(
            "influence",
            OWNER,
            "Hangs on one row",
            "One row decides the {fit} almost alone.",
            "Row {row} decides the fit almost alone: its {weighted:predictors or its weight|predictors} lie "
            "far from the other rows' (leverage {lever_hat:3} out of 1), and {pulling:it pulls the fit away "
            "from them (Cook's distance {lever_cooksd:3})|they can hardly confirm it}. Check that row, and "
            "gather more data near it.",
        ),
        FindingKind(
            "unequal_spread",
            OWNER,
            "Uneven scatter",
            "The scatter is wider in some places, so intervals may mislead.",
            "The scatter is uneven: rows miss the fit by {spread_ratio:times} times as much in one part of "
            "the data as in the rest ({spread_p:p}). The intervals may mislead; consider standard_errors = "
            '"HC3", or weights that match the scatter.',
        ),
        FindingKind(
            "autocorrelation",
            OWNER,
            "Runs in time",
            "Each miss depends on the one before, so intervals may mislead.",
            "Successive rows miss the fit on {positive:the same side|alternating sides} (correlation "
            "{correlation:2}, {serial_p:p}), so the intervals are too {positive:narrow|wide}. Look for a "
            'drift or a cycle, or set standard_errors = "newey-west".',
        ),
    ),
    applies=lambda model: not model.is_huber,
    computation="Misfit",
    section="MisfitSection",
)

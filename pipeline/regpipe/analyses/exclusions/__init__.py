"""Shows the rows that [[exclude]] keeps out of the fit, and the values that `censored` stands in for."""

from regpipe.schema.analysis import OWNER, Analysis, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("augmented", OWNER, OWNER.columns(".censored")),),
    section="ExclusionSection",
)

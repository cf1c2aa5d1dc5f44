"""Huber fits, which `core/huber.py` makes: their weights, and a resistant line beside a least-squares one."""

from regpipe.schema.analysis import OWNER, Analysis, FindingKind, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("augmented", OWNER, OWNER.columns(".weight")),),
    findings=(
        FindingKind(
            "not_converged",
            OWNER,
            "Not settled",
            "The Huber fit did not converge, so its figures are rough.",
            "The Huber fit did not converge: it was still moving after {steps} steps, so its figures are "
            "rough. This happens with few rows for each coefficient ({nobs} rows here), or with rows that "
            "fall into two camps. Gather more rows, or use least squares.",
        ),
    ),
    computation="HuberWeights",
    section="HuberSection",
)

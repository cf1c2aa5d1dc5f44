"""When two coefficients of one name measure the same thing, in two groups or in two runs."""

import polars as pl

from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.model.naming import INTERCEPT


def with_meaning(coefficients: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Adds `meaning`: text that differs where reference levels or aliased terms change a term's sense."""
    if not design.factors and not coefficients["estimate"].has_nulls():
        return coefficients.with_columns(meaning=pl.lit("\t"))

    def listed(values: pl.Expr, are_any: object) -> pl.Expr:
        return values.drop_nulls().unique().sort().str.join("\n").over(GROUP) if are_any else pl.lit("")

    term, reference = pl.col("term"), pl.col("reference")
    interacting = any(
        len(each.variables) > 1 and set(each.variables) & set(design.factors) for each in design.formula.terms
    )
    at_references = pl.lit(interacting) | (term == INTERCEPT)
    return coefficients.with_columns(
        meaning=pl.concat_str(
            pl.when(at_references).then(listed(reference, design.factors)).otherwise(reference).fill_null(""),
            listed(term.filter(pl.col("estimate").is_null()), coefficients["estimate"].has_nulls()),
            separator="\t",
        )
    )

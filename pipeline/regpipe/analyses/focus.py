"""The estimates that matter: `[findings] focus`."""

from collections.abc import Sequence

import polars as pl

from regpipe.model.naming import INTERCEPT, coefficient_names
from regpipe.tables.part import Part


def in_focus(part: Part, focus: Sequence[str]) -> pl.Series:
    """For each of `part.coefficients`. `focus` names coefficients, or whole terms of the formula."""
    plan, terms = part.plan, part.plan.design.formula.terms
    if not focus:
        return ((part.coefficients["term"] != INTERCEPT) | (not terms)).alias("focus")
    wanted = [name.replace(" ", "") for name in focus]
    whole = [index for index, term in enumerate(terms) if term.label.replace(" ", "") in wanted]
    names = coefficient_names(plan.design, plan.rows.learned, plan.shapes, plan.columns)
    named = pl.col("term").str.replace_all(" ", "", literal=True).is_in(wanted)
    return names.select(focus=named | pl.col(".term_index").is_in(whole).fill_null(False)).collect()["focus"]

"""[[check]]: the user's own rules, in SQL over a group's `glance` row and one term's coefficients."""

import re
from collections.abc import Sequence

import polars as pl

from regpipe.config.model import Check, ModelConfig
from regpipe.errors import ConfigError, did_you_mean
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.prepare import sql
from regpipe.review.wording import finding, number
from regpipe.schema.names import COLUMNS, result_keys

URGENCY = {"fail": 5.0, "warn": 4.0}


def parse_rule(check: Check, model: ModelConfig) -> pl.Expr:
    """Needs no data, so a slip in a rule shows before any is read."""
    try:
        rule = sql.parse(sql.tokens(check.require))
    except sql.SqlError as error:
        raise _refused(check, str(error)) from None
    of_term = COLUMNS["coefficients"].split()
    known = [*COLUMNS["glance"].split(), *result_keys(model.group_by), *(of_term if check.term else ())]
    for name in rule.meta.root_names():
        if name not in known:
            hint = (
                ' It belongs to a term: add term = "...".' if name in of_term else did_you_mean(name, known)
            )
            raise _refused(check, f'there is no column "{name}".{hint}')
    if not rule.meta.root_names():
        raise _refused(check, "it uses no column. Write a rule such as r_squared >= 0.9.")
    return rule


def evaluate(
    checks: Sequence[Check],
    model: ModelConfig,
    design: Design,
    glance: pl.DataFrame,
    coefficients: pl.DataFrame,
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The `checks` table, and the findings. `glance` has both `.group` and the keys."""
    tables, unmet = [], []
    for check in checks:
        rule, groups = parse_rule(check, model), glance
        if check.term:
            of_term = _rows_of_term(check, design, coefficients)
            groups = glance.drop("statistic", "p_value").join(
                of_term, on=GROUP, how="left", maintain_order="left"
            )
        used = list(dict.fromkeys(rule.meta.root_names()))
        groups = groups.with_columns(
            _outcome(check, rule, groups, result_keys(model.group_by)).alias(".passed")
        )
        passed = pl.col(".passed").fill_null(False)
        tables.append(
            groups.select(GROUP, check=pl.lit(check.name), severity=pl.lit(check.severity), passed=passed)
        )
        message = _message(check, used, groups.schema)
        # Among the groups that miss a check, those that the model describes worst come first.
        urgency = URGENCY[check.severity] + (1 - pl.col("r_squared")).fill_null(1) / 2
        unmet.append(groups.filter(~passed).select(finding("check", message, urgency)))
    return pl.concat(tables).sort(GROUP, maintain_order=True), unmet


def _outcome(check: Check, rule: pl.Expr, groups: pl.DataFrame, keys: list[str]) -> pl.Series:
    used = rule.meta.root_names()
    if absent := [name for name in used if name not in groups.columns]:
        raise _refused(check, f"{absent[0]} exists only for a model with one numeric predictor.")
    # Keys are kept as typed, so one that the rule does not set against quoted text is read as a number.
    as_numbers = [
        pl.col(key).cast(pl.Float64, strict=False)
        for key in keys
        if key in used
        and groups.schema[key] == pl.String
        and re.search(
            rf'(?i)\b{re.escape(key)}"?\s*([<>=!]+|(not\s+)?(in\s*\(|between))\s*[-.\d]', check.require
        )
    ]
    try:
        outcome = sql.evaluate(rule, groups.with_columns(as_numbers), "r_squared >= 0.9")
    except sql.SqlError as error:
        raise _refused(check, str(error)) from None
    if len(outcome) != groups.height:
        raise _refused(check, "it is about all groups together. Write a rule such as r_squared >= 0.9.")
    return outcome


def _rows_of_term(check: Check, design: Design, coefficients: pl.DataFrame) -> pl.DataFrame:
    term, ignored = str(check.term), r"[\s`]"
    rows = coefficients.filter(pl.col("term") == term)
    if rows.is_empty():
        rows = coefficients.filter(pl.col("term").str.replace_all(ignored, "") == re.sub(ignored, "", term))
    # A level can be absent for a night, which is for the check to report. Any other unknown term is a slip.
    names_a_level = any(re.search(f"(^|:){re.escape(factor.label)}[^:]", term) for factor in design.factors)
    if (rows.is_empty() and not names_a_level) or rows[GROUP].is_duplicated().any():
        terms = coefficients["term"].unique(maintain_order=True).head(1_000).to_list()
        hint = did_you_mean(term, terms) or f" It has: {', '.join(terms[:10])}."
        raise ConfigError(f'Check "{check.name}": the model has no term "{term}".{hint}')
    return rows


def _message(check: Check, used: list[str], schema: pl.Schema) -> pl.Expr:
    limits = [float(each) for each in re.findall(r"\d*\.?\d+(?:[eE][-+]?\d+)?", check.require)]

    def shown(name: str) -> pl.Expr:
        if not schema[name].is_float():
            return pl.col(name).cast(pl.String)
        # Rounded, a value that just misses its limit would seem to meet it.
        near = pl.any_horizontal(False, *(pl.col(name).abs().is_close(each, rel_tol=1e-3) for each in limits))
        return pl.when(near).then(number(name, 10)).otherwise(number(name))

    values = [pl.lit(f"{name} is ") + shown(name).fill_null("undefined") for name in used]
    rule = " ".join(check.require.split()) + (f" for {check.term}" if check.term else "")
    return pl.concat_str(
        pl.lit(f'The check "{check.name}" '),
        pl.when(pl.col(".passed").is_null())
        .then(pl.lit("cannot be evaluated"))
        .otherwise(pl.lit("is not met")),
        pl.lit(f": it requires {rule}, and here "),
        pl.concat_str(values, separator=", "),
        pl.lit(". Look at its data before using its results."),
    )


def _refused(check: Check, problem: str) -> ConfigError:
    return ConfigError(f'Check "{check.name}" ({check.require[:300]}) cannot be used: {problem}')

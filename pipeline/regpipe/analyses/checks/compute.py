"""Evaluates each check on every group."""

import re
from collections.abc import Sequence

import polars as pl

from regpipe.analyses.checks import Check
from regpipe.analyses.checks.rules import audience_of, parse_rule, refused
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.wording import number
from regpipe.config.model import ModelConfig
from regpipe.errors import ConfigError, did_you_mean
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.prepare import sql
from regpipe.schema.names import result_keys
from regpipe.tables.summary import counted, with_keys

URGENCY = {"fail": 5.0, "warn": 4.0}


class Checks(Computation[Sequence[Check]]):
    @classmethod
    def check(cls, settings: Sequence[Check], model: ModelConfig) -> None:
        for check in settings:
            parse_rule(check, model)

    def across(self, fleet: Fleet, own: Frames) -> Output:
        glance = with_keys(fleet.glance, fleet.keys).with_columns(fleet.glance[GROUP])
        tables, findings, failures = [], [], []
        for check in self.settings:
            rule, groups = parse_rule(check, self.model), glance
            if check.term:
                of_term = _rows_of_term(check, self.design, fleet.coefficients)
                groups = glance.drop("statistic", "p_value").join(
                    of_term, on=GROUP, how="left", maintain_order="left"
                )
            outcome = _outcome(check, rule, groups, result_keys(self.model.group_by))
            groups, passed = groups.with_columns(outcome.alias(".passed")), outcome.fill_null(False)
            tables.append(
                groups.select(GROUP, check=pl.lit(check.name), severity=pl.lit(check.severity), passed=passed)
            )
            findings.append(self._unmet(check, rule, unmet := groups.filter(~passed)))
            if check.severity == "fail" and unmet.height:
                failures.append(f'The check "{check.name}" is not met in {counted(unmet.height, "group")}.')
        table = pl.concat(tables).sort(GROUP, maintain_order=True)
        return Output({"checks": table}, findings, failures=sorted(failures))

    def _unmet(self, check: Check, rule: pl.Expr, groups: pl.DataFrame) -> Found:
        return found(
            "check",
            groups.select(GROUP, ".passed", "r_squared", values=_values(check, rule, groups.schema)),
            # Among the groups that miss a check, those that the model describes worst come first.
            URGENCY[check.severity] + (1 - pl.col("r_squared")).fill_null(1) / 2,
            name=pl.lit(check.name),
            undefined=pl.col(".passed").is_null(),
            rule=pl.lit(" ".join(check.require.split()) + (f" for {check.term}" if check.term else "")),
            term=pl.lit(check.term),
            audience=pl.lit(audience_of(check, self.model).value),
        )


def _outcome(check: Check, rule: pl.Expr, groups: pl.DataFrame, keys: list[str]) -> pl.Series:
    used = rule.meta.root_names()
    if absent := [name for name in used if name not in groups.columns]:
        raise refused(check, f"{absent[0]} exists only for a model with one numeric predictor.")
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
        raise refused(check, str(error)) from None
    if len(outcome) != groups.height:
        raise refused(check, "it is about all groups together. Write a rule such as r_squared >= 0.9.")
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


def _values(check: Check, rule: pl.Expr, schema: pl.Schema) -> pl.Expr:
    limits = [float(each) for each in re.findall(r"\d*\.?\d+(?:[eE][-+]?\d+)?", check.require)]

    def shown(name: str) -> pl.Expr:
        if not schema[name].is_float():
            return pl.col(name).cast(pl.String)
        # Rounded, a value that just misses its limit would seem to meet it.
        near = pl.any_horizontal(False, *(pl.col(name).abs().is_close(each, rel_tol=1e-3) for each in limits))
        return pl.when(near).then(number(pl.col(name), 10)).otherwise(number(pl.col(name)))

    used = dict.fromkeys(rule.meta.root_names())
    return pl.concat_str(
        (f"{name} is " + shown(name).fill_null("undefined") for name in used), separator=", "
    )

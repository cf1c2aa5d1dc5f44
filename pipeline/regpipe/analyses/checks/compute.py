"""Evaluates each check on every group."""

import re
from collections.abc import Sequence

import polars as pl

from regpipe.analyses.checks import Check
from regpipe.analyses.checks.rules import audience_of, parse_rule
from regpipe.analyses.checks.words import demand, name_of
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import BEFORE_MISFITS, Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.wording import number
from regpipe.config.model import ModelConfig
from regpipe.errors import ConfigError, did_you_mean
from regpipe.model.design import Design
from regpipe.model.groups import GROUP
from regpipe.model.keys import label_of
from regpipe.prepare.sql import Sql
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
            rule, groups = parse_rule(check, self.model, fleet.around.now), glance
            if check.term:
                of_term = _rows_of_term(check, self.design, fleet.coefficients)
                groups = glance.drop("statistic", "p_value").join(
                    of_term, on=GROUP, how="left", maintain_order="left"
                )
            if absent := [name for name in rule.names if name not in groups.columns]:
                raise rule.error(f"{absent[0]} exists only for a model with one numeric predictor.")
            outcome = rule.holds(groups)
            groups, passed = groups.with_columns(outcome.alias(".passed")), outcome.fill_null(False)
            tables.append(
                groups.select(GROUP, check=pl.lit(check.name), severity=pl.lit(check.severity), passed=passed)
            )
            findings.append(self._unmet(check, rule, unmet := groups.filter(~passed)))
            if check.severity == "fail" and unmet.height:
                failures.append(f'The check "{check.name}" is not met in {counted(unmet.height, "group")}.')
        table = pl.concat(tables).sort(GROUP, maintain_order=True)
        return Output({"checks": table}, findings, failures=sorted(failures))

    def _unmet(self, check: Check, rule: Sql, groups: pl.DataFrame) -> Found:
        return found(
            "check",
            groups.select(GROUP, ".passed", "r_squared", values=_values(check, rule, groups.schema)),
            # Among the groups that miss a check, those that the model describes worst come first.
            URGENCY[check.severity] * BEFORE_MISFITS + (1 - pl.col("r_squared")).fill_null(0) / 2,
            name=pl.lit(check.name),
            subject=pl.lit(check.name),
            undefined=pl.col(".passed").is_null(),
            rule=pl.lit(demand(check, list(rule.names))),
            term=pl.lit(check.term),
            audience=pl.lit(audience_of(check, self.model).value),
        )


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


def _values(check: Check, rule: Sql, schema: pl.Schema) -> pl.Expr:
    limits = [float(each) for each in re.findall(r"\d*\.?\d+(?:[eE][-+]?\d+)?", check.require)]

    def shown(name: str) -> pl.Expr:
        if not schema[name].is_float():
            return label_of(name)
        # Rounded, a value that just misses its limit would seem to meet it.
        near = pl.any_horizontal(False, *(pl.col(name).abs().is_close(each, rel_tol=1e-3) for each in limits))
        return pl.when(near).then(number(pl.col(name), 10)).otherwise(number(pl.col(name)))

    return pl.concat_str(
        (f"{name_of(name, check)} is " + shown(name).fill_null("undefined") for name in rule.names),
        separator=" and ",
    )

"""The [model] section."""

import re
from datetime import date, datetime
from functools import cached_property, reduce
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from regpipe.config.section import OneOrMore, Section, Text
from regpipe.errors import did_you_mean
from regpipe.formula import Formula, FormulaError, Node, parse_formula, parse_weights
from regpipe.schema.roles import Roles

StandardErrors = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "newey-west"]
# The fit's own working columns, and what Polars takes for a pattern.
RESERVED = re.compile(r"\.(group|run|rows|new_row|bad|hash|held_out|name|rank|passed)|\*|\^.*\$")
Cell = bool | int | float | str | datetime | date


class ModelConfig(Section):
    formula: Text
    group_by: OneOrMore[Text] = ()
    method: Literal["least-squares", "huber"] = "least-squares"
    rivals: OneOrMore[Text] = ()
    weights: Text | None = None
    standard_errors: StandardErrors = "classical"
    cluster: Text | None = None
    order_by: Text | None = None
    lags: NonNegativeInt | None = None
    level: float = Field(0.95, gt=0, lt=1)
    reference: dict[str, Cell] = Field(default_factory=dict)
    min_rows: PositiveInt = 1
    compare_within: OneOrMore[Text] = ()  # where it is not given, `Config` fills in the job's default

    @cached_property
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @cached_property
    def parsed_weights(self) -> Node | None:
        return parse_weights(self.weights) if self.weights else None

    @property
    def is_huber(self) -> bool:
        return self.method == "huber"

    def require_least_squares(self, section: str) -> None:
        if self.is_huber or self.standard_errors != "classical":
            key = "method" if self.is_huber else "standard_errors"
            raise ValueError(
                f"{section} rests on least squares with classical errors. "
                f'Leave out model.{key} = "{getattr(self, key)}".'
            )

    def require_order(self, section: str) -> None:
        if not self.order_by:
            raise ValueError(f"{section} needs model.order_by, the column that puts the rows in time order.")

    def changed(self, **keys: Any) -> "ModelConfig":
        """The model for a further fit, which has no rivals."""
        return ModelConfig.model_validate(self.model_dump() | {"rivals": ()} | keys)

    @cached_property
    def rival_models(self) -> list["ModelConfig"]:
        for rival in self.rivals:
            try:
                response = parse_formula(rival).response
            except FormulaError as error:
                raise ValueError(f"rivals: {error}") from None
            if response != self.parsed.response:
                raise ValueError(
                    f'rivals must share the left side of the formula, {self.parsed.response}, and "{rival}" '
                    "does not. Fits of different responses cannot be compared."
                )
        return [self.changed(formula=rival, reference={}) for rival in self.rivals]

    @cached_property
    def roles(self) -> Roles:
        formula, weights = self.parsed, self.parsed_weights
        numbers = [*formula.response.columns]
        predictors, factors = [], []
        for variable in formula.variables:
            if variable.column is None or variable.kind == "poly":
                numbers += variable.argument.columns
            elif variable.kind == "factor":
                factors.append(variable.column)
            else:
                predictors.append(variable.column)
        for node in (*formula.offsets, *([weights] if weights else [])):
            numbers += node.columns
        factors += [column for node in formula.removed for column in node.columns]
        own = Roles.of(self.group_by, numbers, predictors, factors, self.order_by, self.cluster)
        rivals = (rival.roles.by_column for rival in self.rival_models)
        return reduce(Roles.merged, (Roles(each, spare=frozenset(each)) for each in rivals), own)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        try:
            self.roles  # noqa: B018 - parses the formula and the weights
        except FormulaError as error:
            raise ValueError(str(error)) from None
        if (self.standard_errors == "cluster") != (self.cluster is not None):
            raise ValueError('standard_errors = "cluster" and cluster = "a column" go together.')
        if self.is_huber and self.standard_errors != "classical":
            raise ValueError('method = "huber" has standard errors of its own. Leave out standard_errors.')
        if self.is_huber and self.rivals:
            raise ValueError('rivals are ranked by their likelihood, and method = "huber" has none.')
        if self.lags is not None and self.standard_errors != "newey-west":
            raise ValueError('lags needs standard_errors = "newey-west".')
        if len({key.casefold() for key in self.group_by}) < len(self.group_by):
            raise ValueError("group_by names a column twice.")
        for key in self.compare_within:
            if key not in self.group_by or self.compare_within.count(key) > 1:
                raise ValueError(
                    f'compare_within names "{key}", but takes only columns of group_by, each once.'
                    f"{did_you_mean(key, set(self.group_by) - {key})}"
                )
        if reserved := next((name for name in self.roles.by_column if RESERVED.fullmatch(name)), None):
            raise ValueError(f'the name "{reserved}" has a meaning of its own here. Rename that column.')
        columns = self.parsed.predictor_columns
        for column in self.reference:
            if column not in columns:
                raise ValueError(
                    f'reference names "{column}", which is not a predictor.{did_you_mean(column, columns)}'
                )
        return self

"""What kind of model this is, as far as plots and sentences care."""

from dataclasses import dataclass
from typing import Self

from regpipe.config.model import ModelConfig
from regpipe.formula import Formula, Variable
from regpipe.model import Fits
from regpipe.runs.saved import SavedRun

MOST_PLOTTED_FACTORS = 3


@dataclass(frozen=True)
class ModelKind:
    model: ModelConfig
    factors: frozenset[Variable]
    factor_columns: tuple[str, ...]
    number_columns: tuple[str, ...]

    @classmethod
    def of(cls, run: SavedRun) -> Self:
        formula = run.model.parsed
        fits = Fits.from_table(run.model, run.manifest.data.columns, run.scan("fits").head(1).collect())
        factors = [variable for variable in formula.variables if fits.is_factor(variable)]
        kinds = {column.name: column.kind for column in run.manifest.data.columns}
        levelled = {variable.column for variable in factors}
        levelled |= {name for name, kind in kinds.items() if kind in ("text", "boolean")}
        columns = formula.predictor_columns
        return cls(
            run.model,
            frozenset(factors),
            tuple(column for column in columns if column in levelled),
            tuple(column for column in columns if column not in levelled),
        )

    @property
    def formula(self) -> Formula:
        return self.model.parsed

    @property
    def cell_columns(self) -> tuple[str, ...]:
        """The factors, where each combination of their levels can get its own mean or line."""
        return self.factor_columns if self.is_drawable else ()

    @property
    def is_drawable(self) -> bool:
        """Whether the fit itself can be drawn, over at most one axis."""
        return len(self.number_columns) <= 1 and len(self.factor_columns) <= MOST_PLOTTED_FACTORS

    @property
    def is_curve(self) -> bool:
        return len(self.number_columns) == 1 and not self.factor_columns

    @property
    def is_straight(self) -> bool:
        """One straight line over one column."""
        variables = self.formula.variables
        plain = len(variables) == 1 and variables[0].kind == "value" and variables[0].column is not None
        return self.is_curve and plain and not self.formula.offsets

    @property
    def has_slope(self) -> bool:
        """One coefficient for one numeric variable, and perhaps an intercept."""
        variables = self.formula.variables
        return len(variables) == 1 and variables[0].kind == "value" and not self.factors

    def shares_columns(self, variable: Variable) -> bool:
        """Then it cannot differ while all else stays the same."""
        others = [each.argument for each in self.formula.variables if each != variable]
        nodes = (*others, *self.formula.offsets, self.formula.response)
        return any(column in node.columns for node in nodes for column in variable.argument.columns)

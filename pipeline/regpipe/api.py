"""`regpipe.fit`: the same fit as the command's, from a frame to frames."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from pydantic import ValidationError

from regpipe.config.model import Cell, ModelConfig, StandardErrors
from regpipe.config.read import explain
from regpipe.engine.limits import default_workers
from regpipe.errors import ConfigError
from regpipe.load import cleaned, type_frame
from regpipe.model import Fits
from regpipe.model.fitting import Plan, fit_groups
from regpipe.model.groups import GROUP, Groups
from regpipe.model.levels import check_references
from regpipe.review.findings import findings
from regpipe.schema.account import ColumnReading
from regpipe.schema.roles import Roles
from regpipe.tables.adjust import with_p_adjusted
from regpipe.tables.part import Part, augmented, model_frame
from regpipe.tables.pooling import common_design, sample_for_design
from regpipe.tables.predictions import predictions
from regpipe.tables.summary import Summary, nothing_fitted, with_keys


@dataclass(frozen=True, repr=False)
class Result:
    """The tables of a fit, as Polars frames. Each is put together when it is first asked for."""

    _input: pl.DataFrame
    _columns: tuple[ColumnReading, ...]
    _part: Part
    _threads: int

    def __repr__(self) -> str:
        plan = self._part.plan
        fitted = f"{plan.fitted.sum():,} of {len(plan.groups):,} groups fitted"
        return f"<regpipe.Result {plan.model.formula}: {fitted}>"

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return self._published(with_p_adjusted(self._part.coefficients))

    @cached_property
    def glance(self) -> pl.DataFrame:
        return self._published(self._part.glance)

    @cached_property
    def augmented(self) -> pl.DataFrame:
        return augmented(self._input, self._part.by_row)

    @cached_property
    def anova(self) -> pl.DataFrame:
        return self._published(self._part.anova)

    @cached_property
    def pooling(self) -> pl.DataFrame | None:
        """None where the tests across groups do not apply."""
        plan = self._part.plan
        common, _ = common_design(plan.model, self._columns, sample_for_design(self._part.frame, plan.design))
        return common.table(common.pool(self._part, self._threads)) if common else None

    @cached_property
    def findings(self) -> pl.DataFrame:
        plan = self._part.plan
        searched = Part(self._part.frame, fit_groups(plan, self._threads))
        return findings(Summary.of(searched, None), plan.model, plan.design)

    def predict(self, new: pl.DataFrame) -> pl.DataFrame:
        """The `predictions` table. Without the group's columns, a row goes to every group."""
        model, table = self._part.plan.model, self._part.fits
        assert table is not None
        needed = set(model.parsed.predictor_columns) - set(model.group_by)
        given = {name.strip().casefold() for name in new.columns}
        roles = {n: role for n, role in model.roles.by_column.items() if n in needed or n.casefold() in given}
        typed, columns = type_frame(new, Roles(roles), like=self._columns)
        rows = typed.drop(".row").rename({column.input_name: column.name for column in columns})
        found, notices = predictions(Fits.from_table(model, self._columns, table.drop(GROUP)), [rows])
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return found

    def _published(self, table: pl.DataFrame) -> pl.DataFrame:
        return with_keys(table, self._part.plan.groups.keys)


def fit(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    group_by: str | Sequence[str] = (),
    *,
    weights: str | None = None,
    standard_errors: StandardErrors = "classical",
    cluster: str | None = None,
    order_by: str | None = None,
    lags: int | None = None,
    level: float = 0.95,
    reference: Mapping[str, Cell] | None = None,
    min_rows: int = 1,
    workers: int | None = None,
) -> Result:
    """Fits `formula` to each group. The options are those of a config's [model] section.

    Raises `regpipe.errors.ConfigError` for a wrong formula, option or column name, and
    `regpipe.errors.DataError` for a value that cannot be read or if no group can be fitted.
    """
    settings = {
        "formula": formula,
        "group_by": group_by or (),
        "weights": weights,
        "standard_errors": standard_errors,
        "cluster": cluster,
        "order_by": order_by,
        "lags": lags,
        "level": level,
        "reference": reference or {},
        "min_rows": min_rows,
    }
    try:
        model = ModelConfig.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TypeError(
            "regpipe.fit takes a Polars frame. For a pandas frame, pass polars.from_pandas(frame)."
        )
    typed, columns = type_frame(frame.collect() if isinstance(frame, pl.LazyFrame) else frame, model.roles)
    rows = model_frame(typed, columns)
    groups = Groups.of(rows, model.group_by, model.order_by)
    # Keys are nearly always clean, which the distinct ones show at a fraction of the cost.
    if unclean := [key for key in model.group_by if _needs_cleaning(groups.keys[key])]:
        rows = rows.with_columns(cleaned(rows[key].cast(pl.String)) for key in unclean)
        groups = Groups.of(rows, model.group_by, model.order_by)
    threads = workers or default_workers()
    part = Part(rows, fit_groups(Plan.of(rows, groups, model, columns), threads, for_findings=False))
    if not part.plan.fitted.any():
        raise nothing_fitted(part.glance, Counter(part.plan.rows.exclusions.counts()))
    check_references(model, part.plan.design, part.plan.rows.learned.levels)
    return Result(typed, columns, part, threads)


def _needs_cleaning(keys: pl.Series) -> bool:
    if keys.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    return not cleaned(text := keys.cast(pl.String)).equals(text)

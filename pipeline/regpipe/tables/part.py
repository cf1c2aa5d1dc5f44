"""The tables of some whole groups: a partition, or all the data. Each is made when first asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.config.model import ModelConfig
from regpipe.core.arrays import Floats
from regpipe.core.distributions import f_upper
from regpipe.model.fits import nulled
from regpipe.model.fitting import FitArrays, fit_groups
from regpipe.model.groups import GROUP, Groups
from regpipe.model.naming import coefficient_names
from regpipe.model.plan import Plan
from regpipe.model.usable_rows import HELD_OUT
from regpipe.schema.account import ColumnReading
from regpipe.tables.status import note, status

COEFFICIENTS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
GOODNESS = "r_squared adj_r_squared sigma statistic p_value df df_residual log_lik aic bic deviance"
FIVE_SUMMARIES = "mean_x mean_y sd_x sd_y r"
DIAGNOSTICS = "bp_p_value reset_p_value durbin_watson outlier_p_value lack_of_fit_p_value"
WORKING = (".row", ".bad", ".id", HELD_OUT)
INFLUENCE = (".hat", ".sigma", ".cooksd", ".std_resid")


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    frame: pl.DataFrame  # the model's columns under the config's names, and `.row`
    results: FitArrays

    @classmethod
    def of(
        cls, frame: pl.DataFrame, model: ModelConfig, columns: Sequence[ColumnReading], threads: int
    ) -> "Part":
        """A plain fit, for an analysis that fits again with other rows, weights, groups or terms."""
        groups = Groups.of(frame, model.group_by, model.order_by, threads)
        return cls(frame, fit_groups(Plan.of(frame, groups, model, columns), threads))

    @property
    def plan(self) -> Plan:
        return self.results.plan

    @property
    def keys(self) -> pl.DataFrame:
        return self.plan.groups.keys

    @property
    def has_fits(self) -> bool:
        return bool(self.plan.fitted.any())

    @property
    def excluded(self) -> Counter[str]:
        return Counter(self.plan.rows.exclusions.counts())

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        """Without `p_adjusted`, which needs every group."""
        plan = self.plan
        names = coefficient_names(plan.design, plan.rows.learned, plan.shapes, plan.columns)
        numbers = (nulled(self.results.by_column.get(name, np.empty(0))).alias(name) for name in COEFFICIENTS)
        group, term, reference = names.select(GROUP, "term", "reference").collect(engine="in-memory")
        return pl.DataFrame([group, term, *numbers, reference])

    @cached_property
    def glance(self) -> pl.DataFrame:
        plan = self.plan
        names = f"{GOODNESS} {FIVE_SUMMARIES if plan.design.has_one_predictor else ''} {DIAGNOSTICS}".split()
        return pl.DataFrame(
            {
                GROUP: np.arange(len(plan.groups)),
                "status": status(self.results),
                "note": note(self.results, self.coefficients),
                "nobs": plan.usable.counts,
                "n_excluded": plan.groups.segments.counts - plan.usable.counts,
                **{name: nulled(self.results.group(name)) for name in names},
            }
        ).cast({"df": pl.Int64, "df_residual": pl.Int64})

    @cached_property
    @np.errstate(all="ignore")
    def anova(self) -> pl.DataFrame:
        """Sequential and classical. As in R, a term that adds nothing has no row. Huber's fit has none."""
        results, shape = self.results, self.plan.term_widths.shape
        df_residual, deviance = results.group("df_residual"), results.group("deviance")
        df = np.column_stack([results.by_term.get("df", np.full(shape, np.nan)), df_residual])
        sumsq = np.column_stack([results.by_term.get("sumsq", np.full(shape, np.nan)), deviance])
        is_residual = np.arange(df.shape[1]) == shape[1]
        group, term = np.nonzero(((df > 0) | is_residual) & ~np.isnan(deviance)[:, None])
        df, sumsq = df[group, term], sumsq[group, term]
        statistic = np.where(is_residual[term], np.nan, sumsq / df / (deviance / df_residual)[group])
        p_value = f_upper(statistic, df, df_residual[group])
        p_value[np.isinf(statistic) & (np.sqrt(sumsq) < 1e3 * results.group("rounding")[group])] = np.nan
        labels = pl.Series([*(each.label for each in self.plan.design.formula.terms), "Residuals"])
        numbers = {"sumsq": sumsq, "meansq": sumsq / df, "statistic": statistic, "p_value": p_value}
        return pl.DataFrame(
            {GROUP: group, "term": labels.gather(term), "df": df.astype(np.int64)}
            | {name: nulled(each) for name, each in numbers.items()}
        )

    @cached_property
    def fits(self) -> pl.DataFrame | None:
        if not self.has_fits:
            return None
        return self.results.fits().to_table().with_columns(pl.Series(GROUP, np.flatnonzero(self.plan.fitted)))

    @cached_property
    @np.errstate(all="ignore")
    def by_row(self) -> pl.DataFrame:
        """The columns that `augmented` adds."""
        rows = self.plan.rows

        def numbers(name: str) -> Floats:
            by_row = self.results.by_row
            return by_row[name] if name in by_row else np.full(self.frame.height, np.nan)

        resid = numbers(".resid")
        fitted = rows.response - resid
        if self.results.by_row and (excluded := np.flatnonzero(~rows.exclusions.usable)).size:
            fitted[excluded] = self.results.fits(with_ranges=False).at_rows(
                rows, excluded, self.results.threads
            )
            resid[excluded] = rows.response[excluded] - fitted[excluded]
        reasons = rows.exclusions.reasons()
        if ".bad" in self.frame.columns:
            reasons = self.frame[".bad"].fill_null(reasons)
        return pl.DataFrame(
            {".row": self.frame[".row"], ".fitted": nulled(fitted), ".resid": nulled(resid)}
            | {name: nulled(numbers(name)) for name in INFLUENCE}
            | {".excluded": reasons}
        )


def model_frame(
    batch: pl.DataFrame, columns: Sequence[ColumnReading], marks: Sequence[str] = ()
) -> pl.DataFrame:
    """What a fit needs of the loader's batch. `marks` are the outcomes of the analyses' conditions."""
    own = {name: batch[name] for name in (*WORKING, *marks) if name in batch.columns}
    return pl.DataFrame({column.name: batch[column.input_name] for column in columns} | own)


def augmented(batch: pl.DataFrame, by_row: pl.DataFrame, marks: Sequence[str] = ()) -> pl.DataFrame:
    inputs = batch.drop(*WORKING, *marks, ".file", strict=False)
    inputs = inputs.rename({name: f"{name}_input" for name in by_row.columns if name in inputs.columns})
    file = [batch[".file"]] if ".file" in batch.columns else []
    return inputs.hstack([*by_row.get_columns(), *file])

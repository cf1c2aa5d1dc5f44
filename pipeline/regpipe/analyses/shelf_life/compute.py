"""Shelf lives across the fleet, from a summary of each batch: a study's batches can be in any partitions."""

import numpy as np
import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import BEFORE_MISFITS, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.shelf_life import SIDES, ShelfLifeConfig, models
from regpipe.core.distributions import t_critical
from regpipe.errors import ConfigError
from regpipe.formula import Call
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP, set_numbers
from regpipe.model.values import FUNCTIONS
from regpipe.report.groups import NAME, group_name
from regpipe.tables.part import Part

STUDY = ".study"
MOST_NAMED = 10
NO_BATCH = "none of its batches has the three results, at two times or more, that a line and its bound need"


class ShelfLife(Computation[ShelfLifeConfig]):
    def before_fit(self, rows: pl.DataFrame, threads: int) -> pl.DataFrame:
        if rows.schema[time := self.model.parsed.predictor_columns[0]].is_temporal():
            raise ConfigError(
                f'[shelf_life] needs the time in storage as a number, and "{time}" holds dates. '
                "Work it out in [columns]."
            )
        return rows

    @np.errstate(all="ignore")
    def in_partition(self, part: Part) -> Frames:
        plan, results, frames = part.plan, part.results, {}
        limits, rows = {GROUP: np.arange(len(plan.groups))}, plan.groups.segments
        for side in SIDES:
            limit = getattr(self.settings, side)
            for end, extreme in (("least", np.fmin), ("most", np.fmax)):
                limits[f"{side}_{end}"] = (
                    extreme.reduceat(plan.rows.values.column(limit).high[rows.rows], rows.starts)
                    if isinstance(limit, str)
                    else np.full(len(plan.groups), limit, float)
                )
        frames["limits"] = pl.DataFrame(limits, nan_to_null=True)
        if part.has_fits:
            centre, centred = (results.by_column[name].reshape(-1, 2) for name in ("centre", "centred"))
            basis, fitted = results.by_pair["basis"].reshape(-1, 4), np.flatnonzero(plan.fitted)
            rss, df = (results.group(name)[fitted] for name in ("deviance", "df_residual"))
            (level, slope), (weight, sxx) = centred.T, basis[:, ::3].T ** -2
            own = models.BatchLines(centre[:, 1], level, slope, weight, sxx, rss, df)
            times = plan.rows.values.column(self.model.parsed.predictor_columns[0]).high[plan.usable.rows]
            last = np.maximum.reduceat(times, plan.usable.starts[fitted])
            lines = pl.DataFrame({GROUP: fitted, "last": last} | vars(own))
            frames["lines"] = lines.filter(part.glance["status"].gather(fitted) == "ok")
        return frames

    @np.errstate(all="ignore")
    def across(self, fleet: Fleet, own: Frames) -> Output:
        settings, keys = self.settings, self.settings.study_keys(self.model)
        groups = own["limits"].with_columns(pl.Series(STUDY, set_numbers(fleet.keys, keys)))
        studies = self._limits(groups)
        lines = own["lines"].with_columns(groups[STUDY].gather(own["lines"][GROUP]))
        batches = self._batches(lines.hstack(studies.select("lower", "upper", "why")[lines[STUDY]]))
        limiting = batches.sort(STUDY, "shelf_life", GROUP, nulls_last=True).unique(STUDY, keep="first")
        limiting = limiting.with_columns(limiting_batch=fleet.keys[settings.batch].gather(limiting[GROUP]))
        studies = studies.select(STUDY, GROUP, "why").join(
            limiting.drop(GROUP, "why"), on=STUDY, how="left", maintain_order="left"
        )
        studies = studies.with_columns(
            pl.when(pl.col("model") != "common", pl.col("limit").is_not_null()).then("limiting_batch"),
            why=pl.coalesce("why", pl.when(pl.col("model").is_null()).then(pl.lit(NO_BATCH))),
        )
        claim, supported = settings.claim or 0.0, pl.col("supported")
        short = batches.filter(supported < claim).with_columns(
            claim=claim,
            capped=supported.ne_missing(pl.col("shelf_life")),
            at_once=supported == 0,
            close=supported.round_sig_figs(3) >= claim,
        )
        lacking = groups.select(GROUP, why=studies["why"].gather(groups[STUDY])).drop_nulls()
        tables = {"shelf_life": studies, "batches": batches, "bounds": batches}
        return Output(
            {name: table.select(GROUP, *TABLES[name].columns) for name, table in tables.items()},
            [
                found("short_life", short, BEFORE_MISFITS * (3 - supported / claim)),
                found("no_shelf_life", lacking, BEFORE_MISFITS),
            ],
            _left_out(fleet.keys.filter(fleet.summary.glance["status"] != "ok")),
            keyed_by={"shelf_life": keys},
        )

    def _limits(self, groups: pl.DataFrame) -> pl.DataFrame:
        """A row for each study: one of its groups, its limits, and `why` they cannot be used."""
        studies = groups.group_by(STUDY).agg(pl.min(GROUP, "^.*_least$"), pl.max("^.*_most$")).sort(STUDY)
        lower, upper = pl.col("lower_least"), pl.col("upper_least")
        faults = {
            f"its {side} limit is not the same in all rows": pl.col(f"{side}_least") != pl.col(f"{side}_most")
            for side in SIDES
        }
        faults["its limit is empty in every row"] = lower.is_null() & upper.is_null()
        faults["its lower limit is not below its upper limit"] = lower >= upper
        why = pl.coalesce(pl.when(holds).then(pl.lit(text)) for text, holds in faults.items())
        usable = pl.when(why.is_null())
        return studies.select(STUDY, GROUP, lower=usable.then(lower), upper=usable.then(upper), why=why)

    def _batches(self, batches: pl.DataFrame) -> pl.DataFrame:
        settings, level, response = self.settings, self.model.level, self.model.parsed.response
        study = np.unique(batches[STUDY].to_numpy(), return_inverse=True)[1]
        own = models.BatchLines(*(batches[name].to_numpy() for name in models.BatchLines.__annotations__))
        model, lines, p_values = models.chosen(own, study, settings.pool_alpha, settings.pooled_mse)
        lower, upper = (batches[side].to_numpy() for side in SIDES)
        t = np.where(
            np.isnan(lower + upper), t_critical(2 * level - 1, lines.df), t_critical(level, lines.df)
        )
        waist, flare = (t * np.sqrt(lines.rss / lines.df / each) for each in (lines.weight, lines.sxx))
        if isinstance(response, Call):
            lower, upper = (FUNCTIONS[response.function](np.maximum(each, 0)) for each in (lower, upper))
        low, high = (models.crossing(lines, waist, flare, *side) for side in ((lower, 1), (upper, -1)))
        numbers = vars(lines) | {
            "lower": lower,  # now on the scale of the lines
            "upper": upper,
            "waist": waist,
            "flare": flare,
            "intercept": lines.level - lines.slope * lines.time,
            "shelf_life": np.minimum(low, high),
            "slopes_p_value": p_values[0],
            "intercepts_p_value": p_values[1],
        }
        reached, most = pl.min("last").over(STUDY).clip(0), settings.extrapolate
        return batches.with_columns(
            **{name: nulled(each) for name, each in numbers.items()},
            model=pl.Series(models.MODELS).gather(model),
            limit=pl.Series([*SIDES, None]).gather(np.where(np.isinf(low) & np.isinf(high), 2, high < low)),
            reached=reached,
        ).with_columns(
            supported=pl.when(pl.col("why").is_null()).then(
                pl.min_horizontal("shelf_life", most.times * pl.col("reached"), most.plus + pl.col("reached"))
            )
        )


def _left_out(keys: pl.DataFrame) -> list[str]:
    if keys.is_empty():
        return []
    names = keys.head(MOST_NAMED).select(group_name(keys.drop(GROUP).columns))[NAME]
    more = f"; and {keys.height - MOST_NAMED:,} more" * (keys.height > MOST_NAMED)
    return [f"Shelf lives leave out these batches, which have too few results: {'; '.join(names)}{more}."]

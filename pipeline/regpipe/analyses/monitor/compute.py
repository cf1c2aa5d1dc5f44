"""The `monitor` table: each group's reporting rows against what its baseline predicts for them."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import BEFORE_MISFITS, Found, found
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.monitor import IN_BASELINE, IN_REPORTING, NEITHER, REPORTING, MonitorConfig
from regpipe.analyses.monitor.totals import Totals, baseline_measures, measured, ratio_rate
from regpipe.core.arrays import Flags, Floats, defined
from regpipe.core.distributions import t_critical, t_two_sided
from regpipe.model.fits import nulled
from regpipe.model.fitting import FittedBlock
from regpipe.model.groups import GROUP
from regpipe.model.usable_rows import HELD_OUT
from regpipe.tables.adjust import benjamini_hochberg
from regpipe.tables.part import Part
from regpipe.tables.summary import counted

ROUNDING = 1e-12
MUCH_OUTSIDE = 0.1  # a few new rows pass the range of the old ones by chance


class Monitor(Computation[MonitorConfig]):
    def _periods(self, rows: pl.DataFrame) -> tuple[Flags, Flags]:
        """Which rows meet each condition. One that is unknown, as for a row without a date, is not met."""
        reporting = rows[IN_REPORTING] if self.settings.reporting else ~rows[IN_BASELINE]
        return rows[IN_BASELINE].fill_null(False).to_numpy(), reporting.fill_null(False).to_numpy()

    def before_fit(self, rows: pl.DataFrame, threads: int) -> pl.DataFrame:
        reason = _by_period(*self._periods(rows), None, REPORTING, NEITHER)
        return rows.with_columns(
            (rows[HELD_OUT].fill_null(reason) if HELD_OUT in rows else reason).alias(HELD_OUT)
        )

    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        return baseline_measures(block)

    @np.errstate(all="ignore")
    def in_partition(self, part: Part) -> Frames:
        (baseline, reporting), groups = self._periods(part.frame), part.plan.groups
        sound = part.by_row[".excluded"].eq_missing(REPORTING)  # and not excluded, or unreadable, besides
        totals = Totals.of(part, sound.to_numpy())
        periods = {"baseline": baseline, "reporting": reporting & ~baseline, "both": reporting & baseline}
        counts = {
            name: np.bincount(groups.of_row[rows], minlength=len(groups)) for name, rows in periods.items()
        }
        period = _by_period(baseline, reporting, "baseline", "reporting", None)
        table = part.keys.select(
            GROUP,
            n=pl.Series(totals.n).cast(pl.Int64),
            **{
                name: nulled(defined(totals.n > 0, each)) for name, each in self._change(part, totals).items()
            },
            n_missing=pl.Series(counts["reporting"] - totals.n).cast(pl.Int64),
            n_extrapolated=pl.Series(totals.extrapolated).cast(pl.Int64),
        )
        return {
            "monitor": table,
            "counts": part.keys.select(GROUP).with_columns(**counts),
            "glance": part.keys.select(GROUP, cv_rmse=nulled(self._cv_rmse(part))),
            "augmented": pl.DataFrame({".period": period, ".cusum": nulled(totals.cusum)}),
        }

    def _change(self, part: Part, totals: Totals) -> dict[str, Floats]:
        df, difference = part.results.group("df_residual"), totals.difference
        margin, expected = t_critical(self.model.level, df) * totals.error, totals.actual - difference
        # After an exact baseline any difference is sure, unless it is rounding.
        real = (totals.error > 0) | (np.abs(difference) > ROUNDING * np.abs(expected))
        change = {
            "actual": totals.actual,
            "expected": expected,
            "difference": difference,
            "percent": 100 * difference / np.abs(expected),
            "conf_low": difference - margin,
            "conf_high": difference + margin,
            "p_value": defined(real, t_two_sided(difference / totals.error, df)),
        }
        if rate := ratio_rate(self.model.parsed.response):
            ends = np.sort([difference - margin, difference + margin], axis=0)[:: int(np.sign(rate))]
            percent, low, high = 100 * np.expm1(rate * np.vstack([difference, ends]) / totals.n)
            change |= dict.fromkeys(("actual", "expected", "difference"), np.full(len(df), np.nan))
            change |= {"percent": percent, "conf_low": low, "conf_high": high}
        return change

    def _cv_rmse(self, part: Part) -> Floats:
        scatter = part.results.group("sigma") * np.sqrt(part.results.measure("mean_variance"))
        if rate := ratio_rate(self.model.parsed.response):  # a logarithm's mean depends on the unit
            return 100 * np.sqrt(np.expm1((rate * scatter) ** 2))
        return 100 * scatter / np.abs(part.results.measure("mean_response"))

    def why_nothing_fitted(self, own: Frames) -> list[str]:
        empty = not own["counts"]["baseline"].sum()
        return [f"The baseline is empty: no row meets monitor.baseline, {self.settings.baseline}"] * empty

    def across(self, fleet: Fleet, own: Frames) -> Output:
        table, counts = own["monitor"], own["counts"]
        lacking = {
            "no row in the baseline, and so no fit": counts["baseline"] == 0,
            "no row in the reporting period, and so nothing to compare": counts["reporting"] == 0,
        }
        notices = [
            f"[monitor]: {counted(groups, 'group')} {'has' if groups == 1 else 'have'} {what}."
            for what, where in lacking.items()
            if (groups := int(where.sum()))
        ]
        if both := int(counts["both"].sum()):
            notices.append(
                f"[monitor]: the periods overlap in {counted(both, 'row')}, counted as baseline only."
            )
        return Output({"monitor": table}, [self._off_baseline(table)], notices)

    def _off_baseline(self, table: pl.DataFrame) -> Found:
        """Sure means so after allowing for the number of groups."""
        p = benjamini_hochberg(table["p_value"].to_numpy(), np.zeros(table.height, np.intp))
        size = pl.col("percent").abs().fill_null(np.inf)  # where nothing at all was expected
        return found(
            "off_baseline",
            table.filter(pl.Series(p < 1 - self.model.level), size > self.settings.tolerance),
            BEFORE_MISFITS + size.clip(upper_bound=BEFORE_MISFITS / 10),
            several=pl.col("n") > 1,
            response=pl.lit(measured(self.model.parsed.response)),
            size=size,
            has_size=size.is_finite(),
            above=pl.col("conf_low") > 0,
            tolerance=self.settings.tolerance,
            extrapolated=pl.col("n_extrapolated") > MUCH_OUTSIDE * pl.col("n"),
        )


def _by_period(baseline: Flags, reporting: Flags, *texts: str | None) -> pl.Series:
    """The first text for the baseline, the second for the reporting period, and the third for neither."""
    return pl.Series(texts, dtype=pl.String).gather((2 - reporting.astype(np.uint32)) * ~baseline)

"""Keeps all but the standards out of the fit, and then reads every row from its run's curve."""

import numpy as np
import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.calibration import (
    BLANK,
    CONTROL,
    DROPPED,
    IS_CONTROL,
    IS_STANDARD,
    UNKNOWN,
    WITHOUT_UNKNOWNS,
    AcceptanceRules,
    CalibrationConfig,
    acceptance,
)
from regpipe.analyses.calibration.curves import Curves, extremes
from regpipe.analyses.calibration.unknowns import detection_limits, unknowns
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import BEFORE_MISFITS, found
from regpipe.analyses.fleet import Fleet
from regpipe.core.arrays import Flags, Floats, Ints
from regpipe.errors import ConfigError
from regpipe.formula import Column
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.usable_rows import HELD_OUT
from regpipe.model.values import Values, scale_calls
from regpipe.tables.part import Part

IS_UNKNOWN, IS_SOUND = ".unknown", ".sound"  # a sound row is neither excluded by the user nor unreadable
REASONS = pl.Series([None, UNKNOWN, CONTROL, BLANK, DROPPED])
ROLES = pl.Series(["standard", "control"])


class Calibration(Computation[CalibrationConfig]):
    @property
    def _amount(self) -> str:
        return self.model.parsed.predictor_columns[0]

    @np.errstate(all="ignore")
    def before_fit(self, rows: pl.DataFrame, threads: int) -> pl.DataFrame:
        if self.design.factors or rows.schema[self._amount].is_temporal():
            raise ConfigError(f'[calibration] needs "{self._amount}" as a number, not as a factor or a date.')
        values = Values(rows, lambda: np.zeros(rows.height, np.intp), {})
        nominal, sound = values.column(self._amount).high, np.ones(rows.height, bool)
        for name in {HELD_OUT, ".bad"} & set(rows.columns):
            sound &= rows[name].is_null().to_numpy()
        control = _flags(rows, IS_CONTROL) if self.settings.controls else np.zeros(rows.height, bool)
        standard = (_flags(rows, IS_STANDARD) if self.settings.standards else ~np.isnan(nominal)) & ~control
        unknown = ~(standard | control) & sound
        for name in self.model.parsed.response.columns:
            unknown &= ~np.isnan(values.column(name).high)
        blank = standard & (nominal == 0)
        # Without rules, a blank is fitted wherever the formula and the weights allow.
        if not self.settings.rules and blank.any():
            nodes = (*(each.argument for each in self.model.parsed.variables), self.model.parsed_weights)
            nodes += (self.model.parsed.response,)
            blank &= ~np.isfinite(sum(values.plain(node) for node in nodes if node and not scale_calls(node)))
        reason = unknown + np.uint32(2) * control + np.uint32(3) * blank
        if self.settings.rules and self.settings.drops:
            counted = np.flatnonzero(standard & ~blank & np.isfinite(nominal))
            reason[counted[self._dropped(rows[counted], nominal[counted], self.settings.rules, threads)]] = 4
        held_out = REASONS.gather(reason)
        marks = {IS_STANDARD: standard, IS_CONTROL: control, IS_UNKNOWN: unknown, IS_SOUND: sound}
        return rows.with_columns(
            (rows[HELD_OUT].fill_null(held_out) if HELD_OUT in rows.columns else held_out).alias(HELD_OUT),
            *(pl.Series(name, flags) for name, flags in marks.items()),
        )

    def _dropped(
        self, standards: pl.DataFrame, nominal: Floats, rules: AcceptanceRules, threads: int
    ) -> Flags:
        dropped, going, tolerance = np.zeros(len(nominal), bool), np.arange(len(nominal)), None
        while going.size:
            part = Part.of(standards[going], self.model, self.columns, threads)
            if tolerance is None:
                tolerance = acceptance.tolerances(rules, _is_lowest(nominal, part.plan.groups.of_row))
            worst, failing = acceptance.next_to_drop(part, tolerance[going])
            dropped[going[worst]] = True
            going = going[failing & ~dropped[going]]
        return dropped

    @np.errstate(all="ignore")
    def in_partition(self, part: Part) -> Frames:
        curves, rules = Curves.of(part), self.settings.rules
        known = self._recoveries(part, curves, rules or AcceptanceRules())
        samples = unknowns(part, curves, np.flatnonzero(_flags(part.frame, IS_UNKNOWN)), self.settings)
        runs = acceptance.verdicts(known, self._runs(part, curves, samples), rules or AcceptanceRules())
        if not rules:
            known = known.with_columns(passed=pl.lit(None, pl.Boolean))
            runs = runs.with_columns(
                pl.when(False).then(pl.col("accepted", "standards_passed", "controls_passed"))
            )
        may_weigh = not (
            self.model.weights or self.model.parsed.response.children or self.settings.limits == "din"
        )
        runs = runs.with_columns(
            rejected=pl.any_horizontal("no_curve", "turns", "flat", pl.col("accepted").eq_missing(False)),
            misses_low=(pl.col("misses_low") & may_weigh).fill_null(False),
        )
        samples = samples.with_columns(runs["accepted"].gather(samples[GROUP]))
        tables = {"recoveries": known, "unknowns": samples, "calibration": runs, "verdicts": runs}
        return {name: table.select(GROUP, *TABLES[name].columns) for name, table in tables.items()}

    def why_nothing_fitted(self, own: Frames) -> list[str]:
        if (own["recoveries"]["role"] == "standard").any():
            return []
        rule = self.settings.standards
        return [
            "no row is a standard: "
            + (f"none meets {rule}" if rule else f"none but a control has its {self._amount}")
        ]

    def across(self, fleet: Fleet, own: Frames) -> Output:
        in_order = {
            name: own[name].sort(".row")
            for name in ("recoveries", "unknowns")
            if not own[name][".row"].is_sorted()
        }
        runs, rules = own["verdicts"], self.settings.rules or AcceptanceRules()
        figures = {"share": 100.0 * rules.standards, "levels": rules.levels}
        weights = pl.lit(f"1 / {Column(self._amount)}^2")
        findings = [
            found("rejected", runs.filter("rejected"), 2 * BEFORE_MISFITS, weights=weights, **figures),
            found(
                "needs_weights", runs.filter("misses_low", rejected=False), BEFORE_MISFITS, weights=weights
            ),
        ]
        notices, known = [], own["recoveries"]
        if own["unknowns"].height:
            findings.append(found("no_unknowns", runs.filter(unknowns=0, no_curve=False), 1))
        else:  # as in a linearity study
            notices.append(f"No run has an unknown. {WITHOUT_UNKNOWNS}")
        if (rule := self.settings.controls) and not (known["role"] == "control").any():
            notices.append(f"No row is a control, since none meets {rule}.")
        if (rows := known.filter(pl.col("nominal").is_null())[".row"]).len():
            notices.append(
                f"Standards and controls without their {self._amount} are neither fitted nor judged: "
                f"{rows.len():,} in all, first in row {rows.sort()[0]}."
            )
        return Output({**own, **in_order}, findings, notices)

    def _recoveries(self, part: Part, curves: Curves, rules: AcceptanceRules) -> pl.DataFrame:
        plan, control = part.plan, _flags(part.frame, IS_CONTROL)
        rows = np.flatnonzero(control | _flags(part.frame, IS_STANDARD))
        control, group, used = control[rows], plan.groups.of_row[rows], plan.rows.exclusions.usable[rows]
        nominal = plan.rows.values.column(self._amount).high[rows]
        amount = curves.solve(plan.rows.response[rows], group)
        error = acceptance.error_percent(amount, nominal)
        passed = np.abs(error) <= acceptance.tolerances(rules, _is_lowest(nominal * ~control, group))
        passed &= used | control & _flags(part.frame, IS_SOUND)[rows]
        return pl.DataFrame(
            {
                GROUP: group,
                ".row": part.frame[".row"][rows],
                "role": ROLES.gather(control.astype(np.uint32)),
                "is_control": control,
                "nominal": nulled(nominal),
                "found": nulled(amount),
                "error_percent": nulled(error),
                "passed": passed,
                "used": used,
            }
        ).with_columns(pl.when(pl.col("nominal") != 0).then("passed"))

    def _runs(self, part: Part, curves: Curves, samples: pl.DataFrame) -> pl.DataFrame:
        every, results = np.arange(len(curves.lowest)), part.results
        lod, loq = detection_limits(part, curves, self.settings.limits)
        rise = curves.height(curves.highest, every) - curves.height(curves.lowest, every)
        slope = (
            curves.centred[-1] if self.design.has_one_predictor else rise / (curves.highest - curves.lowest)
        )
        unread = curves.exists & np.isnan(curves.direction)
        level = (results.group("constant") == 1) | (slope == 0) & self.design.has_one_predictor
        turns = unread & ~level
        numbers = {"lowest": curves.lowest, "highest": curves.highest, "lod": lod, "loq": loq, "slope": slope}
        return pl.DataFrame(
            {GROUP: every, "no_curve": ~curves.exists, "turns": turns}
            | {"flat": curves.exists & ~turns & (unread | (results.group("p_value") > 1 - self.model.level))}
            | {"unknowns": np.bincount(samples[GROUP].to_numpy(), minlength=len(every))}
            | {name: nulled(each) for name, each in numbers.items()}
        )


def _flags(rows: pl.DataFrame, column: str) -> Flags:
    return np.asarray(rows[column].fill_null(False).to_numpy())


def _is_lowest(nominal: Floats, group: Ints) -> Flags:
    """At its run's lowest level above zero."""
    above = nominal > 0
    return np.asarray(nominal == extremes(nominal[above], group[above], group.max(initial=0) + 1)[0][group])

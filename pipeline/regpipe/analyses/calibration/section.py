"""The page that an analyst signs, and the runs side by side in the opening."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.analyses.calibration import CONTROL_LEVELS, CalibrationConfig, plots
from regpipe.formula import Column
from regpipe.model.ordering import time_order
from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group, fits_of
from regpipe.report.groups import GROUP, Record, attach, by_group, group_name
from regpipe.report.numbers import UNDEFINED, cell, count, number, percent
from regpipe.report.plots.of_group import response_axis
from regpipe.report.plots.plot import Axis, Plot
from regpipe.report.rows import rows_of
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures, pairs

MOST_LISTED, MOST_RUNS, MOST_SETS, CURVE_POINTS = 400, 300, 4, 60
FAULTS = {
    "no_curve": "it has too few usable standards for a curve",
    "turns": "its curve turns within its standards",
    "flat": "its curve is flat",
}
OUTCOMES = {
    "within": "within their run’s range",
    "below": "below the range",
    "above": "above the range",
    "rejected": "in rejected runs",
    None: "without a usable response",
}
SIGNATURE = "Reviewed by \N{EN SPACE}" + "_" * 32 + "\N{EM SPACE}Date \N{EN SPACE}" + "_" * 16


class CalibrationSection(SectionWriter[CalibrationConfig]):
    @cached_property
    def _amount(self) -> str:
        return self.run.model.parsed.predictor_columns[0]

    def opening(self) -> list[ReportSection]:
        if not self.run.keys:
            return []
        groups = self.subject.groups
        runs = by_group(self.run, "verdicts", groups).collect().sort(GROUP)
        samples = by_group(self.run, "unknowns", groups).join(runs.lazy().select(GROUP, "rejected"), on=GROUP)
        tally = samples.group_by(
            pl.when("rejected").then(pl.lit("rejected")).otherwise("range").alias("kind")
        )
        counts = dict(tally.len().collect(engine="streaming").iter_rows())
        told = "; ".join(f"{counts[kind]:,} {text}" for kind, text in OUTCOMES.items() if kind in counts)
        good, verb = (
            runs.height - runs["rejected"].sum(),
            "Accepted" if self.settings.rules else "With a usable curve",
        )
        sentences = [
            f"{verb}: {good:,} of {count(runs.height, 'run')}. "
            + (f"Unknowns: {told}." if counts else "There are no unknowns."),
            "Only standards are fitted; controls and unknowns are read from the curve. "
            "A run’s page lists its unknowns, and the table “unknowns” has them all.",
        ]
        return [ReportSection("calibration", "Calibration", sentences, self._across(runs), leads=True)]

    def _across(self, runs: pl.DataFrame) -> list[Plot]:
        run, model, groups = self.run, self.run.model, self.subject.groups.sort(GROUP)
        rows = run.rows().select(*dict.fromkeys((*model.group_by, model.order_by or ".row")))
        rows = attach(rows, groups, run.keys, model.group_by)
        firsts = rows.group_by(GROUP).agg(pl.min(model.order_by or ".row").alias(".time"))
        times = firsts.collect(engine="streaming").sort(GROUP)[".time"]
        within = [
            key for key, name in zip(run.keys, model.group_by, strict=True) if name in model.compare_within
        ]
        others = [key for key in run.keys if key not in within]
        named = groups.select(GROUP, ".anchor", group_name(within).alias(".set"), group_name(others))
        ordered = named.join(runs, on=GROUP).sort(GROUP)[time_order(times)]
        found = []
        for name in named[".set"].unique(maintain_order=True).head(MOST_SETS):
            own = ordered.filter(pl.col(".set") == name).tail(MOST_RUNS).with_row_index("place", 1)
            if own.height < 2:
                continue
            of = f": {name}" * bool(within)
            found.append(plots.slopes(own, f"Slope by run{of}", self._slope_name))
            known = by_group(run, "recoveries", groups.join(own, on=GROUP, how="semi")).filter(role="control")
            known = known.join(own.lazy().select(GROUP, "place"), on=GROUP, maintain_order="left")
            if (controls := known.collect(engine="streaming")).height:
                found.append(plots.controls(own, f"Controls by run{of}", controls, self.settings.rules))
        return found

    @property
    def _slope_name(self) -> str:
        return "Slope" if [each.degree for each in self.run.model.parsed.variables] == [1] else "Mean slope"

    def gather(self, groups: pl.DataFrame) -> dict[int, dict[str, pl.DataFrame]]:
        run, gathered = self.run, dict(super().gather(groups))
        ranges = (
            by_group(run, "calibration", groups).select(GROUP, "lowest", "highest").drop_nulls().collect()
        )
        drawn = groups.join(ranges, on=GROUP, how="semi")
        if drawn.is_empty():
            return gathered
        steps = pl.DataFrame({"step": np.linspace(0, 1, CURVE_POINTS)})
        grid = ranges.join(steps, how="cross").select(
            GROUP, nominal=pl.col("lowest") * (pl.col("highest") / pl.col("lowest")) ** pl.col("step")
        )
        keys = grid.select(GROUP).join(drawn, on=GROUP, maintain_order="left")
        inputs = {name: keys[key] for key, name in zip(run.keys, run.model.group_by, strict=True)}
        fitted = fits_of(run, drawn).predict(pl.DataFrame(inputs | {self._amount: grid["nominal"]}))[
            ".fitted"
        ]
        rows = rows_of(run, drawn).select(GROUP, ".row", response=pl.col(".fitted") + pl.col(".resid"))
        for name, table in (
            ("fit", grid.with_columns(fitted)),
            ("rows", rows.drop_nulls().collect(engine="streaming")),
        ):
            for (group,), own in table.partition_by(GROUP, as_dict=True).items():
                gathered[group][name] = own
        return gathered

    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame]) -> GroupPage:
        run = own["calibration"].row(0, named=True) | own["verdicts"].row(0, named=True)
        known, samples = own.get("recoveries"), own.get("unknowns")
        tables = [self._criteria(run)] if self.settings.rules and run["standards"] else []
        tables += [] if samples is None else [self._unknowns(samples, run)]
        answer = ReportSection("calibration", "", self._verdict(run), tables=tables, leads=True)
        closing = [ReportSection("recoveries", tables=[] if known is None else [self._recoveries(known)])]
        closing += [ReportSection("signature", sentences=["\N{NO-BREAK SPACE}", SIGNATURE])] * bool(
            self.settings.rules
        )
        page = replace(page, sections=[answer, *page.sections, *closing])
        if not page.plots or known is None or not {"fit", "rows"} <= own.keys():
            return page
        labels, known = (
            self.subject.labels,
            known.join(own["rows"], on=".row", how="left", maintain_order="left"),
        )
        x = Axis(labels.title(self._amount), log=plots.spans_decades(own["fit"]["nominal"].to_numpy()))
        curve = plots.curve(known, own["fit"], x, response_axis(labels, self.run.model.parsed.response))
        return replace(
            page,
            sentences=[],
            remarks=[],
            by_hand=[],
            plots=[
                replace(curve, caption=page.plots[0].caption),
                plots.errors(known, x, self.settings.rules),
            ],
            diagnostic_plots=[],
            tables={
                name: table
                for name, table in page.tables.items()
                if name in ("coefficients", "fit", "predictions")
            }
            | {"summaries": self._limits(run)},
        )

    def _verdict(self, run: Record) -> list[str]:
        unit = self.subject.labels.suffix(self._amount)
        if fault := next((text for name, text in FAULTS.items() if run[name]), None):
            return [f"The run is rejected: {fault}."]
        span = f"Its range is {_given(run['lowest'])} to {_given(run['highest'])}{unit}"
        span += ", narrowed by the standards that were not fitted." if run["narrowed"] else "."
        by = "ICH M10" if self.settings.accept == "ich-m10" else "the rules below"
        verdict = f"is {'rejected' if run['rejected'] else 'accepted'} under {by}"
        sentences = [
            f"The run {verdict if self.settings.rules else 'was not judged, since no rules are set'}. {span}"
        ]
        if run["misses_low"] and not run["rejected"]:  # else the finding says so
            sentences.append(
                "Without weights, the fit misses its lowest standards, and will miss low unknowns too. "
                f'Try weights = "1 / {Column(self._amount)}^2".'
            )
        return sentences

    def _criteria(self, run: Record) -> Table:
        rules, unit = self.settings.rules, self.subject.labels.suffix(self._amount)
        assert rules

        def share(ok: str, of: str) -> str:
            return f"{run[ok]} of {run[of]} ({100 * run[ok] / run[of]:.3g}%)"

        tolerance = f"within {rules.tolerance:g}%"
        standards = f"Standards {tolerance} ({rules.at_lowest:g}% at the lowest level)"
        rows = [
            (standards, share("standards_ok", "standards"), percent(rules.standards), "few_standards"),
            (
                "Levels at which half the standards pass",
                str(run["levels_ok"]),
                str(rules.levels),
                "few_levels",
            ),
        ]
        if run["controls"]:
            weakest = f"Controls at their weakest level, {_given(run['weakest'])}{unit}"
            rows += [
                (f"Controls {tolerance}", share("controls_ok", "controls"), "two thirds", "few_controls"),
                (weakest, share("weakest_ok", "weakest_of"), "half", "weak_level"),
            ]
            narrow = (
                "Control levels in the narrowed range",
                str(run["levels_inside"]),
                str(CONTROL_LEVELS),
                "too_narrow",
            )
            rows += [narrow] * bool(run["narrowed"])
        names, found, needed, broken = map(list, zip(*rows, strict=True))
        return Table(
            "Acceptance",
            [
                TableColumn("Rule", names, text=True),
                TableColumn("Found", found),
                TableColumn("At least", needed),
                TableColumn("Result", ["FAILS" if run[each] else "passes" for each in broken]),
            ],
            "" if run["controls"] else "The run has no controls, so only its standards were judged.",
        )

    def _unknowns(self, samples: pl.DataFrame, run: Record) -> Table:
        labels, level = self.subject.labels, percent(self.run.model.level)
        rows = samples.head(MOST_LISTED).to_dicts()

        def result(row: Record) -> str:
            if row["range"] in ("below", "above"):
                end = run["lowest" if row["range"] == "below" else "highest"]
                return f"{row['range']} {_given(end * row['dilution'])}"
            return "no result" if row["estimate"] is None else number(row["estimate"])

        def bounds(side: str) -> TableColumn:
            cells = (number(row[f"conf_{side}"]) if row["range"] == "within" else UNDEFINED for row in rows)
            return figures(f"{level} {side}", cells)

        def name(row: Record) -> str:
            return (
                cell(row["sample"])
                if self.settings.sample and row["sample"] is not None
                else f"Row {row['.row']}"
            )

        columns = [
            TableColumn("Sample", list(map(name, rows)), text=True),
            TableColumn("Replicates", [str(row["n"]) for row in rows]),
            figures(labels.title(self.run.model.parsed.response), (number(row["response"]) for row in rows)),
            *[TableColumn("Dilution", [cell(row["dilution"]) for row in rows])]
            * bool(self.settings.dilution),
            TableColumn(labels.title(self._amount), list(map(result, rows))),
            bounds("low"),
            bounds("high"),
            *[TableColumn("Use", ["run rejected"] * len(rows))] * run["rejected"],
        ]
        note = "Results, and the ends of the range, are multiplied by the dilution. " * bool(
            self.settings.dilution
        )
        if self.run.model.weights and any(
            row["range"] == "within" and row["std_error"] is None for row in rows
        ):
            note += "An interval needs the sample’s own weight, and more standards than coefficients. "
        return Table("Unknowns", columns, note + _cut(samples, "unknowns"))

    def _recoveries(self, known: pl.DataFrame) -> Table:
        rows = (
            known.head(MOST_LISTED)
            .sort("role", "nominal", descending=[True, False], maintain_order=True)
            .to_dicts()
        )

        def outcome(row: Record) -> str:
            fitted = "not fitted" if row["role"] == "standard" and not row["used"] else ""
            return ", ".join(
                filter(None, [{True: "passes", False: "FAILS", None: ""}[row["passed"]], fitted])
            )

        def error(value: float | None) -> str:
            return UNDEFINED if value is None else f"{value:+.1f}".replace("-", "\N{MINUS SIGN}")

        kinds = ["Blank" if row["nominal"] == 0 else row["role"].title() for row in rows]
        columns = [
            TableColumn("Kind", kinds, text=True),
            TableColumn("Row", [str(row[".row"]) for row in rows]),
            figures("Nominal", (cell(row["nominal"], 6) for row in rows)),
            figures("Found", (number(row["found"]) for row in rows)),
            TableColumn("Error (%)", [error(row["error_percent"]) for row in rows]),
            *[TableColumn("Result", list(map(outcome, rows)))] * any(map(outcome, rows)),
        ]
        return Table(
            "Standards and controls" if "Control" in kinds else "Standards",
            columns,
            _cut(known, "recoveries"),
        )

    def _limits(self, run: Record) -> Table:
        rows, din = (
            [("Lowest standard", _given(run["lowest"])), ("Highest standard", _given(run["highest"]))],
            self.settings.limits == "din",
        )
        if run["lod"] is None:
            return pairs("Range", rows)
        rows += [("Critical value", number(run["lod"] / 2, 3))] * din
        rows += [("Detection limit", number(run["lod"], 3)), ("Quantification limit", number(run["loq"], 3))]
        return pairs(f"Limits ({'DIN 32645' if din else 'ICH Q2'})", rows)


def _given(value: float) -> str:
    """A nominal concentration as typed, but with two digits at least: "1.0"."""
    return number(value, 2) if math.isclose(value, float(f"{value:.1g}")) else cell(value, 6)


def _cut(table: pl.DataFrame, name: str) -> str:
    cut = f"The first {MOST_LISTED} of {table.height:,}; the table “{name}” has them all."
    return cut * (table.height > MOST_LISTED)

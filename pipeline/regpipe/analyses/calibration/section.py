"""The page that an analyst signs, and the runs side by side in the opening."""

from dataclasses import replace

import polars as pl

from regpipe.analyses.calibration import CalibrationConfig, plots
from regpipe.analyses.calibration.tables import RunTables, as_typed
from regpipe.model.ordering import time_order
from regpipe.report.content import GroupPage, ReportSection
from regpipe.report.fitted import Group
from regpipe.report.groups import ANCHOR, GROUP, Record, attach, by_group, group_name
from regpipe.report.numbers import count
from regpipe.report.plots.of_group import response_axis
from regpipe.report.plots.plot import Plot
from regpipe.report.rows import rows_of
from regpipe.report.sections import SectionWriter

MOST_SETS = 4
KEPT_TABLES = ("coefficients", "fit", "predictions")
OUTCOMES = {
    "within": "within their run’s range",
    "below": "below the range",
    "above": "above the range",
    "rejected": "in rejected runs",
    None: "without a usable response",
}
SIGNATURE = ["\N{NO-BREAK SPACE}", f"Reviewed by {'_' * 32}\N{EM SPACE}Date {'_' * 16}"]


class CalibrationSection(SectionWriter[CalibrationConfig]):
    def opening(self) -> list[ReportSection]:
        if not self.run.keys:
            return []
        runs = by_group(self.run, "verdicts", self.subject.groups).collect()
        samples = by_group(self.run, "unknowns", self.subject.groups).join(runs.lazy(), on=GROUP)
        outcome = pl.when("rejected").then(pl.lit("rejected")).otherwise("range")
        counts = dict(samples.group_by(outcome).len().collect(engine="streaming").iter_rows())
        told = "; ".join(f"{counts[kind]:,} {text}" for kind, text in OUTCOMES.items() if kind in counts)
        verb = "Accepted" if self.settings.rules else "With a usable curve"
        sentences = [
            f"{verb}: {(~runs['rejected']).sum():,} of {count(runs.height, 'run')}.",
            f"Unknowns: {told or 'none'}. Only standards are fitted; controls and unknowns are read from the "
            "curve. A run’s page lists its unknowns, and the table “unknowns” has them all.",
        ]
        return [ReportSection("calibration", "Calibration", sentences, self._across(runs), leads=True)]

    def _across(self, runs: pl.DataFrame) -> list[Plot]:
        run, model, groups = self.run, self.run.model, self.subject.groups
        time = pl.min(model.order_by or ".row").alias(".time")
        times = attach(run.rows(), groups, run.keys, model.group_by).group_by(GROUP).agg(time)
        within = run.set_keys
        name = group_name([key for key in run.keys if key not in within])
        runs = groups.select(GROUP, ANCHOR, name, group_name(within).alias("set")).join(runs, on=GROUP)
        runs = runs.join(times.collect(engine="streaming"), on=GROUP).sort(GROUP)
        controls, found = by_group(run, "recoveries", groups).filter(role="control"), []
        slope = "Slope" if [each.degree for each in model.parsed.variables] == [1] else "Mean slope"
        for own in runs[time_order(runs[".time"])].partition_by("set")[:MOST_SETS]:
            if own.height > 1:
                of = f": {own['set'][0]}" * bool(within)
                found += plots.across_runs(own, controls, self.settings.rules, slope, of)
        return found

    def gather(self, groups: pl.DataFrame) -> dict[int, dict[str, pl.DataFrame]]:
        gathered = dict(super().gather(groups))
        response = pl.col(".fitted") + pl.col(".resid")
        rows = rows_of(self.run, groups).select(GROUP, ".row", ".fitted", response=response).drop_nulls()
        for own in rows.collect(engine="streaming").partition_by(GROUP):
            gathered[own[GROUP][0]]["rows"] = own
        return gathered

    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame]) -> GroupPage:
        run = own["calibration"].row(0, named=True) | own["verdicts"].row(0, named=True)
        model, labels, rules = self.run.model, self.subject.labels, self.settings.rules
        tables = RunTables(run, self.settings, model, labels)
        first = [tables.criteria(rules)] if rules and run["standards"] else []
        first += [tables.unknowns(own["unknowns"])] if "unknowns" in own else []
        sections = [
            ReportSection("calibration", "", self._verdict(run), tables=first, leads=True),
            *page.sections,
        ]
        if "recoveries" in own:
            sections.append(ReportSection("recoveries", tables=[tables.recoveries(own["recoveries"])]))
        if rules:
            sections.append(ReportSection("signature", sentences=SIGNATURE))
        page = replace(page, sections=sections)
        if run["no_curve"] or group.curves is None:
            return page
        known = own["recoveries"].join(own["rows"], on=".row", maintain_order="left")
        titles = labels.title(model.parsed.predictor_columns[0]), response_axis(labels, model.parsed.response)
        curve = replace(plots.curve(known, group.curves, *titles), caption=page.plots[0].caption)
        kept = {name: page.tables[name] for name in KEPT_TABLES if name in page.tables}
        page = replace(page, sentences=[], remarks=[], by_hand=[], diagnostic_plots=[])
        return replace(
            page,
            plots=[curve, plots.errors(known, curve.x, rules)],
            tables=kept | {"summaries": tables.limits()},
        )

    def _verdict(self, run: Record) -> list[str]:
        if run["no_curve"] or run["turns"] or run["flat"]:
            return ["The run is rejected, since it has no usable curve."]
        amount, verdict = self.run.model.parsed.predictor_columns[0], "was not judged, since no rules are set"
        if self.settings.rules:
            by = "ICH M10" if self.settings.accept == "ich-m10" else "the rules below"
            verdict = f"is {'rejected' if run['rejected'] else 'accepted'} under {by}"
        span = f"{as_typed(run['lowest'])} to {as_typed(run['highest'])}{self.subject.labels.suffix(amount)}"
        narrowed = ", narrowed by the standards that were not fitted" * bool(run["narrowed"])
        return [f"The run {verdict}. Its range is {span}{narrowed}."]

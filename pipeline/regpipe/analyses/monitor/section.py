"""The change against the baseline: first on each page, and ranked in the opening."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from regpipe.analyses.monitor.course import Course, courses, plots
from regpipe.analyses.monitor.totals import measured, ratio_rate
from regpipe.model.own_units import OwnUnits
from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.groups import GROUP, NAME, Record, by_group
from regpipe.report.numbers import MINUS, UNDEFINED, count, number, percent
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures
from regpipe.schema.names import beside_keys

TITLE = "Against the baseline"
MOST_RANKED = 16


class MonitorSection(SectionWriter[object]):
    @property
    def _is_log(self) -> bool:
        return bool(ratio_rate(self.run.model.parsed.response))

    def opening(self) -> list[ReportSection]:
        groups = self.subject.groups
        if groups.height < 2:
            return []
        table = by_group(self.run, "monitor", groups).collect().filter(pl.col("n") > 0)
        off = by_group(self.run, "findings", groups).filter(finding="off_baseline").collect()[GROUP]
        table = table.join(groups.select(GROUP, NAME), on=GROUP).with_columns(
            **self._percent_bounds(), off=pl.col(GROUP).is_in(off.implode())
        )
        # Totals can be ranked only where all are in one unit.
        by = "percent" if self._is_log or self.run.model.compare_within else "difference"
        table = table.sort(by, GROUP, descending=[True, False], nulls_last=True)
        sentences = list(self._fleet_sentences(table, groups.height, by == "difference"))
        if table.is_empty():
            return [ReportSection("monitor", TITLE, sentences, leads=True)]
        note = f"Ranked by the {'difference' if by == 'difference' else 'percentage'}."
        if (total := table.height) > MOST_RANKED:
            table = pl.concat([table.head(MOST_RANKED // 2), table.tail(MOST_RANKED // 2)])
            note += f" These are the two ends; the table “monitor” has all {total:,}."
        return [ReportSection("monitor", TITLE, sentences, [], [self._ranking(table, note)], leads=True)]

    def _percent_bounds(self) -> dict[str, pl.Expr]:
        scale = pl.lit(1) if self._is_log else 100 / pl.col("expected").abs()
        return {
            end: pl.when(scale.is_finite()).then(pl.col(f"conf_{end}") * scale) for end in ("low", "high")
        }

    def _fleet_sentences(self, table: pl.DataFrame, groups: int, has_totals: bool) -> Iterator[str]:
        response = self.run.model.parsed.response
        if has_totals and table.height > 1 and (expected := float(table["expected"].sum())):
            difference = float(table["difference"].sum())
            yield (
                f"Over {count(table.height, 'group')} together, {self.subject.labels.name(response)} is "
                f"{_more_or_less(100 * difference / abs(expected), 1)} than their baselines predict: "
                f"{number(abs(difference))}{self.subject.labels.suffix(response)}."
            )
        above, below = (
            table.filter("off", side).height for side in (pl.col("conf_low") > 0, pl.col("conf_high") < 0)
        )
        if above or below:
            yield f"Off the baseline by more than chance and the tolerance: {above:,} above, {below:,} below."
        if lacking := groups - table.height:
            yield f"{count(lacking, 'group')} could not be measured, for lack of baseline or reporting rows."

    def _ranking(self, table: pl.DataFrame, note: str) -> Table:
        unit = self.subject.labels.unit(self.run.model.parsed.response)
        level = percent(self.run.model.level)
        totals = [
            figures(name.title() + f" ({unit})" * bool(unit), map(number, table[name]))
            for name in (() if self._is_log else ("actual", "expected", "difference"))
        ]
        columns = [
            TableColumn("Group", table[NAME].to_list(), text=True),
            TableColumn("Rows", [f"{n:,}" for n in table["n"]]),
            *totals,
            *(
                TableColumn(title, list(map(_signed, table[name])))
                for title, name in (("Change", "percent"), (f"{level} low", "low"), (f"{level} high", "high"))
            ),
            TableColumn("", ["off baseline" * off for off in table["off"]], text=True),
        ]
        return Table(TITLE, columns, note)

    def gather(self, groups: pl.DataFrame) -> dict[int, tuple[Record, Course | None]]:
        table = by_group(self.run, "monitor", groups).with_columns(**self._percent_bounds()).collect()
        found = courses(self.subject, groups)
        return {row[GROUP]: (row, found.get(row[GROUP])) for row in table.iter_rows(named=True)}

    def page(self, page: GroupPage, group: Group, own: tuple[Record, Course | None]) -> GroupPage:
        row, course = own
        if not page.plots:
            sentences = ["The baseline gives no fit, so no change can be measured."]
        elif not row["n"]:
            why = "has no row with both a value and a prediction" if row["n_missing"] else "has no rows"
            sentences = [f"No change can be measured: the reporting period {why}."]
        else:
            sentences = [self._answer(row), " ".join(self._cautions(row, course, group.glance))]
        is_off = any(each.kind == "off_baseline" for each in page.findings)
        drawn = plots(self.subject, course, is_off) if course and course.rows.height and page.plots else []
        section = ReportSection("monitor", "", sentences, drawn, leads=True)
        return replace(page, sections=[*page.sections, section])

    def _answer(self, row: Record) -> str:
        labels, response = self.subject.labels, self.run.model.parsed.response
        name = measured(response, labels.name)
        change, low, high = row["percent"], row["low"], row["high"]
        amount = "" if self._is_log else f"{number(abs(row['difference']))}{labels.suffix(response)}"
        if row["p_value"] is None and row["conf_low"] is not None:  # an exact baseline, and only rounding
            return f"{name} is just what its baseline predicts."
        if change is None:
            side = "less" if (row["difference"] or 0) < 0 else "more"
            return f"{name} is {amount or 'far'} {side} than its baseline predicts."
        start, end = f"{name} is {'typically ' * self._is_log}", f": {amount}." if amount else "."
        if low is None or high is None:
            return f"{start}{_more_or_less(change, 1)} than its baseline predicts, by an unknown margin{end}"
        places = min(3, max(0, -math.floor(math.log10(min((high - low) / 2, abs(change) / 2) or 1))))
        start += f"{_more_or_less(change, places)} than its baseline predicts"
        if low <= 0 <= high:
            within = f"{_more_or_less(low, places)} to {_more_or_less(high, places)}"
            return f"{start}, which could be chance ({within}){end}"
        near, far = sorted((abs(low), abs(high)))
        return f"{start} ({near:,.{places}f}% to {far:,.{places}f}%){end}"

    def _cautions(self, row: Record, course: Course | None, glance: Record) -> Iterator[str]:
        unit = self.subject.labels.suffix(self.run.model.parsed.response)
        totals = f": {number(row['actual'])}{unit}, against {number(row['expected'])}{unit} expected"
        yield f"That is over {count(row['n'], 'reporting row')}{totals * (not self._is_log)}."
        if None not in (row["low"], row["high"], row["p_value"]):
            yield f"The range is the {percent(self.run.model.level)} confidence interval."
        if outside := row["n_extrapolated"]:
            yield (
                f"{outside:,} of the rows {'lies' if outside == 1 else 'lie'} outside the baseline’s range, "
                "where its fit may not hold."
            )
        if missing := row["n_missing"]:
            yield (
                f"{count(missing, 'more row')} {'is' if missing == 1 else 'are'} not counted, "
                "being excluded, or lacking a value or a level that the baseline knows."
            )
        if (units := OwnUnits.of(self.run.model.parsed.response)) and not self._is_log:
            yield f"The change in {self.subject.labels.name(units.column)} itself is another percentage."
        if self.run.model.is_huber:
            yield "A Huber baseline expects no spikes, so any in this period count as a difference."
        if course and course.absent:
            yield f"By the baseline’s pace, the period also lacks about {count(course.absent, 'row')}."
        if course and course.ends_early:
            yield f"Its reporting rows end at {course.ends_early}, well before those of other groups."
        if (scatter := glance.get(beside_keys("cv_rmse", self.run.keys))) is not None:
            yield f"The fit below is the baseline’s, and typically misses a row by {number(scatter, 2)}%."


def _more_or_less(change: float, places: int) -> str:
    return f"{abs(change):,.{places}f}% {'less' if change < 0 else 'more'}"


def _signed(change: float | None) -> str:
    return UNDEFINED if change is None else f"{change:+z,.1f}%".replace("-", MINUS)

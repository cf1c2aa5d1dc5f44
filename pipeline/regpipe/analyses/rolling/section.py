"""Each focus estimate over time, with its band."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses.rolling import RollingConfig
from regpipe.report.content import GroupPage, ReportSection
from regpipe.report.fitted import Group
from regpipe.report.groups import Record
from regpipe.report.numbers import count, percent, within
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import FIT, HALF, WIDE, Axis, Band, Line, Plot, Points, Rule
from regpipe.report.rows import as_number
from regpipe.report.sections import SectionWriter

TITLE = "Over time"
MOST_PLOTS, MOST_WINDOWS, MOST_DOTS = 4, 500, 60
HEIGHT = 28  # mm


class RollingSection(SectionWriter[RollingConfig]):
    def page(self, page: GroupPage, group: Group, own: dict[str, pl.DataFrame] | None) -> GroupPage:
        if not page.plots:
            return page
        if not own:
            none = f"There is no rolling window: the usable rows do not fill one of {self.settings.size}."
            return replace(page, sections=[*page.sections, ReportSection("rolling", TITLE, [none])])
        terms, fitted = self._in_focus(group), max(own["rolling"]["term"].unique_counts())
        # Once a group's rows stop, later spans hold ever fewer of the same rows.
        table = own["rolling"].unique(["window_end", "term"], keep="first", maintain_order=True)
        plots = [
            self._plot(row, windows, WIDE if len(terms) == 1 else HALF)
            for row in terms[:MOST_PLOTS]
            # Against another reference level, an estimate measures something else.
            for windows in [table.filter(pl.col("reference").eq_missing(row["reference"]), term=row["term"])]
            if windows["estimate"].count()
        ]
        sentence = (
            f"The model was fitted again in {count(fitted, 'window')} of "
            f"{self.settings.size}. The band is each window’s {percent(self.run.model.level)} confidence "
            "interval, and the dashed line is the estimate of the main fit."
        )
        more = [f"The table “rolling” has the other {count(len(terms) - MOST_PLOTS, 'term')}."]
        sentences = [sentence, *more * (len(terms) > MOST_PLOTS)]
        return replace(page, sections=[*page.sections, ReportSection("rolling", TITLE, sentences, plots)])

    def _in_focus(self, group: Group) -> list[Record]:
        terms, focus = self.run.model.parsed.terms, self.run.manifest.config.get("findings", {}).get("focus")
        rows, wanted = group.coefficients, {name.replace(" ", "") for name in focus or ()}
        if not wanted:
            return [row for row in rows if row[".term_index"] is not None or not terms]
        whole = [index for index, term in enumerate(terms) if term.label.replace(" ", "") in wanted]
        return [row for row in rows if row[".term_index"] in whole or row["term"].replace(" ", "") in wanted]

    def _plot(self, whole: Record, windows: pl.DataFrame, width: float) -> Plot:
        order_by, labels = str(self.run.model.order_by), self.subject.labels
        dtype, known = windows.schema["window_end"], floats(windows, "estimate")
        if dtype == pl.String:
            axis, when = Axis("Window, oldest first"), pl.int_range(1, pl.len() + 1)
        else:
            axis = Axis(f"{labels.title(order_by)} at the window’s end", labels.is_dated(order_by))
            when = as_number("window_end", dtype)
        shown = windows.with_columns(x=when).reverse().gather_every(-(-windows.height // MOST_WINDOWS))
        x, estimate, low, high = (floats(shown, name) for name in ("x", "estimate", "conf_low", "conf_high"))
        dots = [Points(x, estimate, FIT, 1.2, 1)] * (len(x) <= MOST_DOTS)
        band = Band(x, low, high) if len(x) > 1 else Line(np.r_[x, x], np.r_[low, high], width=0.3)
        least, most = (
            within(float(each), whole["std_error"]) for each in (np.nanmin(known), np.nanmax(known))
        )
        return Plot(
            f"{whole['term']}: " + (least if least == most else f"from {least} to {most}"),
            axis,
            Axis("Estimate"),
            (band, Rule(y=whole["estimate"]), Line(x, estimate), *dots),
            width,
            HEIGHT,
        )

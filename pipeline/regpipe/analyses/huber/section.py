"""Marks the rows that count for less in a Huber fit, or shows such a fit beside a least-squares one."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.core.huber import CLIP
from regpipe.model.usable_rows import HELD_OUT
from regpipe.report.content import GroupPage
from regpipe.report.fitted import CELL, Group, X
from regpipe.report.groups import GROUP, KINDS
from regpipe.report.numbers import count, within
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import Floats, Line, Plot, Points, Style
from regpipe.report.rows import rows_of
from regpipe.report.sections import SectionWriter
from regpipe.tables.part import Part

RESISTED = ["outlier", "influence"]
LIGHTER = Style("#1c2733", "D")
RESISTANT = Style("#1c2733", dashes=(3, 1.5))
MOST_ROWS, MOST_TERMS = 200_000, 3  # in a larger group, a few rows hardly move the line
PAGE = ".page"


class HuberSection(SectionWriter[None]):
    def gather(self, groups: pl.DataFrame) -> dict[int, tuple[Part, int]]:
        """Findings are known only after all fits, so the few groups that need a Huber fit get it here."""
        has_kind = pl.col(KINDS).list.eval(pl.element().is_in(RESISTED)).list.any()
        wanted = groups.filter(has_kind, pl.col("nobs") <= MOST_ROWS)
        if self.run.model.is_huber or wanted.is_empty():
            return {}
        plain = dict.fromkeys(("cluster", "lags", "order_by")) | {"standard_errors": "classical"}
        model = self.run.model.changed(method="huber", group_by=PAGE, compare_within=(), **plain)
        gathered: dict[int, tuple[Part, int]] = {}
        for some in wanted.partition_by(GROUP) if wanted["nobs"].sum() > MOST_ROWS else [wanted]:
            scan = rows_of(self.run, some, list(model.roles.by_column))
            rows = scan.rename({GROUP: PAGE, ".excluded": HELD_OUT}).collect(engine="streaming")
            part = Part.of(rows, model, self.run.manifest.data.columns, 1)
            gathered |= {number: (part, place) for place, number in enumerate(part.keys[PAGE])}
        return gathered

    def page(self, page: GroupPage, group: Group, own: tuple[Part, int] | None) -> GroupPage:
        if not page.plots:
            return page
        if self.run.model.is_huber:
            return self._with_weights(page, group)
        return self._with_resistant_fit(page, group, *own) if own else page

    def _with_weights(self, page: GroupPage, group: Group) -> GroupPage:
        drawn, (main, residuals) = group.drawn, page.plots
        resid = floats(drawn, ".resid")
        if group.glance["sigma"]:
            lighter = np.abs(floats(drawn, ".std_resid")) > CLIP
        else:  # without a scale, all rows off the fit count for nothing
            lighter = np.abs(resid) > 1e-9 * np.abs(resid).max()
            layers = (
                replace(e, y=resid) if isinstance(e, Points) and len(e.y) == len(resid) else e
                for e in residuals.layers
            )
            residuals = replace(residuals, layers=tuple(layers))

        def marked(plot: Plot) -> Plot:
            x, y = _places(plot, drawn)
            return replace(
                plot, layers=(*plot.layers, Points(x[lighter], y[lighter], LIGHTER, _size(len(x)), 1))
            )

        how_many = count(int(lighter.sum()), "row") if drawn.height == group.glance["nobs"] else "the rows"
        remark = "This is a Huber fit, in which a row counts for less the farther it lies from the rest."
        remark += f" Black diamonds mark {how_many} with less than full weight." * bool(lighter.any())
        return replace(page, plots=[marked(main), marked(residuals)], remarks=[remark, *page.remarks])

    def _with_resistant_fit(self, page: GroupPage, group: Group, part: Part, place: int) -> GroupPage:
        if part.results.group("converged")[place] != 1:
            return page
        theirs = part.coefficients.filter(pl.col(GROUP) == place)["estimate"]
        pairs = [
            (abs(other - row["estimate"]) / (row["std_error"] or 1), row, other)
            for row, other in zip(group.coefficients, theirs, strict=True)
            if None not in (other, row["estimate"]) and (row[".term_index"] is not None or len(theirs) == 1)
        ]
        changes = "; ".join(
            f"{within(other, row['std_error'])} for {row['term']} "
            f"in place of {within(row['estimate'], row['std_error'])}"
            for _, row, other in sorted(pairs, key=lambda each: -each[0])[:MOST_TERMS]
        )
        main, dashed = page.plots[0], ""
        if group.curves is not None and self.subject.shape.number_columns:
            fits, lines = part.results.fits(with_ranges=False), []
            for curve in group.curves.partition_by(CELL):
                grid = curve.with_columns(part.keys[PAGE].gather([place] * curve.height))
                lines.append(Line(floats(curve, X), floats(fits.predict(grid), ".fitted"), RESISTANT))
            main, dashed = replace(main, layers=(*main.layers, *lines)), ", dashed in black"
        remarks = [f"A resistant fit (Huber’s{dashed}), in which far rows count for less, gives {changes}."]
        if any(each.kind == "influence" for each in page.findings):
            remarks.append("It cannot resist a row whose predictors lie far out alone.")
        return replace(page, plots=[main, *page.plots[1:]], remarks=[*remarks * bool(pairs), *page.remarks])


def _places(plot: Plot, drawn: pl.DataFrame) -> tuple[Floats, Floats]:
    """Where the plot has each drawn row: in one layer, or else in a layer for each level of a factor."""
    first = next(each for each in plot.layers if isinstance(each, Points))
    return (
        (first.x, first.y) if len(first.x) == drawn.height else (floats(drawn, X), floats(drawn, ".response"))
    )


def _size(points: int) -> float:
    return 1.9 if points < 60 else 1.5 if points < 300 else 1.0

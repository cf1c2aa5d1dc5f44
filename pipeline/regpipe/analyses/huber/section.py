"""Marks the rows that count for less in a Huber fit, or shows such a fit beside a least-squares one."""

from dataclasses import replace

import polars as pl

from regpipe.model import Fits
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
Resistant = tuple[Fits, pl.DataFrame]  # and the group's coefficients, with its `.page`


class HuberSection(SectionWriter[None]):
    def gather(self, groups: pl.DataFrame) -> dict[int, Resistant]:
        """Findings are known only after all fits, so the few groups that need a Huber fit get it here."""
        has_kind = pl.col(KINDS).list.eval(pl.element().is_in(RESISTED)).list.any()
        wanted = groups.filter(has_kind, pl.col("nobs") <= MOST_ROWS)
        if self.run.model.is_huber or wanted.is_empty():
            return {}
        plain = dict.fromkeys(("cluster", "lags", "order_by")) | {"standard_errors": "classical"}
        model = self.run.model.changed(method="huber", group_by=PAGE, compare_within=(), **plain)
        gathered: dict[int, Resistant] = {}
        for _, some in wanted.group_by(pl.col("nobs").cum_sum() // MOST_ROWS):
            scan = rows_of(self.run, some, list(model.roles.by_column))
            rows = scan.rename({GROUP: PAGE, ".excluded": HELD_OUT}).collect(engine="streaming")
            part = Part.of(rows, model, self.run.manifest.data.columns, 1)
            settled = part.keys.filter(part.results.group("converged") == 1)
            table = part.coefficients.join(settled, on=GROUP, maintain_order="left")
            fits = part.results.fits(with_ranges=False)
            gathered |= {own[PAGE][0]: (fits, own) for own in table.partition_by(GROUP)}
        return gathered

    def page(self, page: GroupPage, group: Group, own: Resistant | None) -> GroupPage:
        if not page.plots:
            return page
        if self.run.model.is_huber:
            return self._with_weights(page, group)
        return self._with_resistant_fit(page, group, *own) if own else page

    def _with_weights(self, page: GroupPage, group: Group) -> GroupPage:
        drawn, (main, residuals) = group.drawn, page.plots
        resid, lighter = floats(drawn, ".resid"), floats(drawn, ".weight") < 1
        if not group.glance["sigma"]:  # the usual plot then takes all residuals for rounding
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

    def _with_resistant_fit(self, page: GroupPage, group: Group, fits: Fits, own: pl.DataFrame) -> GroupPage:
        pairs = [
            (abs(other - row["estimate"]) / (row["std_error"] or 1), row, other)
            for row, other in zip(group.coefficients, own["estimate"], strict=True)
            if None not in (other, row["estimate"]) and (row[".term_index"] is not None or len(own) == 1)
        ]
        changes = "; ".join(
            f"{within(other, row['std_error'])} for {row['term']} "
            f"in place of {within(row['estimate'], row['std_error'])}"
            for _, row, other in sorted(pairs, key=lambda each: -each[0])[:MOST_TERMS]
        )
        main, dashed = page.plots[0], ""
        if group.curves is not None and self.subject.shape.number_columns:
            curves = group.curves.join(own.select(PAGE).head(1), how="cross").partition_by(CELL)
            lines = (
                Line(floats(each, X), floats(fits.predict(each), ".fitted"), RESISTANT) for each in curves
            )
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

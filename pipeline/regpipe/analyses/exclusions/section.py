"""Lists such rows in the opening and on their group's page, and marks them in its main plot."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import CELL, Group
from regpipe.report.groups import GROUP, NAME, attach
from regpipe.report.numbers import cell, cells, count
from regpipe.report.plots.of_group import floats
from regpipe.report.plots.plot import DATA, Floats, Plot, Points, Style
from regpipe.report.rows import MOST_DRAWN, as_number
from regpipe.report.sections import SectionWriter

ID, BY_RULE, CENSORED = ".id", ".by_rule", ".censored"
HOLLOW, SUBSTITUTED = replace(DATA, hollow=True), Style("#1c2733", "v")
MOST_IN_THE_OPENING, MOST_ON_A_PAGE = 20, 8
REACH = 3  # a row farther out than this many widths of the cloud is listed, and not drawn
IS_SUBSTITUTED = pl.col(CENSORED).is_not_null() & pl.col(".excluded").is_null()
COUNTS_AS = {"half": "half the limit", "limit": "the limit", "zero": "zero"}


class ExclusionSection(SectionWriter[None]):
    @cached_property
    def _rows(self) -> pl.LazyFrame | None:
        account, whole = self.run.manifest.data, self.run.scan("augmented")
        is_censored = CENSORED in whole.collect_schema()
        if not account.reasons and not is_censored:
            return None
        names = {column.name: pl.col(column.input_name) for column in account.columns}
        rows = whole.select(
            ".row",
            ".fitted",
            ".excluded",
            (pl.col(".fitted") + pl.col(".resid")).alias(".response"),
            pl.col(".excluded").is_in(account.reasons).fill_null(False).alias(BY_RULE),
            pl.col(CENSORED) if is_censored else pl.lit(None, pl.String).alias(CENSORED),
            pl.col(account.id_column or ".row").alias(ID),
            **names,
        )
        return rows.filter(pl.col(BY_RULE) | IS_SUBSTITUTED)

    def _of(self, rows: pl.LazyFrame, groups: pl.DataFrame) -> pl.LazyFrame:
        return attach(rows, groups, self.run.keys, self.run.model.group_by)

    def opening(self) -> list[ReportSection]:
        if (rows := self._rows) is None:
            return []
        excluded, substituted = rows.select(pl.col(BY_RULE).sum(), IS_SUBSTITUTED.sum()).collect().row(0)
        sections = []
        if excluded:
            first = self._of(rows.filter(BY_RULE).head(MOST_IN_THE_OPENING), self.subject.groups).collect()
            table = self._table(first, excluded)
            if self.run.keys:
                names = first.join(self.subject.groups.select(GROUP, NAME), on=GROUP, maintain_order="left")
                groups = TableColumn("Group", names[NAME].to_list(), text=True)
                table = replace(table, columns=[groups, *table.columns])
            sentence = (
                f"The settings keep {count(excluded, 'row')} out of the fit. Plots show such rows hollow."
            )
            sections.append(ReportSection("exclusions", "Excluded rows", [sentence], tables=[table]))
        if substituted:
            rule = COUNTS_AS.get(self.run.manifest.data.censored or "")
            how = f"One below its limit counts as {rule}, and one above as the limit." if rule else ""
            sentence = (
                f"In {count(substituted, 'fitted row')}, a value is known only to lie beyond a limit. {how} "
                "The fit takes these stand-ins for measurements, so the more there are, the less it is to be "
                "trusted. Plots show them as black triangles."
            )
            sections.append(ReportSection("censored", "Values beyond a limit", [sentence]))
        return sections

    def gather(self, groups: pl.DataFrame) -> dict[int, tuple[pl.DataFrame, int, int]]:
        """Each group's first such rows, and how many it has that are excluded and substituted."""
        if self._rows is None:
            return {}
        rows = self._of(self._rows, groups).collect(engine="streaming")
        return {
            number: (own.head(MOST_DRAWN), int(own[BY_RULE].sum()), int((~own[BY_RULE]).sum()))
            for (number,), own in rows.partition_by(GROUP, as_dict=True).items()
        }

    def page(self, page: GroupPage, group: Group, own: tuple[pl.DataFrame, int, int] | None) -> GroupPage:
        if not own:
            return page
        rows, excluded, substituted = own
        if substituted:
            page = replace(
                page, rows=f"{page.rows}; {substituted:,} with a stand-in for a value beyond a limit"
            )
        if excluded and self.run.keys:  # else the opening is on the same page
            table = self._table(rows.filter(BY_RULE).head(MOST_ON_A_PAGE), excluded)
            section = ReportSection("exclusions", tables=[replace(table, title="Excluded rows")])
            page = replace(page, sections=[*page.sections, section])
        if not page.plots:
            return page
        main = page.plots[0]
        for style, name, chosen in (
            (HOLLOW, "Excluded", rows.filter(BY_RULE)),
            (SUBSTITUTED, "Beyond a limit", rows.filter(~pl.col(BY_RULE))),
        ):
            x, y = self._places(chosen, group)
            if (near := _is_near(x, main, "x") & _is_near(y, main, "y")).any():
                points = Points(x[near], y[near], style, 1.9, opacity=1)
                main = replace(main, layers=(*main.layers, points), legend=(*main.legend, (name, style)))
        return replace(page, plots=[main, *page.plots[1:]])

    def _places(self, rows: pl.DataFrame, group: Group) -> tuple[Floats, Floats]:
        """As `Plotter.main` has its axes."""
        shape, response = self.subject.shape, floats(rows, ".response")
        if group.curves is None:
            return floats(rows, ".fitted"), response
        for column in shape.number_columns:
            return floats(rows.select(as_number(column, rows.schema[column])), column), response
        levels = {tuple(each[name] for name in shape.cell_columns): each[CELL] for each in group.cells}
        keys = (tuple(row[name] for name in shape.cell_columns) for row in rows.iter_rows(named=True))
        return response, 0.16 - np.array([levels.get(key, np.nan) for key in keys], float)

    def _table(self, rows: pl.DataFrame, total: int) -> Table:
        labels, formula = self.subject.labels, self.subject.shape.formula
        shown = list(dict.fromkeys([*formula.predictor_columns[:2], *formula.response.columns[:1]]))
        name = self.run.manifest.data.id_column
        columns = [
            TableColumn(labels.title(name) if name else "Row", list(map(cell, rows[ID])), text=True),
            *(TableColumn(labels.title(each), cells(rows[each].to_list()), text=True) for each in shown),
            TableColumn("Reason", rows[".excluded"].to_list(), text=True),
        ]
        more = f"The first {rows.height} of {total:,}; the table “augmented” has them all."
        return Table("", columns, more * (total > rows.height))


def _is_near(values: Floats, plot: Plot, axis: str) -> np.typing.NDArray[np.bool_]:
    cloud = np.concatenate([getattr(each, axis) for each in plot.layers if isinstance(each, Points)])
    low, high = np.nanmin(cloud), np.nanmax(cloud)
    reach = REACH * (high - low) or np.inf
    return np.asarray((values >= low - reach) & (values <= high + reach))

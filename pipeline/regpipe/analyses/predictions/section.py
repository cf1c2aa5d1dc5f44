"""A group's first predictions, as a table on its page."""

from dataclasses import replace

import polars as pl

from regpipe.model.own_units import OwnUnits
from regpipe.report.content import GroupPage, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.groups import GROUP, Record, attach, records
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import number, percent
from regpipe.report.pages.group import input_columns, response_format
from regpipe.report.rows import COUNT
from regpipe.report.sections import SectionWriter
from regpipe.report.words.labels import Labels, folded
from regpipe.report.words.tables import figures

MOST_PREDICTIONS = 12
BOUNDS = (".fitted", ".conf_low", ".conf_high", ".pred_low", ".pred_high")


class PredictionsSection(SectionWriter[object]):
    def gather(self, groups: pl.DataFrame) -> dict[int, list[Record]]:
        """The first few of each group, each with the count of them all."""
        table = attach(self.run.scan("predictions"), groups, self.run.keys)
        spelled = {folded(name): name for name in table.collect_schema()}
        inputs = {
            column: pl.col(spelled[folded(column)])
            for column in self.subject.shape.formula.predictor_columns
            if folded(column) in spelled
        }
        table = table.select(GROUP, *BOUNDS, pl.col(r"^\.(resid|extrapolated)$"), **inputs)
        first = table.group_by(GROUP, maintain_order=True).head(MOST_PREDICTIONS)
        counted = first.join(table.group_by(GROUP).len(COUNT), on=GROUP, maintain_order="left")
        return records(counted.collect(engine="streaming"))

    def page(self, page: GroupPage, group: Group, own: list[Record] | None) -> GroupPage:
        if not own or not page.plots:
            return page
        return replace(
            page, tables=page.tables | {"predictions": _table(self.subject.shape, self.subject.labels, own)}
        )


def _table(shape: ModelKind, labels: Labels, rows: list[Record]) -> Table:
    level = percent(shape.model.level)
    show = response_format(shape, labels)
    response, units = shape.formula.response, OwnUnits.of(shape.formula.response)
    shown = [_in_own_units(row, units) for row in rows] if units else rows
    margins = [None if row[".conf_high"] is None else row[".conf_high"] - row[".fitted"] for row in shown]

    def bound(title: str, name: str) -> TableColumn:
        return figures(title, (show(row[name], margin) for row, margin in zip(shown, margins, strict=True)))

    middle = "Median" if units else "Mean"
    columns = [
        *input_columns(shape, labels, rows),
        bound("Predicted median" if units else "Predicted", ".fitted"),
        *(bound(f"{middle} {side}", f".conf_{side}") for side in ("low", "high")),
        *(bound(f"Row {side}", f".pred_{side}") for side in ("low", "high")),
    ]
    if any(row.get(".resid") is not None for row in rows):
        columns.append(figures("Residual", (number(row[".resid"]) for row in shown)))
    notes = [
        "not estimable" if row[".fitted"] is None else "outside the data" * bool(row[".extrapolated"])
        for row in rows
    ]
    if any(notes):
        columns.append(TableColumn("", notes))
    total = rows[0][COUNT]
    cut = f"The first {len(rows)} of {total:,}; the table “predictions” has them all." * (total > len(rows))
    back = f"Worked back from {labels.name(response)}: half of all new rows should lie above the median. "
    bounds = f"Low and high are the {level} intervals for the {middle.lower()}, and for one new row. "
    title = f"Predictions of {labels.title(units.column if units else response)}"
    return Table(title, columns, (bounds + back * bool(units) + cut).strip())


def _in_own_units(row: Record, units: OwnUnits) -> Record:
    own = {name: None if row[name] is None else float(units.back(row[name])) for name in BOUNDS}
    if row.get(".resid") is None:
        return own | {".resid": None}
    return own | {".resid": float(units.back(row[".fitted"] + row[".resid"]) - units.back(row[".fitted"]))}

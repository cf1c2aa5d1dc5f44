"""Each study's shelf life in the opening, and each batch's on its page."""

from dataclasses import replace
from functools import cached_property

import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.shelf_life import ShelfLifeConfig
from regpipe.analyses.shelf_life.plot import BATCH, MOST_BATCHES, study_plot
from regpipe.model.groups import set_numbers
from regpipe.report.content import GroupPage, ReportSection, Table, TableColumn
from regpipe.report.fitted import Group
from regpipe.report.groups import GROUP, NAME, Record, by_group, group_name
from regpipe.report.numbers import UNDEFINED, cell, number, p_clause, percent
from regpipe.report.plots.of_group import response_axis
from regpipe.report.plots.plot import HALF, MAIN, WIDE, Axis, Plot
from regpipe.report.rows import USED, rows_of
from regpipe.report.sections import SectionWriter
from regpipe.report.words.tables import figures
from regpipe.schema.names import beside_keys

STUDY = ".study"
MOST_LISTED, MOST_PLOTS, MOST_POINTS = 300, 6, 200
MODELS = {"common": "one line", "common_slope": "one slope", "separate": "separate"}
POOLING = {
    "common": "share their slope ({}) and their intercept ({}), so one line serves all",
    "common_slope": "share their slope ({}) but not their intercept ({}), so their lines are parallel",
    "separate": "differ in slope ({}), so each has its own line",
}
WITHHELD = (
    "A shelf life comes from all the batches of a study together. Where this report lacks some of them, it "
    "cannot say whether the shelf life holds: ask the sender."
)
METHOD = (
    "By ICH Q1E: batches are pooled unless p is under {alpha:g}. The shelf life is the time at which the "
    "{level} confidence bound of the mean meets a limit (one-sided with one limit, two-sided with both). "
    "What is supported is at most {times:g} times the last time that every batch has reached, and at most "
    "{plus:g} beyond it. Q1E’s best case is 2 times and 12 months; it allows less for refrigerated products, "
    "or after significant change under accelerated conditions."
)


class ShelfLifeSection(SectionWriter[ShelfLifeConfig]):
    @cached_property
    def _keys(self) -> dict[str, str]:
        """The study's columns: the tables' names for the config's."""
        pairs = zip(self.run.model.group_by, self.run.keys, strict=True)
        return {name: key for name, key in pairs if name != self.settings.batch}

    @cached_property
    def _groups(self) -> pl.DataFrame:
        groups, keys = self.subject.groups, list(self._keys.values())
        batch = group_name([key for key in self.run.keys if key not in keys])
        return groups.select(GROUP, *keys, pl.Series(STUDY, set_numbers(groups, keys)), batch.alias(BATCH))

    @cached_property
    def _studies(self) -> pl.DataFrame:
        """Those that the reader may see, the shortest first. A key gets a dot, so that no name clashes."""
        table, keys = self.run.table("shelf_life"), list(self._keys.values())
        numbers = self._groups.select(STUDY, *keys).unique(STUDY)
        table = table.join(numbers, on=keys, nulls_equal=True) if keys else table.join(numbers, how="cross")
        columns = {name: pl.col(beside_keys(name, self.run.keys)) for name in TABLES["shelf_life"].columns}
        columns |= {f".key {name}": pl.col(key) for name, key in self._keys.items()}
        table = table.select(STUDY, group_name(keys), **columns)
        return table.sort("supported", "shelf_life", STUDY, nulls_last=True)

    @cached_property
    def _batches(self) -> pl.DataFrame:
        bounds = by_group(self.run, "bounds", self.subject.groups).collect()
        bounds = bounds.join(self._groups.select(GROUP, STUDY, BATCH), on=GROUP)
        return bounds.sort("shelf_life", GROUP, nulls_last=True)

    @property
    def _time(self) -> str:
        return self.run.model.parsed.predictor_columns[0]

    def opening(self) -> list[ReportSection]:
        studies = self._studies
        withheld = [WITHHELD] * (studies.height < self._groups[STUDY].n_unique())
        if studies.is_empty():
            return [ReportSection("shelf_life", "Shelf life", withheld, leads=True)]
        first = studies.row(0, named=True)
        answer = self._answer(first)
        if studies.height > 1 and first["supported"] is not None:
            subject = f"Of {studies.height:,} studies, {first[NAME]} is the shortest, and"
            answer = self._answer(first, subject)[:1]
        drawn = studies.drop_nulls("model").head(MOST_PLOTS)
        points, width = self._points(drawn, []), HALF if drawn.height > 1 else WIDE
        plots = [self._plot(study, points, None, width) for study in drawn.iter_rows(named=True)]
        tables = [*self._products(), self._table()]
        return [
            ReportSection("shelf_life", "Shelf life", answer + withheld, tables=tables, leads=True),
            ReportSection("shelf_life_plots", plots=plots, leads=True),
        ]

    def gather(self, groups: pl.DataFrame) -> dict[int, tuple[Record, pl.DataFrame]]:
        own = (
            self._groups.select(GROUP, STUDY).join(groups, on=GROUP, how="semi").join(self._studies, on=STUDY)
        )
        points = self._points(own, groups[GROUP].to_list())
        return {study[GROUP]: (study, points) for study in own.iter_rows(named=True)}

    def page(self, page: GroupPage, group: Group, own: tuple[Record, pl.DataFrame] | None) -> GroupPage:
        batch, sentences = self._batches.filter(pl.col(GROUP) == group.number), [WITHHELD]
        if own and batch.is_empty():
            sentences = ["This batch has too few results, so it is left out.", *self._answer(own[0])]
        elif own:
            sentences, plot = self._answer(own[0]), self._plot(*own, group.number, MAIN)
            if own[0]["supported"] is not None and own[0]["model"] != "common":
                sentences[-1] += f" This batch’s bound {self._meets(batch.row(0, named=True))}."
            remarks = [
                f"{plot.caption} The residuals and tables are those of this batch’s line, fitted alone."
            ]
            page = replace(
                page, plots=[replace(plot, caption=""), *page.plots[1:]], sentences=[], remarks=remarks
            )
        return replace(
            page, sections=[ReportSection("shelf_life", "", sentences, leads=True), *page.sections]
        )

    def _answer(self, study: Record, subject: str = "The study") -> list[str]:
        if study["supported"] is None:
            return ["The study has no shelf life, since it lacks a usable limit or enough results."]
        claim, batches = self.settings.claim, self._batches.filter(pl.col(STUDY) == study[STUDY])
        labels = self.subject.labels
        whose = f"of batch {cell(study['limiting_batch'])} " * (study["limiting_batch"] is not None)
        answer = f"{subject} supports a shelf life of {self._span(study['supported'])}"
        answer += "" if labels.unit(self._time) else f" (in the unit of “{labels.name(self._time)}”)"
        answer += f", against a claim of {cell(claim)}" * bool(claim)
        answer += f". The confidence bound {whose}{self._meets(study)}"
        if study["supported"] != study["shelf_life"]:
            answer += f", but results up to {self._span(batches['reached'][0])} allow no more extrapolation"
        if batches.height == 1:
            return [f"{answer}.", "This rests on one batch, where ICH asks for three."]
        tests = (study[f"{name}_p_value"] for name in ("slopes", "intercepts"))
        pooling = POOLING[study["model"]].format(*("exactly" if p is None else p_clause(p) for p in tests))
        return [
            f"{answer}.",
            f"Tested at {self.settings.pool_alpha:g}, the {batches.height} batches {pooling}.",
        ]

    def _meets(self, row: Record) -> str:
        if not row["limit"]:
            return "meets no limit"
        if row["shelf_life"] == 0:
            return f"is outside the {row['limit']} limit from the start"
        return f"meets the {row['limit']} limit at {self._span(row['shelf_life'])}"

    def _span(self, time: float) -> str:
        return self._life(time) + self.subject.labels.suffix(self._time)

    def _life(self, time: float | None) -> str:
        """Rounding never takes it up to the claim."""
        if time is None or time < (self.settings.claim or 0) <= float(f"{time:.3g}"):
            return cell(time, 7)
        return number(time, 3) if time % 1 else cell(time)

    def _products(self) -> list[Table]:
        """Where studies have two keys or more: the attribute that limits each product."""
        if len(names := list(self._keys)) < 2:
            return []
        labels, unpivot = self.subject.labels, self.run.manifest.config["data"].get("unpivot") or {}
        attribute = next(each for each in (unpivot.get("names"), "attribute", names[-1]) if each in names)
        names.remove(attribute)
        keys = [f".key {name}" for name in names]
        products = self._studies.with_columns(
            group_name(keys),
            attribute=pl.when(pl.col("limit").is_not_null()).then(group_name([f".key {attribute}"])),
            lacking=pl.col("supported").null_count().over(keys),
        ).unique(keys, keep="first", maintain_order=True)
        shown = products.head(MOST_LISTED)
        columns = [
            TableColumn(" / ".join(map(labels.name, names)), shown[NAME].to_list(), text=True),
            TableColumn("Limited by", list(map(cell, shown["attribute"])), text=True),
            *self._lives(shown),
            *[TableColumn("Studies without one", list(map(cell, shown["lacking"])))] * any(shown["lacking"]),
        ]
        note = "Among the studies in this report. " * self.run.partial + _cut(products)
        return [Table("What limits the shelf life", columns, note)]

    def _table(self) -> Table:
        shown, settings = self._studies.head(MOST_LISTED), self.settings
        title = " / ".join(map(self.subject.labels.name, self._keys))
        columns = [
            *[TableColumn(title, shown[NAME].to_list(), text=True)] * bool(title),
            TableColumn("Model", [MODELS.get(each, UNDEFINED) for each in shown["model"]], text=True),
            TableColumn("Slopes p", list(map(_p, shown["slopes_p_value"]))),
            TableColumn("Intercepts p", list(map(_p, shown["intercepts_p_value"]))),
            TableColumn("Limit", list(map(cell, shown["limit"]))),
            TableColumn("Limiting batch", list(map(cell, shown["limiting_batch"]))),
            *self._lives(shown),
        ]
        level = percent(self.run.model.level)
        method = METHOD.format(alpha=settings.pool_alpha, level=level, **dict(settings.extrapolate))
        return Table(
            "Studies, the shortest first" if title else "The study", columns, _cut(self._studies) + method
        )

    def _lives(self, studies: pl.DataFrame) -> list[TableColumn]:
        rows = studies.select("shelf_life", "supported").rows()
        return [
            figures(
                "Shelf life", ("endless" if cap and life is None else self._life(life) for life, cap in rows)
            ),
            figures("Supported", (self._life(cap) for _, cap in rows)),
        ]

    def _points(self, studies: pl.DataFrame, wanted: list[int]) -> pl.DataFrame:
        """Of each study's shortest-lived batches, and of those wanted."""
        place = pl.int_range(pl.len())
        batches = self._batches.join(studies, on=STUDY, how="semi", maintain_order="left")
        batches = batches.filter((place.over(STUDY) < MOST_BATCHES) | pl.col(GROUP).is_in(wanted))
        rows = rows_of(self.run, self.subject.groups.join(batches, on=GROUP, how="semi")).filter(USED)
        rows = rows.select(GROUP, x=pl.col(self._time), y=pl.col(".fitted") + pl.col(".resid"))
        thinned = place % (pl.len() // MOST_POINTS + 1) == 0
        return rows.collect(engine="streaming").filter(thinned.over(GROUP))

    def _plot(self, study: Record, points: pl.DataFrame, own: int | None, width: float) -> Plot:
        plot = study_plot(self._batches.filter(pl.col(STUDY) == study[STUDY]), points, study["model"], own)
        title = study[NAME] if self._keys and own is None else "The study’s lines, and the limit"
        y = response_axis(labels := self.subject.labels, self.run.model.parsed.response)
        return replace(plot, title=title, width=width, x=Axis(labels.title(self._time)), y=y)


def _p(p: float | None) -> str:
    return "< 0.0001" if p is not None and p < 1e-4 else number(p, 3)


def _cut(table: pl.DataFrame) -> str:
    cut = f"The {MOST_LISTED} shortest of {table.height:,}; the table “shelf_life” has all studies. "
    return cut * (table.height > MOST_LISTED)

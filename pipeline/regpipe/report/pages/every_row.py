"""`report.listing`: each row of the groups that have a page, with its values as they were read."""

from collections.abc import Iterator

import polars as pl

from regpipe.report.content import Table, TableColumn
from regpipe.report.groups import GROUP, NAME, PAGED, attach
from regpipe.report.numbers import cell, count, number
from regpipe.report.pages.group import response_format, row_names
from regpipe.report.sections import Subject
from regpipe.report.words.tables import figures

MOST_ROWS, ROWS_A_PART = 500_000, 3_000
SIZE = (pl.col("nobs").fill_null(0) + pl.col("n_excluded").fill_null(0)).cast(pl.Int64)


def listed_groups(groups: pl.DataFrame) -> pl.DataFrame:
    """In the order of their pages, and each whole."""
    return groups.filter(PAGED, SIZE <= MOST_ROWS).filter(SIZE.cum_sum() <= MOST_ROWS)


def unlisted(groups: pl.DataFrame) -> list[str]:
    if not (left := int(groups[PAGED].sum()) - listed_groups(groups).height):
        return []
    return [
        f"report.listing holds up to {MOST_ROWS:,} rows, so it leaves out {count(left, 'group')}. "
        "The table “augmented” has every row."
    ]


def stretches(subject: Subject) -> Iterator[list[Table]]:
    """The tables, some thousand rows at a time."""
    run, groups = subject.run, listed_groups(subject.groups)
    rows = attach(run.rows(), groups, run.keys, run.model.group_by).collect(engine="streaming")
    pages = groups.select(
        GROUP, NAME, pl.col("sigma").alias(".scatter"), pl.int_range(pl.len()).alias(".page")
    )
    rows = rows.join(pages, on=GROUP).sort(".page", ".row")
    rows = rows.with_columns(pl.col(GROUP).is_first_distinct().alias(".first"))
    for some in rows.iter_slices(ROWS_A_PART):
        yield [_table(subject, own) for own in some.partition_by(GROUP)]


def _table(subject: Subject, rows: pl.DataFrame) -> Table:
    run, labels, scatter = subject.run, subject.labels, rows[".scatter"][0]
    show = response_format(subject.shape, labels)
    columns = row_names(subject, rows.select(pl.col(r"^\.(row|id|file)$")).to_dicts())
    for each in run.manifest.data.columns:
        if each.name not in run.model.group_by and each.input_name != run.manifest.data.id_column:
            title, cells = labels.title(each.name), list(map(cell, rows[each.name]))
            columns.append(
                figures(title, cells) if each.kind == "number" else TableColumn(title, cells, True)
            )
    columns += [
        figures("Fitted", (show(each, scatter) for each in rows[".fitted"])),
        figures("Residual", map(number, rows[".resid"])),
        figures("Standardized", map(number, rows[".std_resid"])),
    ]
    for name, title in ((".censored", "Given as"), (".excluded", "Not fitted")):
        if name in rows.columns and rows[name].is_not_null().any():
            columns.append(TableColumn(title, [each or "" for each in rows[name]], text=True))
    return Table(rows[NAME][0] + ("" if rows[".first"][0] else ", continued"), columns)

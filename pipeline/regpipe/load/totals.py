"""Rows of totals. A label alone proves nothing, since Total is also a company: the figures must add up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from regpipe.load.column import Column
from regpipe.load.headers import LINE
from regpipe.load.source import Source, UnsettledError, quoted
from regpipe.load.spool import Piece

SUMS = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|zwischensumme|totaal|totale|somme|suma"
MEANS = r"average|avg|mean|mittelwert|moyenne"
PLAIN = rf"(?i)^\s*(?:{SUMS}|{MEANS}):?\s*$"
LABEL = rf"{PLAIN}|^\s*(?:{SUMS})[ :(].{{0,40}}$|^.{{1,40}} total\s*$"
SEARCHED_ROWS = 100_000  # further down, only the last rows and columns that have had a label are searched
NO_LABELS = pl.DataFrame(schema={LINE: pl.Int64, "column": pl.String, "label": pl.String})


class Totals:
    """The rows of one input that may be totals."""

    def __init__(self, source: Source) -> None:
        self._source, self._last = source, 0
        self.suspects = NO_LABELS
        self._figures: list[pl.DataFrame] = []
        self._carried: dict[str, tuple[float, int]] = defaultdict(lambda: (0.0, 0))

    def observe(self, piece: Piece, rows_above: int = 0) -> None:
        labelled = set(self.suspects["column"].unique())
        for cells in piece.frame:
            if cells.dtype == pl.String and cells.name not in piece.plain:
                searched = len(cells) if cells.name in labelled else max(0, SEARCHED_ROWS - rows_above)
                if cells.head(searched).str.contains(LABEL).any():
                    found = piece.frame.filter(cells.str.contains(LABEL)).select(
                        LINE,
                        column=pl.lit(cells.name),
                        label=pl.nth(piece.frame.get_column_index(cells.name)),
                    )
                    self.suspects = pl.concat(
                        [self.suspects, found.with_columns(pl.col("label").str.strip_chars())]
                    )

    def close(self, tail: Piece, measures: Mapping[str, Column], known: Iterable[str]) -> None:
        """`tail` is the last rows; `known` the labels that `where` speaks of, which are left to it."""
        self.observe(tail)
        self._last = tail.lines[-1]
        figures = [_figures(tail, name, column) for name, column in measures.items()]
        large = [each[-1] >= 0.999 * float(each[:-1].sum()) > 0 for each in figures if each[-1] is not None]
        if large and all(large) and tail.frame.height > 3:
            unlabelled = pl.DataFrame([(self._last, "", "")], NO_LABELS.schema, orient="row")
            self.suspects = pl.concat([self.suspects, unlabelled])
        self.suspects = (
            self.suspects.unique(LINE, keep="first", maintain_order=True)
            .filter(~pl.col("label").is_in(list(known)), pl.col(LINE) <= self._last)
            .sort(LINE)
        )

    def add_up(self, piece: Piece, measures: Mapping[str, Column]) -> None:
        """Note each suspect's figures, with the sum and count of the other rows above it."""
        is_suspect = piece.lines.is_in(self.suspects[LINE].implode())
        for name, column in measures.items():
            values = _figures(piece, name, column)
            others, (total, count) = values.set(is_suspect, None), self._carried[name]
            totals = others.fill_null(0).cum_sum() + total
            counts = others.is_not_null().cast(pl.Int64).cum_sum() + count
            self._carried[name] = (totals[-1], counts[-1])
            rows = pl.DataFrame({LINE: piece.lines, "value": values, "total": totals, "count": counts})
            self._figures.append(rows.filter(is_suspect).with_columns(measure=pl.lit(name)))

    def judge(self, columns: Mapping[str, Column]) -> pl.DataFrame:
        """The suspects that are totals. One that cannot be told from data gets a notice, or stops the run."""
        line, label, column = pl.col(LINE), pl.col("label"), pl.col("column")
        keys = [name for name, each in columns.items() if each.role == "key"]
        typed = [name for name, each in columns.items() if each.family != "text" and not each.is_label]
        is_plain, is_alone = label.str.contains(PLAIN), pl.len().over("column", "label") == 1
        # Subtotals come in sets, and all of a set add up. One row that does may do so by chance.
        kind = (column, label.str.contains(rf"(?i)^({MEANS})").alias("mean"))
        proven = pl.col("adds_up").all().over(kind) & (
            is_plain | (pl.len().over(kind) > 1) | (line == self._last)
        )
        judged = (
            self.suspects.join(self._adds_up(), on=LINE, how="left", maintain_order="left")
            .with_columns(pl.col("adds_up").fill_null(False))
            .filter(is_alone | ~column.is_in(keys))  # else a group of its own, which spoils no other
            .with_columns(
                is_total=proven | (is_plain & (column.is_in(typed) | (is_alone & pl.col("adds_up"))))
            )
        )
        doubtful = judged.filter(~pl.col("is_total"), is_plain, is_alone | label.str.contains("(?i)sub"))
        for at, name, text in doubtful.select(line, column, label).tail(1).rows():
            problem = (
                f"{self._source.place(at)} has {quoted(text)} in {name}, but does not add up the rows above."
            )
            advice = f"If it is a total, leave it out with where = \"`{name}` IS DISTINCT FROM '{text}'\""
            if name not in keys and at == self._last:
                raise UnsettledError(f'{problem}\n{advice} under [data]; if it is data, set totals = "keep".')
            self._source.notices.append(f"{problem} It was read as data. {advice}.")
        return judged.filter("is_total")

    def _adds_up(self) -> pl.DataFrame:
        if not self._figures:
            return self.suspects.select(LINE, adds_up=False)
        value, label = pl.col("value"), pl.col("label")

        def matches(total: pl.Expr, count: pl.Expr, fewest: int) -> pl.Expr:
            # Only a label excuses figures that were rounded.
            is_sum = (value - total).abs() <= pl.when(label == "").then(1e-9).otherwise(1e-3) * value.abs()
            is_mean = label.str.contains(PLAIN) & ((value - total / count).abs() <= 2e-3 * value.abs())
            return (count >= fewest) & (value != 0) & (is_sum | is_mean)

        total, count = pl.col("total"), pl.col("count")
        since = [(each - each.shift(fill_value=0)).over("measure") for each in (total, count)]
        return (
            pl.concat(self._figures)
            .join(self.suspects, on=LINE, maintain_order="left")
            .with_columns(matches=matches(total, count, 2) | matches(since[0], since[1], 1))
            .filter(value.is_not_null())
            .group_by(LINE)
            .agg(
                adds_up=pl.when(label.first() == "")
                .then(pl.col("matches").all())
                .otherwise(pl.col("matches").any())
            )
        )


def _figures(piece: Piece, name: str, column: Column) -> pl.Series:
    return column.convert(piece.source, piece.cells(name), piece.plain.get(name))[0].cast(pl.Float64)

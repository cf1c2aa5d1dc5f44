"""Rows of totals. A label alone proves nothing, since Total is also a company: the figures must add up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from regpipe.load.cells.column import Column
from regpipe.load.sheet.headers import LINE
from regpipe.load.source import Source, UnsettledError, quoted
from regpipe.load.spool import Piece

SUMS = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|zwischensumme|totaal|totale|somme|suma"
MEANS = r"average|avg|mean|mittelwert|moyenne"
PLAIN = rf"(?i)^ *(?:{SUMS}|{MEANS}):? *$"
LABEL = rf"{PLAIN}|^ *(?:{SUMS})[ :(]|. total *$|^ *(?:overall|all(?: [a-z]+)?):? *$"
STATISTIC = (
    r"(?i)^[ %]*(?:n|count|median|min|minimum|max|maximum|range|iqr|r?s\.?d|s\.?e\.?m?|c\.?v|var|variance|std"
    r"|(?:std?|standard)\.? ?(?:dev|deviation|err|error))[ .:(%)]*$"
)
MOST_FOOT_ROWS = 6
SEARCHED_ROWS = 100_000  # further down, only the last rows and columns that have had a label are searched
FEWEST_UNLABELLED = 5  # fewer rows may add up to the next by chance
NO_LABELS = pl.DataFrame(schema={LINE: pl.Int64, "column": pl.String, "label": pl.String})


class Totals:
    """The rows of one input that may be totals."""

    def __init__(self, source: Source) -> None:
        self._source, self._last = source, 0
        self._suspects = NO_LABELS
        self._statistics: list[int] = []  # the lines of SD, Min and the like, beside a total at the foot
        self._last_lines: list[int] = []
        self._figures: list[pl.DataFrame] = []
        self._carried: dict[str, tuple[float, int]] = defaultdict(lambda: (0.0, 0))

    def observe(self, piece: Piece, rows_above: int = 0) -> None:
        text = pl.DataFrame(
            [each for each in piece.frame if each.dtype == pl.String and each.name not in piece.plain]
        )
        names = set(self._suspects["column"].unique()) if self._suspects.height else set()
        if rows_above < SEARCHED_ROWS:
            searched = text.head(SEARCHED_ROWS - rows_above)
            names |= {each.name for each in searched.select(pl.all().str.contains(LABEL).any()) if each[0]}
        for name in (name for name in text.columns if name in names):
            cells = piece.cells(name)
            found = pl.DataFrame({LINE: piece.lines, "column": name, "label": cells.str.strip_chars()})
            self._suspects = pl.concat([self._suspects, found.filter(cells.str.contains(LABEL))])

    def has_suspects(self, tail: Piece, measures: Mapping[str, Column], known: Iterable[str]) -> bool:
        """`tail` is the last rows; `known` the labels that `where` speaks of, which are left to it."""
        self.observe(tail)
        self._last, self._last_lines = tail.lines[-1], tail.lines.tail(MOST_FOOT_ROWS + 1).to_list()
        if self._suspects.height:
            self._find_statistics(tail)
        if tail.frame.height > 3 and any(_dwarfs(_figures(tail, *each)) for each in measures.items()):
            unlabelled = pl.DataFrame([(self._last, "", "")], NO_LABELS.schema, orient="row")
            self._suspects = pl.concat([self._suspects, unlabelled])
        if self._suspects.height:
            self._suspects = (
                self._suspects.unique(LINE, keep="first", maintain_order=True)
                .filter(~pl.col("label").is_in(list(known)), pl.col(LINE) <= self._last)
                .sort(LINE)
            )
        return not self._suspects.is_empty()

    def _find_statistics(self, tail: Piece) -> None:
        named = tail.frame.select(pl.any_horizontal(False, pl.col(pl.String).str.contains(STATISTIC)))
        is_label = tail.lines.is_in(self._suspects[LINE].implode())
        at_foot = (is_label | named.to_series()).fill_null(False).cum_min(reverse=True)
        if (at_foot & is_label).any():
            self._last = tail.lines.filter(is_label)[-1]
            self._statistics = tail.lines.filter(at_foot & ~is_label).to_list()

    def add_up(self, piece: Piece, measures: Mapping[str, Column]) -> None:
        """Note each suspect's figures, with the sum and count of the other rows above it."""
        is_suspect = piece.lines.is_in(self._suspects[LINE].implode())
        for name, column in measures.items():
            values, (total, count) = _figures(piece, name, column), self._carried[name]
            others = values.set(is_suspect | piece.lines.is_in(self._statistics), None)
            totals = others.fill_null(0).cum_sum() + total
            counts = others.is_not_null().cast(pl.Int64).cum_sum() + count
            self._carried[name] = (totals[-1], counts[-1])
            rows = pl.DataFrame({LINE: piece.lines, "value": values, "total": totals, "count": counts})
            self._figures.append(rows.filter(is_suspect).with_columns(measure=pl.lit(name)))

    def judge(self, columns: Mapping[str, Column]) -> tuple[list[int], str]:
        """The lines of the totals, and the first one's label."""
        line, label, column, adds_up = map(pl.col, (LINE, "label", "column", "adds_up"))
        keys = [name for name, each in columns.items() if each.role == "key"]
        typed = [name for name, each in columns.items() if each.family != "text" and not each.is_label]
        is_plain, is_alone = label.str.contains(PLAIN), pl.len().over(column, label) == 1
        # Subtotals come in sets. One row with a vague label may add up by chance, unless it is the last.
        in_a_set = (adds_up.sum() > pl.max_horizontal(1, pl.len() // 2)).over(column)
        convincing = (
            pl.when(label == "")
            .then(pl.col("count") >= FEWEST_UNLABELLED)
            .otherwise(is_plain | in_a_set | (line == self._last))
        )
        judged = (
            self._with_sums()
            .filter(is_alone | ~column.is_in(keys))  # else a group of its own, which spoils no other
            .with_columns(
                is_total=(adds_up.all().over(column, label) & convincing) | (is_plain & column.is_in(typed)),
                is_foot=is_alone & (line == self._last),
                is_plain=is_plain & (is_alone | ~label.str.contains(rf"(?i)^({MEANS})")),
            )
        )
        doubtful = judged.filter(
            ~pl.col("is_total"), pl.col("is_plain") | ("is_foot" & (adds_up | (label != "")))
        )
        for row in doubtful.tail(1).iter_rows(named=True):
            self._doubt(row[LINE], row["column"], row["label"], row["is_foot"] and row["is_plain"], keys)
        found = judged.filter("is_total")
        lines = found[LINE].to_list()
        lines += self._statistics if self._last in lines else []
        follow_their_rows = pl.col("count").min() > 0
        for row in found.filter(follow_their_rows).tail(1).filter(is_plain).iter_rows(named=True):
            below = [each for each in self._last_lines if each > row[LINE] and each not in lines]
            if below and row[LINE] in self._last_lines:
                self._doubt_rows_below(row[LINE], row["column"], row["label"], keys)
        return lines, found["label"][0] if lines else ""

    def _doubt_rows_below(self, line: int, name: str, label: str, keys: list[str]) -> None:
        """The few rows that end a table below its total are more often statistics than data."""
        problem = (
            f"{self._source.place(line)} is a row of totals ({quoted(label)}), and a few rows follow it."
        )
        advice = (
            f"Remove the rows that are not data, or name them all under [data], as in "
            f"where = \"`{name}` NOT IN ('{label}', '...')\"."
        )
        if name not in keys:
            raise UnsettledError(f"{problem}\n{advice}")
        self._source.notices.append(f"{problem} Those were read as data. {advice}")

    def _doubt(self, line: int, name: str, label: str, is_likely: bool, keys: list[str]) -> None:
        """A row that cannot be told from data gets a notice, or stops the run if it would spoil a fit."""
        problem, remedy = "is the sum of the rows above", "remove it"
        if label:
            problem = f"has {quoted(label)} in {name}, but does not add up the other rows"
            literal = label.replace("'", "''")
            remedy = f"set where = \"`{name}` IS DISTINCT FROM '{literal}'\" under [data]"
        problem = f"{self._source.place(line)} {problem}."
        advice = f'If it is a total, {remedy}; if it is data, set totals = "keep".'
        if is_likely and name not in keys:
            raise UnsettledError(f"{problem}\n{advice}")
        self._source.notices.append(f"{problem} It was read as data. {advice}")

    def _with_sums(self) -> pl.DataFrame:
        """Whether each suspect holds a sum, or only means: of all rows, or of those up to a neighbour."""
        if not self._figures:
            return self._suspects.with_columns(adds_up=False, count=0)
        value, is_labelled, measure = pl.col("value"), pl.col("label") != "", pl.col("measure")

        def spans(name: str, place: int) -> list[pl.Expr]:
            above = pl.col(name)
            whole = measure.replace_strict({each: ends[place] for each, ends in self._carried.items()})
            before, after = above.shift(fill_value=0).over(measure), above.shift(-1).over(measure)
            return [whole, above, above - before, after.fill_null(whole) - above]

        verdicts = []
        for total, count in zip(spans("total", 0), spans("count", 1), strict=True):
            # Only a label excuses figures that were rounded.
            slack = pl.when(is_labelled).then(1e-3).otherwise(1e-9) * value.abs()
            is_sum = (count > 1) & (value != 0) & ((value - total).abs() <= slack)
            is_mean = (count > 0) & ((value - total / count).abs() <= 2e-3 * value.abs())
            verdicts.append((is_sum, is_mean))
        figures = (
            pl.concat(self._figures)
            .join(self._suspects, on=LINE, maintain_order="left")
            .with_columns(
                **{f"sum{n}": is_sum for n, (is_sum, _) in enumerate(verdicts)},
                **{f"mean{n}": is_mean for n, (_, is_mean) in enumerate(verdicts)},
            )
            .drop_nulls("value")
        )
        labelled = is_labelled.first()
        adds_up = (
            pl.when(labelled).then(sums.any() | means.all()).otherwise(sums.any() & (sums | means).all())
            for sums, means in ((pl.col(f"sum{n}"), pl.col(f"mean{n}")) for n in range(len(verdicts)))
        )
        by_line = figures.group_by(LINE).agg(pl.col("count").max(), adds_up=pl.any_horizontal(adds_up))
        return self._suspects.join(by_line, on=LINE, how="left", maintain_order="left").with_columns(
            pl.col("adds_up").fill_null(False)
        )


def _figures(piece: Piece, name: str, column: Column) -> pl.Series:
    return column.convert(piece.source, piece.cells(name), piece.plain.get(name))[0].cast(pl.Float64)


def _dwarfs(figures: pl.Series) -> bool:
    """Whether the last figure is large enough to be the sum of them all, and of more above."""
    *above, last = figures.to_list()
    return bool(last) and abs(last) >= 0.999 * abs(sum(filter(None, above))) > 0

"""Rows of totals and statistics. A label alone proves nothing, since Total is also a company.

A labelled row is left out if its figures are the sums, means or SDs of the rows beside it, above it or in the
whole input. Labelled rows that adjoin it, such as `n` and `Max`, go with it.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np
import numpy.typing as npt
import polars as pl

from regpipe.load.cells.column import InputColumn
from regpipe.load.sheet.headers import LINE
from regpipe.load.source import AttentionNotice, Source, UnsettledError, quoted
from regpipe.load.spool import Piece

Floats = npt.NDArray[np.float64]

SUMS = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|zwischensumme|totaal|totale|somme|suma"
MEANS = r"average|avg|mean|mittelwert|durchschnitt|moyenne|média|promedio|gemiddelde"
DEVIATION = r"(?:std?|standard)\.? ?(?:dev|deviation)|stabw"
OTHERS = r"median|minimum|maximum|iqr|rsd|s\.?e\.?m|variance|(?:std?|standard)\.? ?err(?:or)?"
LOOSE = r"overall|all(?: [a-z]+)?|ave\.?|x̄|ø"
PLAIN = rf"(?i)^ *(?:{SUMS}|{MEANS})[.:]? *$"
SPREAD = rf"(?i)(?:^| )(?:s\.?d|std|{DEVIATION})[ .:]*$"
VAGUE = rf"^ *(?:{SUMS}|{MEANS})[ :(_]|. (?:total|mean|average) *$|^ *(?:{LOOSE}):? *$"
SURE = rf"(?i)^[ %]*(?:mean|sub-? ?total|{DEVIATION})[ .:(%)]*$"  # nobody's name
STATISTIC = rf"(?i)^[ %]*(?:{OTHERS})[ .:(%)]*$"
LABEL = f"{PLAIN}|{SPREAD}|{VAGUE}|{SURE}|{STATISTIC}|(?-i:^M(?:in|IN)$)"
COMPANION = r"(?i)^[ %]*(?:n|count|max|range|s\.?e\.?|c\.?v|var)[ .:(%)]*$"  # only beside another label
MOST_FOOT_ROWS = 6
SHORT_TABLE = 10_000  # rows
SEARCHED_ROWS = 100_000  # further down, only the last rows and columns that have had a label are searched
FEWEST_UNLABELLED = 5  # fewer rows may add up to the next by chance
NO_LABELS = pl.DataFrame(schema={LINE: pl.Int64, "column": pl.String, "label": pl.String})

line, label, column = pl.col(LINE), pl.col("label"), pl.col("column")


class SummaryRows:
    """The rows of one input that may sum up others."""

    def __init__(self, source: Source) -> None:
        self._source, self._suspects = source, NO_LABELS
        self._last_lines: list[int] = []
        self._nameless: list[int] = []  # the few rows of a short table that lack its first text
        self._wholes: dict[str, float] = {}  # each column's sum; NaN unless it holds bare numbers only
        self._figures: dict[str, Floats] = {}  # by measure: each suspect's
        self._sums: dict[str, Floats] = {}  # the count, sum and sum of squares of each stretch between them

    def observe(self, piece: Piece, rows_above: int = 0) -> None:
        text = [name for name, dtype in piece.frame.schema.items() if dtype == pl.String]
        labelled = set(self._suspects["column"].unique()) if self._suspects.height else set()
        for name in (name for name in text if name not in piece.casts):
            cells = piece.cells(name)
            searched = cells.head(max(0, SEARCHED_ROWS - rows_above))
            if name in labelled or searched.str.contains(LABEL).any():
                found = pl.DataFrame({LINE: piece.lines, "column": name, "label": cells.str.strip_chars()})
                self._suspects = pl.concat(
                    [self._suspects, found.filter(label.str.contains(f"{LABEL}|{COMPANION}"))]
                )

    def note_sums(self, piece: Piece) -> None:
        for cells in piece.frame:
            cast = piece.casts.get(cells.name)
            values = cast.values if cast and not cast.has_rival else cells
            whole = values.cast(pl.Float64).sum() if values.dtype.is_numeric() else math.nan
            self._wholes[cells.name] = self._wholes.get(cells.name, 0) + float(whole)

    def note_nameless(self, piece: Piece) -> None:
        names = next(
            (each for each in piece.frame if each.dtype == pl.String and each.name not in piece.casts), None
        )
        if names is not None and len(names) < SHORT_TABLE and 0 < 3 * names.null_count() <= len(names):
            self._nameless = piece.lines.filter(names.is_null()).to_list()

    def has_suspects(self, tail: Piece, measures: Mapping[str, InputColumn], known: Collection[str]) -> bool:
        """`tail` is the last rows; `known` the labels that are left to the config's SQL."""
        if self._source.rows > SEARCHED_ROWS:
            self.observe(tail)
        self._last_lines = tail.lines.tail(MOST_FOOT_ROWS + 1).to_list()
        suspects = self._suspects
        unlabelled = [] if suspects.height else list(self._nameless)
        if tail.frame.height > 3 and any(self._may_end_in_sum(tail, each) for each in measures.values()):
            unlabelled.append(self._last_lines[-1])
        if unlabelled:
            suspects = pl.concat([suspects, pl.DataFrame({LINE: unlabelled, "column": "", "label": ""})])
        if suspects.height:
            self._suspects = (
                suspects.unique(LINE, keep="first", maintain_order=True)
                .filter(line <= self._last_lines[-1], 3 * pl.len().over(column) <= 2 * self._source.rows)
                .sort(LINE)
                .with_columns(block=(line.diff() > 1).fill_null(False).cum_sum())
                .filter((~label.str.contains(COMPANION)).any().over("block"))
                .with_columns(is_known=label.is_in(list(known)))
            )
        return bool(self._suspects.height) and not self._suspects["is_known"].all()

    def _may_end_in_sum(self, tail: Piece, measure: InputColumn) -> bool:
        """Whether the last figure is half of the column's sum or, where that is not known, large enough."""
        *above, last = _figures(tail, measure).to_list()
        whole = self._wholes.get(measure.own, math.nan)
        settings = self._source.settings
        if math.isfinite(whole) and not (
            self._suspects.height or self._nameless or settings.scale or settings.missing
        ):
            return bool(last) and math.isclose(2 * last, whole, rel_tol=1e-6)
        return bool(last) and abs(last) >= 0.999 * abs(sum(filter(None, above))) > 0

    def add_up(self, piece: Piece, measures: Mapping[str, InputColumn]) -> None:
        suspects, lines = self._suspects[LINE].to_numpy(), piece.lines.to_numpy()
        stretch, is_suspect = np.searchsorted(suspects, lines), np.isin(lines, suspects)
        for name, measure in measures.items():
            values = _figures(piece, measure).to_numpy()
            self._figures.setdefault(name, np.full(len(suspects), np.nan))[stretch[is_suspect]] = values[
                is_suspect
            ]
            counted = ~is_suspect & (np.abs(values) < 1e100)
            sums = self._sums.setdefault(name, np.zeros((3, len(suspects) + 1)))
            for power in range(3):
                sums[power] += np.bincount(stretch[counted], values[counted] ** power, len(suspects) + 1)

    def judge(self, columns: Mapping[str, InputColumn]) -> tuple[list[int], str]:
        """The lines to leave out, and the first one's label."""
        keys = [name for name, each in columns.items() if each.role == "key"]
        typed = [name for name, each in columns.items() if each.family != "text" and not each.is_label]
        adds_up, is_total, is_plain = pl.col("adds_up"), pl.col("is_total"), label.str.contains(PLAIN)
        is_alone, is_foot = (
            pl.len().over(column, label) == 1,
            (line == self._last_lines[-1]).any().over("block"),
        )
        # Subtotals come in sets. One row with a vague label may add up by chance, unless it is the last.
        in_a_set = (adds_up.sum() > pl.max_horizontal(1, pl.len() // 2)).over(column)
        convincing = (
            pl.when(label == "")
            .then(line.is_in(self._nameless) | (pl.col("count") >= FEWEST_UNLABELLED))
            .otherwise(is_plain | in_a_set | is_foot)
        )
        is_statistic = label.str.contains(f"{COMPANION}|{SPREAD}|{STATISTIC}|^min$")
        # A key that recurs is a group, which spoils no other, unless it is plainly the others' statistic.
        is_summary = adds_up.all().over(column, label) & label.str.contains(f"{SURE}|{SPREAD}")
        is_group = (
            column.is_in(keys) & ~is_alone & ~(is_summary | (is_statistic & is_summary.any().over("block")))
        )
        judged = (
            self._with_sums()
            .filter(~is_group, ~pl.col("is_known"))
            .with_columns(
                is_total=((adds_up.all().over(column, label) | (adds_up & (label == ""))) & convincing)
                | (is_plain & column.is_in(typed))
            )
            .with_columns(
                is_total=is_total | (is_total.any().over("block") & is_statistic),
                # Too like a summary to be read as data: by its place, its figures, its label or its company.
                is_likely=(
                    (is_plain | label.str.contains(STATISTIC)) & is_alone & (is_foot | pl.col("is_near"))
                )
                | (
                    ~column.is_in(list(columns))
                    & (pl.col("count") > 1)
                    & (
                        label.str.contains(SURE)
                        | (
                            is_statistic
                            & ((is_plain | is_statistic).sum() > 1).over("block")
                            & (is_alone | is_plain.any().over("block"))
                        )
                    )
                ),
                is_doubtful=(is_plain & (is_alone | ~label.str.contains(rf"(?i)^({MEANS})")))
                | (is_foot & is_alone & ~is_statistic & (adds_up | (label != ""))),
            )
        )
        doubts = judged.filter(~is_total, pl.col("is_likely") | pl.col("is_doubtful"))
        for row in doubts.sort("is_likely", LINE).tail(1).iter_rows(named=True):
            self._doubt(
                row[LINE], row["column"], row["label"], row["is_likely"] and row["column"] not in keys
            )
        found = judged.filter(is_total)
        lines, leaders = found[LINE].to_list(), found.filter(~is_statistic, pl.col("above").min() > 0)
        for row in leaders.tail(1).filter(is_plain, line.is_in(self._last_lines)).iter_rows(named=True):
            if any(each > row[LINE] and each not in lines for each in self._last_lines):
                problem = f"is a row of totals ({quoted(row['label'])}), and a few rows follow it."
                advice = f'Set last_line = {row[LINE]} if the table ends there, or else totals = "keep".'
                self._speak(f"{self._source.place(row[LINE])} {problem}", advice, row["column"] not in keys)
        return lines, found["label"][0] if lines else ""

    def _doubt(self, line: int, name: str, label: str, stops: bool) -> None:
        problem, remedy = "is the sum of the rows above", f"set last_line = {line - 1}"
        if label:
            problem = f"has {quoted(label)} in {name}, but does not add up the other rows"
            literal = label.replace("'", "''")
            remedy = f"set where = \"`{name}` IS DISTINCT FROM '{literal}'\""
        advice = f'Under [data]: if it sums up other rows, {remedy}; if it is data, set totals = "keep".'
        self._speak(f"{self._source.place(line)} {problem}.", advice, stops)

    def _speak(self, problem: str, advice: str, stops: bool) -> None:
        if stops:
            raise UnsettledError(f"{problem}\n{advice}")
        self._source.notices.append(AttentionNotice(f"{problem} Such rows were read as data. {advice}"))

    def _with_sums(self) -> pl.DataFrame:
        suspects = self._suspects.with_row_index("n").with_columns(
            before=pl.col("n").min().over("block"), after=pl.col("n").max().over("block") + 1
        )
        if not self._figures:
            return suspects.with_columns(adds_up=False, is_near=False, count=0, above=0)
        figures, sums = (np.array(list(each.values())) for each in (self._figures, self._sums))
        running = sums.cumsum(axis=2)
        above, whole = running[..., :-1], running[..., [-1] * suspects.height]
        # South Dakota counts in the total of the states.
        may_be_data = ~suspects["label"].str.contains(PLAIN).to_numpy() & ~np.isnan(figures)
        may_be_data &= np.abs(figures) < 1e100
        others = np.stack(
            [np.where(may_be_data, figures, 0) ** power * may_be_data for power in range(3)], axis=1
        )
        beside = [sums[..., suspects["before"]], sums[..., suspects["after"]]]
        spans = [*beside, above, whole, above + others.cumsum(axis=2) - others]
        count, total, squares = np.array(spans).transpose(2, 0, 1, 3)  # each by span, measure and suspect
        labels, is_empty, size = suspects["label"], np.isnan(figures), np.abs(figures)
        is_labelled, is_spread = (labels != "").to_numpy(), labels.str.contains(SPREAD).to_numpy()
        with np.errstate(all="ignore"):
            # Only a label excuses figures that were rounded.
            last_digit = np.select(
                [figures.round(n) == figures for n in range(4)], [10.0**-n for n in range(4)]
            )
            slack = np.maximum(2e-3 * size, np.where(last_digit <= size / 10, 0.501 * last_digit, 0))
            off = np.where((count > 1) & (size > 0), np.abs(figures - total) / size, np.inf)
            is_sum, is_mean = (
                off <= np.where(is_labelled, 1e-3, 1e-9),
                np.abs(figures - total / count) <= slack,
            )
            spread = np.maximum(squares - total**2 / count, 0)
            is_sd = np.any([np.abs(figures - np.sqrt(spread / (count - n))) <= slack for n in (0, 1)], axis=0)
        adds_up = np.where(
            is_labelled,
            np.where(is_spread, (is_sd | is_empty).all(1), is_sum.any(1) | (is_mean | is_empty).all(1)),
            is_sum.any(1) & (is_sum | is_mean | is_empty).all(1),
        )
        return suspects.with_columns(
            adds_up=pl.Series(adds_up.any(0) & ~is_empty.all(0)) & ~labels.str.contains(COMPANION),
            is_near=pl.Series(((off < 0.1) & (count > 2) | is_empty).all(1).any(0) & ~is_empty.all(0)),
            count=pl.Series(count[3].max(0)),
            above=pl.Series(count[2].max(0)),
        )


def _figures(piece: Piece, column: InputColumn) -> pl.Series:
    return column.convert(piece.source, piece.cells(column.own), piece.casts.get(column.own)).values.cast(
        pl.Float64
    )

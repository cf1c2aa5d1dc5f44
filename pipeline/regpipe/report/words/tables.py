"""A group's tables, as text. Pages and `regpipe summary` share them."""

from collections.abc import Iterable, Sequence

from regpipe.config.model import ModelConfig
from regpipe.report.content import Table, TableColumn
from regpipe.report.groups import Record
from regpipe.report.numbers import (
    UNDEFINED,
    aligned,
    count,
    number,
    p_value,
    percent,
    stars,
    within,
)

STAR_LEGEND = "*** p < 0.001   ** p < 0.01   * p < 0.05   . p < 0.1".replace("   ", "\N{EM SPACE}")
QUANTILES = ["Minimum", "Lower quartile", "Median", "Upper quartile", "Maximum"]


def figures(title: str, cells: Iterable[str]) -> TableColumn:
    """Quantities of one kind, with their decimal points in line."""
    return TableColumn(title, aligned(list(cells)))


def pairs(title: str, rows: Sequence[tuple[str, str]]) -> Table:
    names, values = zip(*rows, strict=True)
    return Table(title, [TableColumn("", list(names), text=True), TableColumn("", list(values))])


def error_kind(model: ModelConfig) -> str:
    match model.standard_errors:
        case "classical":
            return "Huber’s" if model.is_huber else "classical"
        case "cluster":
            return f"clustered by {model.cluster}"
        case "newey-west":
            return "Newey-West" + ("" if model.lags is None else f", {count(model.lags, 'lag')}")
    return f"{model.standard_errors}, robust to unequal spread"


def coefficients(rows: list[Record], model: ModelConfig, adjusted: bool = False) -> Table:
    def estimates(title: str, name: str) -> TableColumn:
        return figures(title, (within(row[name], row["std_error"]) for row in rows))

    level = percent(model.level)
    columns = [
        TableColumn("Term", [row["term"] for row in rows], text=True),
        estimates("Estimate", "estimate"),
        figures("Std. error", (number(row["std_error"]) for row in rows)),
        estimates(f"{level} low", "conf_low"),
        estimates(f"{level} high", "conf_high"),
        figures("t", (number(row["statistic"]) for row in rows)),
        *_p_columns(rows),
        *([TableColumn("Adjusted p", [p_value(row["p_adjusted"]) for row in rows])] if adjusted else []),
    ]
    notes = [
        f"Standard errors: {error_kind(model)}.",
        reference_levels(rows),
        "Adjusted p allows for the number of groups." if adjusted else "",
        STAR_LEGEND,
    ]
    return Table("Coefficients", columns, " ".join(filter(None, notes)))


def reference_levels(rows: list[Record]) -> str:
    named = dict.fromkeys(row["reference"] for row in rows if row["reference"] is not None)
    # An interaction's reference only joins those of its factors.
    levels = [each for each in named if ":" not in each or not set(each.split(":")) <= set(named)]
    return f"Reference level{'s' * (len(levels) > 1)}: {', '.join(levels)}." if levels else ""


def anova(rows: list[Record], model: ModelConfig) -> Table:
    def tested(column: str) -> list[str]:
        return ["" if row is rows[-1] else number(row[column]) for row in rows]

    p_values, marks = _p_columns(rows[:-1])
    columns = [
        TableColumn("Term", [row["term"] for row in rows], text=True),
        TableColumn("df", [whole(row["df"]) for row in rows]),
        figures("Sum of squares", (number(row["sumsq"]) for row in rows)),
        figures("Mean square", (number(row["meansq"]) for row in rows)),
        figures("F", tested("statistic")),
        TableColumn("p", [*p_values.cells, ""]),
        TableColumn("", [*marks.cells, ""], text=True),
    ]
    kind = "sequential" if model.standard_errors == "classical" else "sequential, with classical errors"
    return Table(f"Analysis of variance ({kind})", columns)


def fit(glance: Record, model: ModelConfig) -> Table:
    if model.is_huber:
        return pairs("Huber fit", [(f"Scale, {whole(glance['df_residual'])} df", number(glance["sigma"]))])
    centred = "" if model.parsed.intercept else " (uncentred)"
    rows = [
        (f"Sigma, {whole(glance['df_residual'])} df", number(glance["sigma"])),
        (f"R²{centred}", r_squared(glance["r_squared"])),
        ("Adjusted R²", r_squared(glance["adj_r_squared"])),
    ]
    if glance["df"]:
        rows += [(f_name(glance, model), number(glance["statistic"])), ("p", p_value(glance["p_value"]))]
    return pairs("Fit", rows if model.parsed.terms else rows[:1])


def f_name(glance: Record, model: ModelConfig) -> str:
    if model.standard_errors == "cluster":  # its second df comes from the clusters
        return f"Wald F, {whole(glance['df'])} df"
    test = "F" if model.standard_errors == "classical" else "Wald F"
    return f"{test}, {whole(glance['df'])} and {whole(glance['df_residual'])} df"


def r_squared(value: float | None) -> str:
    """A calibration's 0.999996 must not read as 1.000."""
    return number(value) if value is None or not 0.999 < value < 1 - 1e-12 else within(value, 1 - value)


def residual_quantiles(quartiles: list[float], model: ModelConfig) -> Table:
    title = "Weighted residuals" if model.weights else "Residuals"
    return pairs(title, list(zip(QUANTILES, aligned([number(each) for each in quartiles]), strict=True)))


def whole(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:,.0f}"


def _p_columns(rows: list[Record]) -> tuple[TableColumn, TableColumn]:
    return (
        TableColumn("p", [p_value(row["p_value"]) for row in rows]),
        TableColumn("", [stars(row["p_value"]) for row in rows], text=True),
    )

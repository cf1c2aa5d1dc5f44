"""The tables on a run's page."""

import math
from dataclasses import dataclass

import polars as pl

from regpipe.analyses.calibration import CONTROL_LEVELS, AcceptanceRules, CalibrationConfig
from regpipe.config.model import ModelConfig
from regpipe.report.content import Table, TableColumn
from regpipe.report.groups import Record
from regpipe.report.numbers import MINUS, UNDEFINED, cell, number, percent
from regpipe.report.words.labels import Labels
from regpipe.report.words.tables import figures, pairs

MOST_LISTED = 400
RESULTS = {True: "passes", False: "FAILS", None: ""}


@dataclass(frozen=True)
class RunTables:
    run: Record  # its rows of `calibration` and `verdicts`
    settings: CalibrationConfig
    model: ModelConfig
    labels: Labels

    def criteria(self, rules: AcceptanceRules) -> Table:
        run, within = self.run, f"within {rules.tolerance:g}%"

        def share(ok: str, of: str) -> str:
            return f"{run[ok]} of {run[of]} ({100 * run[ok] / run[of]:.3g}%)"

        standards = f"Standards {within} ({rules.at_lowest:g}% at the lowest level)"
        rows = {
            "few_standards": (standards, share("standards_ok", "standards"), percent(rules.standards)),
            "few_levels": ("Levels at which half the standards pass", run["levels_ok"], rules.levels),
        }
        if run["controls"]:
            weakest = as_typed(run["weakest"]) + self.labels.suffix(self.model.parsed.predictor_columns[0])
            rows["few_controls"] = f"Controls {within}", share("controls_ok", "controls"), "two thirds"
            rows["weak_level"] = (
                f"Controls at {weakest}, their weakest",
                share("weakest_ok", "weakest_of"),
                "half",
            )
        if run["controls"] and run["narrowed"]:
            rows["too_narrow"] = "Control levels in the narrowed range", run["levels_inside"], CONTROL_LEVELS
        names, found, needed = ([str(each) for each in cells] for cells in zip(*rows.values(), strict=True))
        columns = [
            TableColumn("Rule", names, text=True),
            TableColumn("Found", found),
            TableColumn("At least", needed),
            TableColumn("Result", [RESULTS[not run[broken]] for broken in rows]),
        ]
        note = (
            ""
            if run["controls"]
            else "The run has no controls of known concentration, so only its standards were judged."
        )
        return Table("Acceptance", columns, note)

    def unknowns(self, samples: pl.DataFrame) -> Table:
        rows, formula, note = samples.head(MOST_LISTED).to_dicts(), self.model.parsed, ""

        def name(row: Record) -> str:
            named = self.settings.sample and row["sample"] is not None
            return cell(row["sample"]) if named else f"Row {row['.row']}"

        def result(row: Record) -> str:
            if end := {"below": "lowest", "above": "highest"}.get(row["range"]):
                return f"{row['range']} {as_typed(self.run[end] * row['dilution'])}"
            return "no result" if row["estimate"] is None else number(row["estimate"])

        columns = [
            TableColumn("Sample", list(map(name, rows)), text=True),
            TableColumn("Replicates", [str(row["n"]) for row in rows]),
            figures(self.labels.title(formula.response), (number(row["response"]) for row in rows)),
            TableColumn(self.labels.title(formula.predictor_columns[0]), list(map(result, rows))),
        ]
        for side in ("low", "high"):
            ends = (row[f"conf_{side}"] if row["range"] == "within" else None for row in rows)
            columns.append(figures(f"{percent(self.model.level)} {side}", map(number, ends)))
        if self.settings.dilution:
            columns.insert(3, TableColumn("Dilution", [cell(row["dilution"]) for row in rows]))
            note += "Results, and the ends of the range, are multiplied by the dilution. "
        if self.run["rejected"]:
            columns.append(TableColumn("Use", ["run rejected"] * len(rows)))
        if any(row["range"] == "within" and row["std_error"] is None for row in rows):
            note += "An interval needs more standards than coefficients and, with weights, the sample’s own. "
        return Table("Unknowns", columns, note + _cut(samples, "unknowns"))

    def recoveries(self, known: pl.DataFrame) -> Table:
        shown = known.head(MOST_LISTED).sort(pl.col("role") == "control", "nominal", maintain_order=True)
        kinds, results, errors = [], [], []
        for role, nominal, error, passed, used in shown[
            "role", "nominal", "error_percent", "passed", "used"
        ].rows():
            kinds.append("Blank" if nominal == 0 else role.title())
            results.append(
                f"{RESULTS[passed]}, {'not fitted' * (role == 'standard' and not used)}".strip(", ")
            )
            errors.append(UNDEFINED if error is None else f"{error:+.1f}".replace("-", MINUS))
        columns = [
            TableColumn("Kind", kinds, text=True),
            TableColumn("Row", list(map(str, shown[".row"]))),
            figures("Nominal", (cell(each, 6) for each in shown["nominal"])),
            figures("Found", map(number, shown["found"])),
            TableColumn("Error (%)", errors),
            *[TableColumn("Result", results)] * any(results),
        ]
        return Table("Standards" + " and controls" * ("Control" in kinds), columns, _cut(known, "recoveries"))

    def limits(self) -> Table:
        run, din = self.run, self.settings.limits == "din"
        rows = [("Lowest standard", as_typed(run["lowest"])), ("Highest standard", as_typed(run["highest"]))]
        if run["lod"] is None:
            return pairs("Range", rows)
        rows += [("Critical value", number(run["lod"] / 2, 3))] * din
        rows += [("Detection limit", number(run["lod"], 3)), ("Quantification limit", number(run["loq"], 3))]
        return pairs(f"Limits ({'DIN 32645' if din else 'ICH Q2'})", rows)


def as_typed(nominal: float) -> str:
    """But with two digits at least: "1.0"."""
    return number(nominal, 2) if math.isclose(nominal, float(f"{nominal:.1g}")) else cell(nominal, 6)


def _cut(table: pl.DataFrame, name: str) -> str:
    cut = f"The first {MOST_LISTED} of {table.height:,}; the table “{name}” has them all."
    return cut * (table.height > MOST_LISTED)

"""[calibration]: reads unknowns from each run's curve, and judges the run. See docs/calibration.md."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from regpipe.config.model import ModelConfig
from regpipe.config.section import Section, Text
from regpipe.schema.analysis import LEVERAGE, OWNER, ROBUST_ADVICE, Analysis, FindingKind, Setting, TableSpec
from regpipe.schema.roles import Roles

IS_STANDARD, IS_CONTROL = ".standard", ".control"
CONTROL_LEVELS = 3  # that a narrowed range must hold
# Why a row is not in the fit.
UNKNOWN, CONTROL, BLANK, DROPPED = "an unknown", "a control", "a blank", "a dropped standard"
WITHOUT_UNKNOWNS = "If there were samples, check that they have a response, and no concentration, not even 0."


class AcceptanceRules(Section):
    """The defaults are those of ICH M10 for chromatography."""

    tolerance: PositiveFloat = 15
    lowest: PositiveFloat | None = None
    standards: float = Field(0.75, ge=0, le=1)
    levels: NonNegativeInt = 6

    @property
    def at_lowest(self) -> float:
        return self.lowest or max(20, self.tolerance)


class CalibrationConfig(Section):
    standards: Text | None = None
    controls: Text | None = None
    sample: Text | None = None
    dilution: Text | None = None
    interval: Literal["wald", "inversion"] = "wald"
    limits: Literal["ich", "din"] = "ich"
    accept: Literal["ich-m10"] | AcceptanceRules | None = None
    refit: bool | None = None

    @field_validator("accept", mode="before")
    @classmethod
    def _is_one_kind(cls, given: Any) -> Any:
        """Pydantic would complain once for each kind."""
        if isinstance(given, dict):
            return AcceptanceRules.model_validate(given)
        if given not in (None, "ich-m10") and not isinstance(given, AcceptanceRules):
            raise ValueError('write "ich-m10", or rules such as { tolerance = 15, lowest = 20 }.')
        return given

    @property
    def rules(self) -> AcceptanceRules | None:
        return AcceptanceRules() if isinstance(self.accept, str) else self.accept

    @property
    def drops(self) -> bool:
        return self.accept == "ich-m10" if self.refit is None else self.refit


def _check(settings: CalibrationConfig, model: ModelConfig) -> None:
    formula, columns = model.parsed, model.parsed.predictor_columns
    if len(columns) != 1 or not formula.terms:
        given = " and ".join(f'"{name}"' for name in columns) or "none"
        raise ValueError(f"[calibration] needs one column right of ~, the concentration. This has {given}.")
    if columns[0] in (*formula.response.columns, *model.group_by, settings.sample):
        raise ValueError(f'with [calibration], "{columns[0]}" is the concentration, and can be nothing else.')
    model.require_least_squares("[calibration]")
    if settings.limits == "din" and model.weights:
        raise ValueError('calibration.limits = "din" is for a line without weights. Use "ich".')
    if settings.refit and not settings.accept:
        raise ValueError("calibration.refit needs calibration.accept, which says when a standard fails.")


def _roles(settings: CalibrationConfig, model: ModelConfig) -> Roles:
    numbers = filter(None, (*model.parsed.predictor_columns, settings.dilution))
    conditions = {
        column: (f"calibration.{key}", sql)
        for column, key in ((IS_STANDARD, "standards"), (IS_CONTROL, "controls"))
        if (sql := getattr(settings, key))
    }
    return Roles(Roles.of(filter(None, [settings.sample]), numbers).by_column, conditions)


def _quiets(settings: CalibrationConfig) -> list[str]:
    """Standards lie far apart by design. Acceptance rules say how large a misfit matters."""
    misfits = "outlier influence curvature lack_of_fit shift stuck unequal_spread" if settings.accept else ""
    return [LEVERAGE, ROBUST_ADVICE, "autocorrelation", *misfits.split()]


ANALYSIS = Analysis(
    __name__,
    setting=Setting(
        "calibration",
        CalibrationConfig,
        # A condition can name other groups.
        for_owners=lambda settings, _: settings.model_copy(update={"standards": None, "controls": None}),
        check=_check,
        roles=_roles,
        quiets=_quiets,
    ),
    tables=(
        TableSpec("recoveries", OWNER, OWNER.columns(".row role nominal found error_percent passed used")),
        TableSpec(
            "unknowns",
            OWNER,
            OWNER.columns(
                "sample n response estimate std_error conf_low conf_high range accepted dilution .row"
            ),
        ),
        TableSpec(
            "calibration",
            OWNER,
            OWNER.columns("lowest highest lod loq standards_passed controls_passed accepted"),
        ),
        TableSpec(
            "verdicts",
            OWNER,
            OWNER.columns(
                "slope no_curve turns flat rejected misses_low unknowns standards standards_ok levels_ok "
                "controls controls_ok weakest weakest_ok weakest_of narrowed levels_inside few_standards "
                "few_levels few_controls weak_level too_narrow"
            ),
            internal=True,
        ),
    ),
    findings=(
        FindingKind(
            "rejected",
            OWNER,
            "Rejected",
            "The run fails its calibration, so its unknowns should not be reported.",
            "The run is rejected. {no_curve:It has too few usable standards above zero for a curve. |"
            "{turns:Its curve turns within its standards, so one response can mean two concentrations. |"
            "{flat:Its curve is flat: the response does not clearly follow the concentration. |"
            "{few_standards:{standards_ok} of {standards} standards pass, where {share:3}% must. |}"
            "{few_levels:{levels_ok} levels of standards pass, where {levels} must. |}"
            "{few_controls:{controls_ok} of {controls} controls pass, where two thirds must. |}"
            "{weak_level:Of the {weakest_of} controls at the concentration {weakest}, {weakest_ok} pass, "
            "where half must. |}"
            "{too_narrow:Dropped standards narrow the range to {levels_inside} of the controls' levels, "
            "where it must hold 3. |}}}}Do not report its unknowns."
            '{misses_low: Without weights the fit misses its low standards: try weights = "{weights}".|}',
        ),
        FindingKind(
            "needs_weights",
            OWNER,
            "Needs weights",
            "Without weights the fit misses its low standards.",
            "Without weights the fit misses its low standards, and will miss low unknowns too. "
            'Try weights = "{weights}" first: until then, uneven scatter can pass for a bend or an outlier.',
        ),
        FindingKind(
            "no_unknowns",
            OWNER,
            "No unknowns",
            "The run has no sample to read from its curve.",
            f"The run has no unknowns. {WITHOUT_UNKNOWNS}",
        ),
    ),
    sets_aside=(UNKNOWN, CONTROL, BLANK, DROPPED),
    computation="Calibration",
    section="CalibrationSection",
)

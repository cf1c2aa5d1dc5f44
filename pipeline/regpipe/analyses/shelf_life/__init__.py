"""[shelf_life]: how long a study's batches stay within their limits, by ICH Q1E. See docs/shelf-life.md."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, StrictFloat

from regpipe.config.model import ModelConfig
from regpipe.config.section import Section, Text
from regpipe.errors import did_you_mean
from regpipe.formula import Call, Column
from regpipe.schema.analysis import (
    LEVERAGE,
    LOW_R_SQUARED,
    ROBUST_ADVICE,
    SET,
    Analysis,
    FindingKind,
    Setting,
    TableSpec,
)
from regpipe.schema.roles import Roles

SIDES = ("lower", "upper")


class Extrapolation(Section):
    """The defaults are Q1E's best case, in months."""

    times: float = Field(2, ge=1)
    plus: NonNegativeFloat = 12


class ShelfLifeConfig(Section):
    batch: Text
    lower: StrictFloat | Text | None = None
    upper: StrictFloat | Text | None = None
    pool_alpha: float = Field(0.25, gt=0, lt=1)
    pooled_mse: bool = True
    extrapolate: Extrapolation = Extrapolation.model_construct()
    claim: PositiveFloat | None = None

    def study_keys(self, model: ModelConfig) -> list[str]:
        return [key for key in model.group_by if key != self.batch]


def _check(settings: ShelfLifeConfig, model: ModelConfig) -> None:
    formula, lower, upper = model.parsed, settings.lower, settings.upper
    match formula.response, formula.variables:
        case Column() | Call("log" | "log10" | "log2", (Column(),)), (time,) if (
            time.kind == "value" and time.column and formula.intercept and not formula.offsets
        ):
            model.require_least_squares("[shelf_life]")
        case _:
            raise ValueError('[shelf_life] needs a formula like "assay ~ month" or "log(assay) ~ month".')
    if (batch := settings.batch) not in model.group_by:
        hint = did_you_mean(batch, model.group_by)
        raise ValueError(f'shelf_life.batch is "{batch}", so model.group_by must name it.{hint}')
    if lower is None and upper is None:
        raise ValueError("[shelf_life] needs a limit: lower, upper or both.")
    if isinstance(lower, float) and isinstance(upper, float) and lower >= upper:
        raise ValueError("shelf_life.lower must be below shelf_life.upper.")
    if model.level <= 0.5:
        raise ValueError("with [shelf_life], model.level must be above 0.5.")


ANALYSIS = Analysis(
    __name__,
    setting=Setting(
        "shelf_life",
        ShelfLifeConfig,
        for_owners=lambda settings, _: settings,
        check=_check,
        roles=lambda settings, model: Roles.of(
            numbers=[
                *model.parsed.predictor_columns,
                *(each for each in (settings.lower, settings.upper) if isinstance(each, str)),
            ]
        ),
        compare_within=ShelfLifeConfig.study_keys,
        # The protocol sets the times, a young batch has few of them, and a stable attribute is flat.
        quiets=lambda _: (LEVERAGE, LOW_R_SQUARED, ROBUST_ADVICE, "imprecise", "stuck", "autocorrelation"),
    ),
    tables=(
        TableSpec(
            "shelf_life",
            SET,
            SET.columns("model slopes_p_value intercepts_p_value shelf_life limit limiting_batch supported"),
        ),
        TableSpec("batches", SET, SET.columns("intercept slope shelf_life")),
        TableSpec(
            "bounds",
            SET,
            SET.columns("time level slope waist flare lower upper reached shelf_life limit"),
            internal=True,
        ),
    ),
    findings=(
        FindingKind(
            "short_life",
            SET,
            "Short shelf life",
            "The data do not support the shelf life that is claimed.",
            "The data support a shelf life of {close:{supported:7}|{supported:3}}, short of the claim of "
            "{claim}: {capped:the study's youngest batch has reached only {reached}, which limits the "
            "extrapolation|the confidence bound {at_once:is outside the {limit} limit from the start|meets "
            "the {limit} limit then}}.",
        ),
        FindingKind(
            "no_shelf_life",
            SET,
            "No shelf life",
            "The study lacks a limit, or enough results.",
            "The study has no shelf life: {why}.",
        ),
    ),
    computation="ShelfLife",
    section="ShelfLifeSection",
)

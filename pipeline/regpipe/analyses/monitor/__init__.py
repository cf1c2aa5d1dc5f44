"""[monitor]: the model is fitted on a baseline, and later rows are measured against what it predicts."""

from pydantic import Field

from regpipe.config.model import ModelConfig
from regpipe.config.section import Section, Text
from regpipe.schema.analysis import OWNER, Analysis, FindingKind, Setting, TableSpec
from regpipe.schema.roles import Roles

COLUMNS = "n actual expected difference percent conf_low conf_high p_value n_missing n_extrapolated"
IN_BASELINE, IN_REPORTING = ".in_baseline", ".in_reporting"
# Why a row is not fitted, as `.excluded` says it.
OUTSIDE = REPORTING, NEITHER = ("in the reporting period", "in neither period")


class MonitorConfig(Section):
    baseline: Text
    reporting: Text | None = None
    tolerance: float = Field(5, ge=0)


def _roles(settings: MonitorConfig, model: ModelConfig) -> Roles:
    conditions = {IN_BASELINE: ("monitor.baseline", settings.baseline)}
    if settings.reporting:
        conditions[IN_REPORTING] = ("monitor.reporting", settings.reporting)
    return Roles({}, conditions)


ANALYSIS = Analysis(
    __name__,
    # A condition can name other groups, so owners see none of the settings.
    setting=Setting(
        "monitor",
        MonitorConfig,
        check=lambda _, model: model.require_order("[monitor]"),
        roles=_roles,
        rules_out=("calibration", "shelf_life"),
    ),
    tables=(
        TableSpec("monitor", OWNER, OWNER.columns(COLUMNS)),
        TableSpec("glance", OWNER, OWNER.columns("cv_rmse")),
        TableSpec("augmented", OWNER, OWNER.columns(".period .cusum")),
    ),
    findings=(
        FindingKind(
            "off_baseline",
            OWNER,
            "Off its baseline",
            "The reporting period is clearly above or below what the baseline predicts.",
            "Over {n} reporting {several:rows|row}, {response} came out {has_size:{size:2}% |}"
            "{above:higher|lower} than the baseline predicts ({p_value:p}); the tolerance is {tolerance}%. "
            "{extrapolated:Many of those rows lie outside the baseline's range, so check that it holds there"
            "|Find out what changed}.",
        ),
    ),
    sets_aside=OUTSIDE,
    computation="Monitor",
    section="MonitorSection",
)

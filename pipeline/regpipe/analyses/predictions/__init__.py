"""[predict]: the fit at new rows."""

from regpipe.config.model import Cell
from regpipe.config.section import OneOrMore, Section, Text
from regpipe.schema.analysis import OWNER, Analysis, Setting, TableSpec


class PredictConfig(Section):
    at: OneOrMore[dict[str, Cell]] = ()
    path: OneOrMore[Text] = ()


ANALYSIS = Analysis(
    __name__,
    setting=Setting("predict", PredictConfig),
    tables=(
        TableSpec(
            "predictions",
            OWNER,
            OWNER.columns(
                ".fitted .se_fit .conf_low .conf_high .pred_low .pred_high .extrapolated "
                ".response .response_low .response_high .resid"
            ),
            has_inputs=True,
        ),
    ),
    computation="Predictions",
    section="PredictionsSection",
)

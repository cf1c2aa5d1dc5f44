"""Do the groups share their slopes, and then their intercepts?"""

from regpipe.schema.analysis import TEAM, Analysis, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("pooling", TEAM, TEAM.columns("hypothesis df df_residual statistic p_value")),),
    applies=lambda model: (
        bool(model.group_by) and model.standard_errors == "classical" and not model.is_huber
    ),
    computation="Pooling",
    section="PoolingSection",
)

"""model.rivals: other formulas for the same response, compared on the same rows."""

from regpipe.schema.analysis import OWNER, Analysis, TableSpec

COLUMNS = "formula nobs df_residual r_squared adj_r_squared sigma aic bic loo_rmse best"

ANALYSIS = Analysis(
    __name__,
    tables=(TableSpec("rivals", OWNER, OWNER.columns(COLUMNS)),),
    applies=lambda model: bool(model.rivals),
    computation="Rivals",
    section="RivalsSection",
)

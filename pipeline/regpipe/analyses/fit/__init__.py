"""The fit itself: the tables that every run has, and the groups that got none."""

from regpipe.schema.analysis import OWNER, TEAM, Analysis, FindingKind, TableSpec

ANALYSIS = Analysis(
    __name__,
    tables=(
        TableSpec(
            "coefficients",
            OWNER,
            OWNER.columns("term estimate std_error statistic p_value conf_low conf_high reference")
            | TEAM.columns("p_adjusted"),
            required=True,
        ),
        TableSpec(
            "glance",
            OWNER,
            OWNER.columns(
                "status note nobs n_excluded r_squared adj_r_squared sigma statistic p_value df df_residual "
                "log_lik aic bic deviance mean_x mean_y sd_x sd_y r bp_p_value reset_p_value durbin_watson "
                "outlier_p_value lack_of_fit_p_value"
            ),
            required=True,
        ),
        TableSpec(
            "augmented",
            OWNER,
            OWNER.columns(".row .fitted .resid .hat .sigma .cooksd .std_resid .excluded .file"),
            has_inputs=True,
            required=True,
        ),
        TableSpec("anova", OWNER, OWNER.columns("term df sumsq meansq statistic p_value"), required=True),
        TableSpec(
            "findings",
            OWNER,
            # An owner's ranks are counted afresh, and each message has an audience of its own.
            OWNER.columns("finding message .rank .row .term .time .until .subject .new .audience")
            | TEAM.columns(".urgency"),
            required=True,
        ),
        TableSpec("common", TEAM, TEAM.columns("finding groups message .attention")),
        TableSpec(
            "fits",
            OWNER,
            OWNER.columns(
                ".centre .centred .basis .slack .residual_length .df_residual .df_tests .meat .range .levels "
                ".constants"
            ),
            required=True,
            internal=True,
        ),
    ),
    findings=(
        FindingKind(
            "not_fitted",
            OWNER,
            "Not fitted",
            "The data cannot give the whole {fit}.",
            "{no_fit:The group was not fitted|No predictor could be fitted}: {note}. "
            "Check this group's rows.",
        ),
    ),
    computation="NotFitted",
)

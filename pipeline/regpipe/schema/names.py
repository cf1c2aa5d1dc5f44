"""How the tables name a group's columns, and what gives way where a result has the same name."""

from collections.abc import Collection, Iterable

# Those of the first release. A key that is named like one of them is renamed, so this never changes.
COLUMNS = {
    "coefficients": "term estimate std_error statistic p_value conf_low conf_high p_adjusted reference",
    "glance": "status note nobs n_excluded r_squared adj_r_squared sigma statistic p_value df df_residual "
    "log_lik aic bic deviance mean_x mean_y sd_x sd_y r bp_p_value reset_p_value durbin_watson "
    "outlier_p_value",
    "augmented": ".row .fitted .resid .hat .sigma .cooksd .std_resid .excluded",
    "predictions": ".fitted .se_fit .conf_low .conf_high .pred_low .pred_high .extrapolated",
    "anova": "term df sumsq meansq statistic p_value",
    "pooling": "hypothesis df df_residual statistic p_value",
    "checks": "check severity passed",
    "findings": "finding message .rank .row",
    "changes": "term change previous estimate",
}
NOT_FITTED = ("empty", "skipped")  # the statuses without coefficients
RESULT_COLUMNS = frozenset(" ".join(COLUMNS.values()).split())


def result_keys(group_by: Iterable[str]) -> list[str]:
    """The group columns as the tables about groups name them."""
    taken = {*RESULT_COLUMNS, *(group_by := list(group_by))}
    keys = []
    for key in group_by:
        if key in RESULT_COLUMNS:
            while key in taken:
                key += "_group"
            taken.add(key)
        keys.append(key)
    return keys


def beside_keys(column: str, keys: Collection[str]) -> str:
    """The name of a later result column: it takes a leading dot, and the key stays as it is."""
    while column in keys:
        column = f".{column}"
    return column

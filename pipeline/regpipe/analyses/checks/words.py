"""A check's rule, for a reader who knows neither SQL nor the tables' column names."""

import re

from regpipe.analyses.checks import Check

OF_A_TERM = {
    "estimate": "the estimate",
    "std_error": "the standard error",
    "statistic": "the t value",
    "p_value": "the p-value",
    "p_adjusted": "the adjusted p-value",
    "conf_low": "the interval’s low end",
    "conf_high": "the interval’s high end",
}
OF_A_FIT = {
    "nobs": "the number of rows used",
    "n_excluded": "the number of rows excluded",
    "r_squared": "R²",
    "adj_r_squared": "adjusted R²",
    "sigma": "the scatter about the fit (sigma)",
    "statistic": "the F value",
    "p_value": "the model’s p-value",
    "df": "the model’s degrees of freedom",
    "df_residual": "the residual degrees of freedom",
    "log_lik": "the log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "deviance": "the residual sum of squares",
    "mean_x": "the predictor’s mean",
    "mean_y": "the response’s mean",
    "sd_x": "the predictor’s standard deviation",
    "sd_y": "the response’s standard deviation",
    "r": "the correlation",
    "bp_p_value": "the p-value for uneven scatter",
    "reset_p_value": "the p-value for a bend",
    "outlier_p_value": "the p-value for an outlier",
    "lack_of_fit_p_value": "the p-value for lack of fit",
    "durbin_watson": "the Durbin-Watson statistic",
    "cv_rmse": "CV(RMSE)",
}
SYMBOLS = {">=": "at least", "<=": "at most", ">": "above", "<": "below", "<>": "not", "!=": "not", "=": ""}
SYMBOLS |= {"==": "", "between": "between", "not between": "not between", "in": "one of", "not in": "none of"}
TOKEN = re.compile(
    r"""(?i)'(?:[^']|'')*'|"[^"]*"|\babs\((\w+)\)|\bnot (?:in|between)\b|[<>!=]+|\b[^\W\d]\w*"""
)


def name_of(column: str, check: Check) -> str:
    if check.term and column in OF_A_TERM:
        return f"{OF_A_TERM[column]} for {'the intercept' if check.term == '(Intercept)' else check.term}"
    return OF_A_FIT.get(column, column)


def rule_of(check: Check) -> str:
    """Such as "R² is at least 0.98". Arithmetic and functions stay as they were typed."""

    def worded(token: re.Match[str]) -> str:
        word = token[0].lower()
        if token[1]:
            return f"the size of {name_of(token[1].lower(), check)}"
        if word in SYMBOLS:
            return f" is {SYMBOLS[word]} "
        if word in ("and", "or", "not", "is", "null"):
            return word.replace("null", "undefined")
        column = word.strip('"')
        return name_of(column, check) if column in OF_A_FIT or column in OF_A_TERM else token[0].strip('"')

    return " ".join(TOKEN.sub(worded, " ".join(check.require.split())).split())


def demand(check: Check, columns: list[str]) -> str:
    """It follows the values: "R² is 0.97, but *it must be at least 0.98*"."""
    rule, subject = rule_of(check), f"{name_of(columns[0], check)} is "
    if len(columns) == 1 and rule.startswith(subject) and rule.count(name_of(columns[0], check)) == 1:
        return f"it must be {rule.removeprefix(subject)}".replace("must be not ", "must not be ")
    return f"the rule is that {rule}"

"""python statsmodels_loop.py DATA.csv FOLDER: regpipe's three main tables, from a loop over the groups."""

import sys
from pathlib import Path

import pandas as pd
import statsmodels.api as sm

rows, folder = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
coefficients, glance, augmented = [], [], []
for key, group in rows.groupby("g"):
    fit = sm.OLS(group["y"], sm.add_constant(group.drop(columns=["g", "y"]))).fit()
    low, high = fit.conf_int().to_numpy().T
    terms = {"estimate": fit.params, "std_error": fit.bse, "p_value": fit.pvalues, "low": low, "high": high}
    coefficients.append(pd.DataFrame({"g": key} | terms))
    names = ("nobs", "rsquared", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic", "ssr")
    glance.append({"g": key} | {name: getattr(fit, name) for name in names})
    influence = fit.get_influence()
    augmented.append(
        group.assign(
            fitted=fit.fittedvalues,
            resid=fit.resid,
            hat=influence.hat_matrix_diag,
            std_resid=influence.resid_studentized_internal,
            cooksd=influence.cooks_distance[0],
        )
    )
pd.concat(coefficients).rename_axis("term").to_csv(folder / "coefficients.csv")
pd.DataFrame(glance).to_csv(folder / "glance.csv", index=False)
pd.concat(augmented).sort_index().to_csv(folder / "augmented.csv", index=False)

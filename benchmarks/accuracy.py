"""python benchmarks/accuracy.py FOLDER: correct digits on NIST's sets, beside R's and statsmodels'.

FOLDER has a folder for each set, with `data.csv`, a `config.toml` that gives the formula, and the certified
`estimate` and `std_error` of each term in `coefficients.csv`. The sets do not ship with regpipe.
"""

import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.formula.api as smf

import regpipe

IN_R = """a <- commandArgs(TRUE); fit <- lm(as.formula(a[1]), read.csv(a[2]))
cat(sprintf("%.17g", c(coef(fit), sqrt(diag(vcov(fit))))))"""


def digits(found: object, certified: np.ndarray) -> str:
    """The fewest over all estimates and errors: −log10 of the relative error, or for 0 the absolute."""
    found = np.asarray(found, float).ravel()
    if np.isnan(found).any():
        return "drops a term"
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return f"{max(0, -np.log10(max(error.max(), 1e-15))):.1f}"


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    print("| set | regpipe | R | statsmodels |\n| --- | --- | --- | --- |")
    for data in sorted(folder.glob("*/data.csv")):
        formula = tomllib.loads(data.with_name("config.toml").read_text())["model"]["formula"]
        columns = ["estimate", "std_error"]
        table = pl.read_csv(data.with_name("coefficients.csv"), infer_schema=False)[columns]
        certified = (
            table.select(pl.all().replace("*", "0").cast(float)).to_numpy().T.ravel()
        )  # * in exact fits
        ours = regpipe.fit(pl.read_csv(data, infer_schema_length=None), formula).coefficients[columns]
        r = subprocess.run(["Rscript", "-e", IN_R, formula, data], capture_output=True, text=True, check=True)
        rows = pd.read_csv(data, dtype=float, float_precision="round_trip")
        fit = smf.ols(formula.replace("^", "**"), rows).fit()
        answers = (ours.to_numpy().T, r.stdout.replace("NA", "nan").split(), [fit.params, fit.bse])
        print(f"| {data.parent.name} | {' | '.join(digits(each, certified) for each in answers)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""A report as one would script it: statsmodels, a new pyplot figure per group, one WeasyPrint call.

python plain_report.py DATA.csv FOLDER
"""

import base64
import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import statsmodels.formula.api as smf
from weasyprint import HTML


def section(name: str, rows: pd.DataFrame) -> str:
    rows = rows.sort_values("x")
    fit = smf.ols("y ~ x", rows).fit()
    band = fit.get_prediction(rows).conf_int()
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6))
    left.scatter(rows.x, rows.y, s=12)
    left.plot(rows.x, fit.fittedvalues)
    left.fill_between(rows.x, band[:, 0], band[:, 1], alpha=0.2)
    left.set(xlabel="x", ylabel="y", title=f"R² = {fit.rsquared:.4f}")
    right.scatter(fit.fittedvalues, fit.resid, s=12)
    right.axhline(0, linestyle="--")
    right.set(xlabel="Fitted", ylabel="Residual")
    figure.tight_layout()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    plt.close(figure)
    source = base64.b64encode(picture.getvalue()).decode()
    tables = "".join(table.as_html() for table in fit.summary().tables[:2])
    return f'<section><h2>{name}</h2><img src="data:image/png;base64,{source}">{tables}</section>'


def main(data: str, folder: str) -> None:
    plt.switch_backend("agg")
    sections = "".join(section(name, rows) for name, rows in pd.read_csv(data).groupby("g"))
    style = "section { break-after: page } img { width: 100% } body { font-size: 9pt }"
    document = f'<meta charset="utf-8"><style>{style}</style>{sections}'
    Path(folder, "report.html").write_text(document, encoding="utf-8")
    HTML(string=document).write_pdf(Path(folder, "report.pdf"))


if __name__ == "__main__":
    main(*sys.argv[1:])

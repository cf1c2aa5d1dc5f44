"""Writes the run folders that format-1/ lacks. Run it with regpipe as of commit c105151.

Those that are there must never change.
"""

import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).with_name("format-1")
SHARED = """
data.path = "data.csv"
check = [{ name = "Tight fit", require = "sigma < 1" }]
report.formats = []
output.tables = []
"""
LINE = """
model.group_by = ["site"]
model.formula = "y ~ x"
predict.at = [{ x = 4 }]
"""
CURVE = """
model.group_by = ["site"]
model.formula = "y ~ poly(x, 2) + scale(w) + kind"
model.weights = "w"
model.standard_errors = "HC3"
predict.at = [{ x = 4, w = 2, kind = "b" }]
"""
# Its keys are named like result columns: `term` like one of that release's, and the others like later ones.
KEYS = """
model.group_by = ["model", "sample", "n", "term"]
model.formula = "y ~ x"
predict.at = [{ x = 4 }]
"""


def keyed_data(night):
    header, *lines = data(night).splitlines()
    return "".join(
        [f"{header.replace('site', 'model')},sample,n,term\n", *(f"{line},S1,7,spring\n" for line in lines)]
    )


def data(night):
    lines = ["site,kind,x,w,y", "Hull,a,1,1,"]
    for site, slope in (("Leeds", 2), ("York", 3 + 4 * night)):
        lines += [
            f"{site},{'ab'[x % 2]},{x},{1 + x % 3},{slope * x + math.sin(x * x + slope):.2f}"
            for x in range(12)
        ]
    return "\n".join([*lines, ""])


def main():
    for name, model, rows in (("line", LINE, data), ("curve", CURVE, data), ("keys", KEYS, keyed_data)):
        if (SAMPLES / name).exists():
            continue
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, f"{name}.toml")
            config.write_text(f"{model}{SHARED}")
            for night in range(2):
                config.with_name("data.csv").write_text(rows(night))
                subprocess.run([sys.executable, "-m", "regpipe", "run", "--quiet", config], check=True)
            shutil.copytree(Path(folder, "reports", name, "latest"), SAMPLES / name)


if __name__ == "__main__":
    main()

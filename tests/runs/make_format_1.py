"""Writes the run folders in format-1/. Once a release has made runs of format 1, they must never change."""

import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).with_name("format-1")
SHARED = """
data.path = "data.csv"
model.group_by = ["site"]
check = [{ name = "Tight fit", require = "sigma < 1" }]
report.formats = []
output.tables = []
"""
LINE = """
model.formula = "y ~ x"
predict.at = [{ x = 4 }]
"""
CURVE = """
model.formula = "y ~ poly(x, 2) + scale(w) + kind"
model.weights = "w"
model.standard_errors = "HC3"
predict.at = [{ x = 4, w = 2, kind = "b" }]
"""


def data(night):
    lines = ["site,kind,x,w,y", "Hull,a,1,1,"]
    for site, slope in (("Leeds", 2), ("York", 3 + 4 * night)):
        lines += [
            f"{site},{'ab'[x % 2]},{x},{1 + x % 3},{slope * x + math.sin(x * x + slope):.2f}"
            for x in range(12)
        ]
    return "\n".join([*lines, ""])


def main():
    shutil.rmtree(SAMPLES, ignore_errors=True)
    for name, model in (("line", LINE), ("curve", CURVE)):
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, f"{name}.toml")
            config.write_text(f"{model}{SHARED}")
            for night in range(2):
                config.with_name("data.csv").write_text(data(night))
                subprocess.run([sys.executable, "-m", "regpipe", "run", "--quiet", config], check=True)
            shutil.copytree(Path(folder, "reports", name, "latest"), SAMPLES / name)


if __name__ == "__main__":
    main()

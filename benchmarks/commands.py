"""The whole `regpipe fit` process, from a CSV file to its tables, beside hand-written scripts."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from workloads import MILLION, PEERS, best_time, require_agreement, table

REGPIPE = Path(sys.executable).with_name("regpipe")
CONFIG = 'data.path = "data.csv"\nmodel = { formula = "y ~ x1", group_by = "g" }\noutput.keep = 1\n'


def seconds(*command: object, repeats: int = 3) -> float:
    words = list(map(str, command))
    return best_time(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL), repeats)[0]


def job(folder: Path, rows: int, settings: str = "") -> Path:
    """Groups of 100 rows."""
    table(rows, rows // 100, 1).write_csv(folder / "data.csv", float_precision=4)
    (folder / "job.toml").write_text(CONFIG + settings)
    return folder / "job.toml"


def against_scripts(folder: Path, rows: int, with_statsmodels: bool) -> None:
    data, ours = folder / "data.csv", seconds(REGPIPE, "fit", job(folder, rows))
    coefficients = pl.read_parquet(folder / "reports/job/latest/coefficients.parquet")
    duckdb = seconds(sys.executable, PEERS / "duckdb_script.py", data, folder)
    require_agreement("DuckDB", coefficients, pl.read_parquet(folder / "lines.parquet"), rows // 100)
    print(f"{rows:,} rows: {ours:.2f} s; DuckDB: {duckdb / ours:.2f}×", flush=True)
    if with_statsmodels:
        loop = seconds(sys.executable, PEERS / "statsmodels_loop.py", data, folder, repeats=1)
        slopes = pl.read_csv(folder / "coefficients.csv").filter(term="x1").select("g", slope="estimate")
        require_agreement("statsmodels", coefficients, slopes, rows // 100)
        print(f"  a pandas and statsmodels loop: {loop / ours:.1f}×")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = seconds(REGPIPE, "fit", job(folder, 1_000), repeats=7)
        imports = seconds(sys.executable, "-c", "import polars, scipy.special, pydantic.main", repeats=7)
        print(f"1,000 rows: {small:.2f} s, {small / imports:.2f}× the import of its main libraries")
        print(f"regpipe --help: {seconds(REGPIPE, '--help'):.2f} s")
        csv = seconds(REGPIPE, "fit", job(folder, 200_000))
        xlsx = seconds(REGPIPE, "fit", job(folder, 200_000, 'output.tables = ["xlsx"]\n'))
        print(f"200,000 rows with xlsx: {xlsx:.2f} s, {xlsx / csv:.1f}× the run with CSV copies")
        against_scripts(folder, MILLION, with_statsmodels=True)
        against_scripts(folder, 5 * MILLION, with_statsmodels=False)

"""python benchmarks/run.py [PART ...]: every benchmark, or the named ones. It wants an idle machine."""

import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

PARTS = ("fitting", "commands", "growth", "features", "reading", "rendering", "memory")
PACKAGES = ("regpipe", "polars", "numpy", "polars-ds", "polars-ols", "duckdb", "statsmodels")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No such part: {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES))
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        # Each in a process of its own, so that none inherits another's memory.
        command = [sys.executable, "-c", f"import {part}; {part}.main()"]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)

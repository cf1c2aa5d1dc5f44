"""What reports cost: against a plain script, for 500 owners, and at very many pages, groups or rows.

    python benchmarks/rendering.py [peer] [owners] [pages] [groups] [rows]

Each figure is a whole process with default settings. The peer needs pandas and statsmodels.
"""

import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pikepdf
import polars as pl
import psutil
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

PEER = Path(__file__).with_name("peers") / "plain_report.py"
OUTLIER_ROW, OWNERS = 123, 500


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of resident memory, summed over the process and its children


def measured(*command: object, memory: bool = False) -> Cost:
    """Watching memory takes CPU time from the command, so it is done only where asked for."""

    def cpu() -> float:
        times = psutil.Process().cpu_times()
        return times.children_user + times.children_system

    start, cpu_start, peak = time.perf_counter(), cpu(), 0
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    while memory and process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(True))))
        time.sleep(0.1)
    if process.wait():
        raise SystemExit(f"{command} ended with exit {process.returncode}")
    return Cost(time.perf_counter() - start, cpu() - cpu_start, peak / 1e6)


def job(folder: Path, groups: int, rows: int, settings: str = "", outlier: bool = False) -> Path:
    """A config for sound straight lines, with its data beside it."""
    random, size = np.random.default_rng(1), groups * rows
    x, group = random.uniform(0, 10, size), random.permutation(size) % groups
    y = 2 + 3 * x + random.normal(size=size)
    y[OUTLIER_ROW - 1] += 30 * outlier
    data = folder / f"{groups}x{rows}.{'parquet' if outlier else 'csv'}"
    frame = pl.DataFrame({"g": group, "x": x, "y": y}).with_columns(pl.format("meter {}", "g").alias("g"))
    frame.write_parquet(data) if outlier else frame.write_csv(data, float_precision=4)
    config = data.with_suffix(".toml")
    config.write_text(
        f'[data]\npath = "{data.name}"\n[model]\nformula = "y ~ x"\ngroup_by = ["g"]\n{settings}'
    )
    return config


def regpipe(command: str, config: Path, memory: bool = False) -> Cost:
    return measured(sys.executable, "-m", "regpipe", command, config, "--quiet", memory=memory)


def afresh(command: str, config: Path) -> Cost:
    shutil.rmtree(config.parent / "reports", ignore_errors=True)  # else a run is compared with the one before
    return regpipe(command, config)


def output(config: Path, name: str) -> Path:
    return max((config.parent / "reports" / config.stem).glob(f"2*/{name}"))


def against_peer(folder: Path) -> None:
    regpipe("run", job(folder, 1, 1_000))  # so that neither side pays for a cold disk or font cache
    theirs = measured(sys.executable, PEER, job(folder, 150, 100).with_suffix(".csv"), folder)
    print(f"150 groups of 100 rows: the plain script takes {theirs.seconds:.1f} s")
    for name, settings, target in (
        ("by default", "", 10),
        ('detail = "full"', '[report]\ndetail = "full"', 5),
    ):
        config = job(folder, 150, 100, settings)
        ours = min((afresh("run", config) for _ in range(3)), key=lambda cost: cost.seconds)
        print(
            f"  regpipe, {name}: {ours.seconds:.1f} s, {theirs.seconds / ours.seconds:.1f}x "
            f"(target {target}x); in CPU time {ours.cpu_seconds:.1f} s, "
            f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x"
        )


def many_owners(folder: Path) -> None:
    """Through a mail server on loopback, which keeps nothing."""
    (folder / "owners.csv").write_text(
        "g,email\n" + "".join(f"meter {n},o{n}@example.org\n" for n in range(OWNERS))
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    email = f"""[email]
        host = "127.0.0.1"
        port = {port}
        security = "none"
        from = "regpipe@example.org"
        to = ["team@example.org"]
        rate = 1_000_000
    """
    (server := Controller(Sink(), "127.0.0.1", port)).start()
    try:
        team, owners = (
            afresh("run", job(folder, OWNERS, 100, email + each))
            for each in ("", 'recipients = "owners.csv"')
        )
    finally:
        server.stop()
    print(
        f"{OWNERS} owners, each mailed a PDF of one group: {owners.seconds - team.seconds:.0f} s more "
        f"than the team's {team.seconds:.0f} s; "
        f"{(owners.cpu_seconds - team.cpu_seconds) / OWNERS:.2f} CPU seconds each"
    )


def many_pages(folder: Path) -> None:
    config = job(folder, 2_000, 100, '[report]\nmax_groups = "all"\ndetail = "full"')
    cost = regpipe("run", config, memory=True)
    with pikepdf.open(output(config, "report.pdf")) as pdf:
        pages = len(pdf.pages)
    sizes = [output(config, name).stat().st_size / 2_000 / 1e3 for name in ("report.pdf", "report.html")]
    print(
        f"2,000 groups, {pages:,} pages: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB over all processes "
        f"(target 1,000); {sizes[0]:.0f} KB a page as PDF and {sizes[1]:.0f} KB as HTML (target 60)"
    )


def many_groups(folder: Path) -> None:
    small, large = job(folder, 200, 100), job(folder, 100_000, 100)

    # A difference of two long times is noisy, so each is the best of three.
    rounds = [(afresh("run", small), afresh("fit", large), afresh("run", large)) for _ in range(3)]
    report, fit, run = (min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True))
    print(
        f"100,000 groups of 100 rows: fit {fit.seconds:.1f} s, run {run.seconds:.1f} s; the difference is "
        f"{(run.seconds - fit.seconds) / report.seconds:.2f} of the {report.seconds:.1f} s that 200 "
        f"such groups take (target 1); "
        f"in CPU time {(run.cpu_seconds - fit.cpu_seconds) / report.cpu_seconds:.2f}"
    )


def huge_group(folder: Path) -> None:
    costs = []
    for rows in (1_000, 5_000_000):
        config = job(folder, 1, rows, "[output]\ntables = []", outlier=True)
        regpipe("fit", config)
        costs.append(min((regpipe("render", config) for _ in range(3)), key=lambda cost: cost.seconds))
    shown = f">row {OUTLIER_ROW}<" in output(config, "report.html").read_text(encoding="utf-8")
    small, large = costs
    print(
        f"render of one group: 5M rows {large.seconds:.1f} s, 1,000 rows {small.seconds:.1f} s: "
        f"{large.seconds / small.seconds:.2f}x (target about 1x); in CPU time "
        f"{large.cpu_seconds / small.cpu_seconds:.2f}x; "
        f"the planted outlier is {'marked' if shown else 'NOT marked'}"
    )


BENCHMARKS = {
    "peer": against_peer,
    "owners": many_owners,
    "pages": many_pages,
    "groups": many_groups,
    "rows": huge_group,
}


def main(*names: str) -> None:
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

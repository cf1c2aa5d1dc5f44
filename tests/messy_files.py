"""A seeded job on several files, which differ in format, columns and spelling, and may be at fault."""

import json

import numpy as np
import polars as pl

SITES = ["Leeds", "York", "Hull", "7"]
SHAPING = (
    'data.where = "x > 2"',
    "data.where = \"site = 'Hull' AND day < '2026-02-01'\"",
    'data.where = "x > 99"',
)


def write_messy_job(folder, seed, faults=0.06):
    """Writes job.toml and its files. `faults` is the chance of each thing that may stop the reading."""
    random = np.random.default_rng(seed)

    def chance(share):
        return random.random() < share

    rows, first = None, 0
    for number in range(random.integers(1, 7)):
        above, rows = rows, _rows(random, first, int(random.choice([3, 25, 90])))
        first += rows.height
        if above is not None and chance(faults):
            rows = pl.concat([above.tail(20), rows])
        _write(_spoiled(rows, random, faults), folder / f"part{number}", random, faults)

    (folder / "sites.csv").write_text("site,area\nLeeds,2\nHull,4\nBath,5\n")
    (folder / "faulty.csv").write_text("site,day,reason\nYork,,Flood\nBath,,Fire\n,2026-04-02,Strike\n")
    lines = [
        'data.path = "part*"',
        'model.group_by = ["site"]',
        f'model.formula = "y ~ x{random.choice(["", " + kind", " + day"])}"',
        random.choice(["", *SHAPING], p=[0.5, 0.3, 0.17, 0.03]),
    ]
    options = {
        'data.bad_values = "exclude"': 0.8,
        'data.censored = "half"': 0.5,
        f'data.overlap = "{random.choice(["drop", "keep"])}"': 0.15,
        f'data.keys = "{random.choice(["by-value", "as-typed", "fill-down"])}"': 0.4,
        'data.join = [{ path = "sites.csv", on = "site" }]': 0.4,
        'columns.twice = "2 * x"': 0.4,
        'model.rivals = ["y ~ w"]': 0.3,
        'exclude = [{ where = "x > 9", reason = "High" }, { path = "faulty.csv" }]': 0.4,
    }
    lines += [line for line, share in options.items() if chance(share)]
    if chance(0.25):
        lines[2] = 'model.formula = "value ~ x"'
        lines = [line for line in lines if "rivals" not in line]
        lines.append('data.unpivot = { columns = ["y*", "w"], names = "what", values = "value" }')
    (folder / "job.toml").write_text("\n".join(lines))


def _rows(random, first, count):
    x = random.uniform(1, 10, count).round(2)
    return pl.DataFrame(
        {
            "site": random.choice(SITES, count),
            "day": np.datetime64("2026-01-01") + first + np.arange(count),
            "kind": random.choice(["a", "b"], count),
            "x": x,
            "y": (2 * x + random.normal(size=count)).round(2),
            "w": random.integers(1, 90, count),
        }
    )


def _spoiled(rows, random, faults):
    cells = [
        ("x", None, 0.3),
        ("site", None, 0.1),
        ("site", " leeds", 0.2),
        ("kind", "A", 0.2),
        ("y", "1.8O", 0.2),
        ("y", "<0.5", 0.2),
        ("w", "n.d.", 0.2),
        ("site", "007", faults),
        ("y", -999.0, faults),
    ]
    for name, cell, share in cells:
        if random.random() < share and not (isinstance(cell, float) and rows[name].dtype == pl.String):
            column = rows[name].cast(pl.String) if isinstance(cell, str) else rows[name].clone()
            rows = rows.with_columns(column.scatter(int(random.integers(rows.height)), cell))
    changes = [
        (lambda: rows.with_columns(note=pl.lit(random.choice(["1", "1.5", "07"]))), 0.3),
        (lambda: rows.with_columns(y2=pl.col("x") * 3), 0.15),
        (lambda: rows.with_columns(pl.lit("kept").alias(".row")), 0.05),
        (lambda: rows.with_columns(pl.col("kind").cast(pl.Categorical)), 0.2),
        (lambda: rows.select(reversed(rows.columns)), 0.15),
        (lambda: rows.rename({"kind": "Kind"}), 0.04),
        (lambda: rows.drop("x"), faults / 3),
        (lambda: rows.clear(), 0.05),
    ]
    for change, share in changes:
        rows = change() if random.random() < share else rows
    return rows


def _write(rows, stem, random, faults):
    form = random.choice(["parquet", "csv", "semicolons", "jsonl"], p=[0.4, 0.35, 0.15, 0.1])
    if form == "parquet":
        rows.write_parquet(stem.with_suffix(".parquet"), row_group_size=17)
    elif form == "jsonl" and rows.height:
        lines = (json.dumps(row, default=str) + "\n" for row in rows.iter_rows(named=True))
        stem.with_suffix(".jsonl").write_text("".join(lines))
    else:
        style = {"separator": ";", "decimal_comma": True} if form == "semicolons" else {}
        text = "Readings\n\n" * (random.random() < 0.2)
        text += rows.write_csv(date_format="%d/%m/%Y" if random.random() < 2 * faults else None, **style)
        if rows.height > 5 and random.random() < 0.3:
            total = rows.select(pl.lit("Total").alias("site"), pl.selectors.numeric().sum().round(2))
            total = pl.concat([rows.clear(), total], how="diagonal")
            text += total.write_csv(include_header=False, **style)
        stem.with_suffix(".csv").write_text(text + "\nSource: the meters\n" * (random.random() < 0.2))

"""Compares regpipe with R, which needs the packages sandwich, lmtest, MASS and jsonlite.

python tests/r/compare.py [--cases 400] [--seed 0]   random formulas and data sets
python tests/r/compare.py --save                     R's answers for the everyday tests, made afresh
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl

import regpipe

HERE = Path(__file__).parent
SAVED_TABLE, SAVED_ANSWERS = HERE / "table.csv", HERE / "answers.jsonl"
TABLES = ("coefficients", "glance", "anova", "augmented", "rivals", "rolling", "monitor", "reporting")
FEATURES = ("huber", "rivals", "rolling", "monitor")
DIGITS = 7  # R's own limit on the worst of these designs


def ask_r(cases, tables):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for table, file in zip(tables, files, strict=True):
            table.with_columns(pl.col("flag").cast(pl.String).str.to_uppercase()).write_csv(file)
        questions, answers = Path(folder, "cases.json"), Path(folder, "answers.json")
        questions.write_text(json.dumps([c | {"data": str(f)} for c, f in zip(cases, files, strict=True)]))
        subprocess.run(["Rscript", HERE / "answers.R", questions, answers], check=True)
        return json.loads(answers.read_text())


def differences(case, table, answers, tally):
    """Yields a line for each column that differs from R's. `tally` counts what was and was not compared."""
    result = regpipe.fit(table, group_by="g", **case)
    for group in answers["groups"]:
        if reason := _why_incomparable(case, group):
            tally[f"groups left out: {reason}"] += 1
            continue
        ours = {}
        for name in (name for name in TABLES if name in group):
            if "error" in group[name]:
                tally[f"{name} left out: R stops with: {group[name]['error'][0]}"] += 1
            elif ".row" in group[name]:
                ours[name] = result.augmented[[row - 1 for row in group[name][".row"]]]
            else:
                ours[name] = getattr(result, name).filter(g=group["g"][0]).cast({pl.Date: pl.String})
        tally.update(
            f"groups compared with {name}" for name in (*ours, case.get("method")) if name in FEATURES
        )
        if "new" in group:
            new = table[[row - 1 for row in group["new"]]]
            ours["predictions"] = result.predict(new.with_columns(pl.col("x") + 0.5, pl.col("z") * 1.25))
        tally["groups compared"] += 1
        for name, frame in ours.items():
            yield from _differing(f"{group['g'][0]} {name}", frame, group[name], tally)
    # R's tests pool all groups; regpipe's leave out those that are not ok.
    pooled = answers["pooling"] and "error" not in answers["pooling"] and result.pooling is not None
    if pooled and (result.glance["status"] == "ok").all() and "scale(y)" not in case["formula"]:
        tally["pooling tables compared"] += 1
        yield from _differing("pooling", result.pooling, answers["pooling"], tally)


def _why_incomparable(case, group):
    if "error" in group:
        return f"R stops with: {group['error'][0]}"
    if group["glance"]["df_residual"][0] < 3:
        return "under 3 residual degrees of freedom"
    if group["largest_hat"][0] > 1 - 1e-6 and "standard_errors" in case:
        return "robust errors with a row of leverage 1"
    if group["condition"][0] > 1e7:
        return "too ill-conditioned for R's digits"
    return None


def _differing(where, ours, theirs, tally):
    for column, expected in theirs.items():
        found = ours[column].to_list()
        tally["values compared"] += len(expected)
        size = max((abs(each) for each in expected if isinstance(each, float)), default=0)
        # A p-value magnifies its statistic's error, and has no scale in common with its neighbours.
        margins = (100, 0) if "p_value" in column else (1, 1e-10 * size + 1e-14)
        if len(found) != len(expected) or not all(map(_agree, found, expected, [margins] * len(found))):
            yield f"{where}.{column}: {found} here, {expected} in R"


def _agree(found, expected, margins):
    if found is None or not isinstance(expected, int | float):
        return found == expected
    return math.isclose(found, expected, rel_tol=margins[0] * 10**-DIGITS, abs_tol=margins[1])


def main():
    from cases import FIXED, random_case, table

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    if options.save:
        (data := table(1, sizes=(26, 19))).write_csv(SAVED_TABLE)
        pairs = zip(FIXED, ask_r(FIXED, [data] * len(FIXED)), strict=True)
        SAVED_ANSWERS.write_text("".join(json.dumps(pair, separators=",:") + "\n" for pair in pairs))
        return 0
    seeds = range(options.seed, options.seed + options.cases)
    cases, tables, tally = [random_case(seed) for seed in seeds], [table(seed) for seed in seeds], Counter()
    for seed, case, data, answers in zip(seeds, cases, tables, ask_r(cases, tables), strict=True):
        if lines := list(differences(case, data, answers, tally)):
            tally["cases that differ"] += 1
            print(f"seed {seed}: {case}", *(line[:400] for line in lines[:3]), sep="\n  ")
    print(f"{len(cases)} cases", *(f"{count} {what}" for what, count in sorted(tally.items())), sep="\n")
    untried = any(tally[f"groups compared with {name}"] < len(cases) // 20 for name in FEATURES)
    return int(tally["cases that differ"] > 0 or untried or tally["groups compared"] < 2 * len(cases))


if __name__ == "__main__":
    sys.exit(main())

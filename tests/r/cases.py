"""The models that are fitted both here and in R: a fixed list, and seeded random ones."""

import random
from datetime import date, timedelta

import polars as pl

FIXED = [
    {"formula": formula}
    for formula in (
        "y ~ x",
        "y ~ 1",
        "y ~ 0 + x",
        "y ~ x + z + `odd name`",
        "log(y) ~ log2(x) + sqrt(z)",
        "I(y/z) ~ I(1/x) + abs(z - 3)",
        "y ~ x + I(x^2) + I(x^3)",
        "y ~ poly(x, 3)",
        "y ~ poly(x, 2, raw = TRUE) + z",
        "scale(y) ~ scale(x) * scale(z)",
        "y ~ x + offset(2 * z)",
        "y ~ x + I(2 * x + 1) + z",
        "y ~ day",
        "y ~ flag",
        "y ~ f",
        "y ~ f - 1",
        "y ~ factor(k) + x",
        "y ~ x * f",
        "y ~ f/x",
        "y ~ x:f",
        "y ~ f * flag",
        "y ~ f:flag",
        "y ~ 0 + x:flag + f",
        "y ~ (x + z + flag)^2 - x:z",
        "y ~ x + I(x > 5)",
    )
] + [
    {"formula": "y ~ x + f", "reference": {"f": "b"}, "level": 0.9},
    {"formula": "y ~ x", "weights": "1 / x^2"},
    {"formula": "y ~ x * flag", "weights": "w"},
    *({"formula": "y ~ x + z", "standard_errors": kind} for kind in ("HC0", "HC1", "HC2", "HC3")),
    {"formula": "y ~ x + flag", "standard_errors": "HC3", "weights": "w"},
    {"formula": "y ~ x + z", "standard_errors": "cluster", "cluster": "firm"},
    {"formula": "y ~ x", "standard_errors": "newey-west", "lags": 3, "order_by": "day"},
    {"formula": "y ~ x + z", "standard_errors": "newey-west", "order_by": "day", "weights": "w"},
    {"formula": "y ~ x + f", "method": "huber"},
    {"formula": "log(y) ~ x + I(2 * x) + offset(z / 50)", "method": "huber", "weights": "w"},
    {"formula": "sqrt(y) ~ x", "rivals": ["sqrt(y) ~ x + z", "sqrt(y) ~ poly(x, 2) + w"]},
    {"formula": "y ~ poly(x, 2)", "order_by": "firm", "rolling": {"window": 12, "step": 5}},
    {"formula": "y ~ x", "order_by": "day", "rolling": {"window": "250d"}, "standard_errors": "HC1"},
    {"formula": "y ~ x", "order_by": "day", "rolling": {"window": 16}, "method": "huber"},
    {
        "formula": "y ~ x + z",
        "order_by": "day",
        "monitor": {"baseline": "day < '2020-10-01'"},
        "weights": "w",
    },
    {
        "formula": "log(y) ~ x",
        "order_by": "firm",
        "monitor": {"baseline": "firm < 8", "reporting": "firm > 8"},
    },
]

RESPONSES = ["y"] * 5 + ["log(y)", "sqrt(y)", "I(y/z)", "y * 100", "scale(y)"]
SPELLINGS = [
    ["x"] * 4 + ["log(x)", "poly(x, 2)", "poly(x, 2, raw = TRUE)", "scale(x)", "I(x^2)", "log1p(x)"],
    ["z"] * 4 + ["log10(z)", "exp(z/5)", "poly(z, 3)", "I(1/z)", "I(z - x/2)", "I(z > 3)"],
    ["`odd name`"],
    ["f"],
    ["flag"],
    ["factor(k)", "k"],
]


def table(seed, sizes=None):
    """Three groups with shuffled rows, some gaps, and factors whose levels differ by group."""
    draw = random.Random(seed)
    rows = []
    for group, size in zip("PQR", sizes or draw.choices(range(30, 90), k=3), strict=False):
        levels, slope = ["b", *draw.sample(["a", "C", "d", "e e"], 2)], draw.uniform(0.2, 2)
        for day in draw.sample(range(400), size):
            x, z, f = draw.uniform(0.5, 10), draw.uniform(1, 6), draw.choice(levels)
            y = 20 + slope * x + draw.gauss(0, 1 + x / 5) + z + levels.index(f)
            row = {"y": y, "x": x, "z": z, "odd name": draw.gauss(100, 20), "w": draw.uniform(0.2, 4)}
            row = {name: round(value, 3) if draw.random() > 0.015 else None for name, value in row.items()}
            row |= {"f": f, "flag": draw.random() < 0.5, "k": draw.choice([2, 10, 30]), "g": group}
            rows.append(row | {"firm": draw.randrange(14), "day": date(2020, 1, 1) + timedelta(day)})
    draw.shuffle(rows)
    return pl.DataFrame(rows)


def random_case(seed):
    draw = random.Random(seed)
    variables = [draw.choice(each) for each in draw.sample(SPELLINGS, draw.choice([1, 2, 2, 3, 3, 4]))]

    def joined(names):
        if len(names) == 1:
            return names[0]
        cut = draw.randrange(1, len(names))
        operator = draw.choice(["+", "+", "+", "*", "*", ":", "/", "^"] if len(names) < 4 else "+")
        if operator == "^":
            return f"({' + '.join(names)})^2"
        return f"({joined(names[:cut])} {operator} {joined(names[cut:])})"

    extras = [""] * 8 + [
        " - 1",
        " + 0",
        " + offset(z/2)",
        f" - {variables[0]}",
        f" + {':'.join(variables[:2])}",
    ]
    case = {"formula": f"{draw.choice(RESPONSES)} ~ {joined(variables)}{draw.choice(extras)}"}
    case |= draw.choice([{}] * 3 + [{"weights": "w"}, {"weights": "1 / x^2"}])
    case |= draw.choice(
        [{}] * 3 + [{"level": 0.99}, {"reference": {"f": "b"}} if "f" in variables[1:] else {}]
    )
    case |= draw.choice(
        [{}] * 7
        + [{"standard_errors": kind} for kind in ("HC0", "HC1", "HC2", "HC3")]
        + [{"standard_errors": "cluster", "cluster": "firm"}]
        + [{"standard_errors": "newey-west", "order_by": "day", **lags} for lags in ({}, {"lags": 2})]
    )
    return case | features(case, draw, narrow=len(variables) < 3)


def features(case, draw, narrow):
    """Some cases get further fits, alone or together. R can read these conditions as they are."""
    added, response = {}, case["formula"].partition("~")[0]
    if "standard_errors" not in case and draw.random() < 0.25:
        added["method"] = "huber"
    elif draw.random() < 0.12:
        added["rivals"] = [
            f"{response}~ {' + '.join(map(draw.choice, draw.sample(SPELLINGS, k)))}" for k in (1, 2)
        ]
    order_by = case.get("order_by") or draw.choice(["day", "day", "firm"])  # many rows share a firm
    if narrow and draw.random() < 0.2:
        by_rows = [{"window": 45}, {"window": 28, "step": 17}]
        by_days = [{"window": "290d"}, {"window": "240d", "step": "70d"}] * (order_by == "day")
        added |= {"order_by": order_by, "rolling": draw.choice(by_rows + by_days)}
    if narrow and "cluster" not in case and draw.random() < 0.25:
        cut, later = ("'2020-09-15'", "'2020-10-20'") if order_by == "day" else (9, 10)
        periods = draw.choice([{}, {"reporting": f"{order_by} >= {later}"}])
        added |= {"order_by": order_by, "monitor": {"baseline": f"{order_by} < {cut}", **periods}}
    return added

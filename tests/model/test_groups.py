import pickle
import random

import numpy as np
import polars as pl
import pytest

import regpipe
from regpipe.errors import DataError
from regpipe.model import numbering
from regpipe.model.groups import Groups
from regpipe.tables.adjust import benjamini_hochberg
from regpipe.tables.summary import Summary


def members(groups):
    rows = np.split(groups.segments.rows, groups.segments.starts[1:])
    return [(key[1:], each.tolist()) for key, each in zip(groups.keys.rows(), rows, strict=True)]


def test_keys_stay_as_typed_and_numbers_sort_by_value():
    keys = ["10", "7", " 7", "07", "NA", "", None, "e\u0301", "\xe9"]
    glance = regpipe.fit(pl.DataFrame({"g": keys, "y": range(9)}), "y ~ 1", "g").glance
    assert glance.select("g", "nobs").rows() == [
        ("07", 1),
        ("7", 2),
        ("10", 1),
        ("NA", 1),
        ("\xe9", 2),
        (None, 2),
    ]


@pytest.mark.parametrize("colliding", [False, True])
def test_rows_go_to_their_groups_in_time_order(colliding, monkeypatch):
    if colliding:
        monkeypatch.setattr(pl.Series, "hash", lambda self, seed: pl.zeros(len(self), pl.UInt64, eager=True))
    a, b, t = np.random.default_rng(1).integers(0, 4, (3, 200)).tolist()
    frame = pl.DataFrame({"a": [str(each) for each in a], "b": b, "t": t})
    rows = sorted(range(200), key=t.__getitem__)
    expected = [
        ((str(i), j), [r for r in rows if (a[r], b[r]) == (i, j)]) for i in range(4) for j in range(4)
    ]
    assert members(Groups.of(frame, ["a", "b"], "t")) == expected


@pytest.mark.parametrize("seed", range(12))
def test_rows_that_are_nearly_in_order_still_end_in_order(seed, monkeypatch):
    monkeypatch.setattr(numbering, "STRETCH", 16)
    draw = np.random.default_rng(seed)
    keys, times = draw.integers(0, 60, 150), np.arange(150.0)
    keys = np.sort(keys) if seed % 2 else keys
    times[draw.integers(0, 150, seed % 3)] = [np.nan, -1][: seed % 3]
    rows = np.argsort(times, kind="stable").tolist()
    expected = [((key,), [row for row in rows if keys[row] == key]) for key in sorted(set(keys))]
    assert members(Groups.of(pl.DataFrame({"k": keys, "t": times}), ["k"], "t", threads=2)) == expected


def test_zero_is_one_key_whatever_its_sign():
    found = Groups.of(pl.DataFrame({"k": [-0.0, None, 0.0, -0.0]}), ["k"])
    assert str(members(found)) == "[((0.0,), [0, 2, 3]), ((None,), [1])]"


@pytest.mark.parametrize("prefix", ["", "a long start that all keys share "])
def test_many_text_keys_are_grouped_and_ordered_by_code_point(prefix, monkeypatch):
    monkeypatch.setattr(numbering, "STRETCH", 64)
    draw = random.Random(3)
    names = [prefix + "".join(draw.choices(["a", "é", "\0", "😀", "12345678x"], k=n % 4)) for n in range(999)]
    keys = [*(f"{name}z" * (n % 2) or name for n, name in enumerate(names)), None]
    found = Groups.of(pl.DataFrame({"k": keys}), ["k"], threads=3)
    ordered = [*sorted(set(keys) - {None}), None]
    assert members(found) == [((key,), [row for row, k in enumerate(keys) if k == key]) for key in ordered]


def test_a_key_named_like_a_result_column_is_renamed_but_not_in_augmented():
    result = regpipe.fit(pl.DataFrame({"term": ["a", "a"], "y": [1, 2]}), "y ~ 1", "term")
    assert result.coefficients.select("term_group", "term").rows() == [("a", "(Intercept)")]
    assert result.augmented.columns[:3] == ["term", "y", ".row"]


def test_p_values_are_adjusted_within_each_family():
    p, family = np.array([0.01, 0.5, 0.04, np.nan, 0.03, 0.1]), np.array([0, 1, 0, 0, 0, 1])
    assert benjamini_hochberg(p, family) == pytest.approx([0.03, 0.5, 0.04, np.nan, 0.04, 0.2], nan_ok=True)


def test_families_of_any_size_are_adjusted_by_the_definition():
    draw = np.random.default_rng(1)
    p, family = draw.choice([np.nan, 0, 1, *draw.random(50) ** 3], 600), draw.geometric(0.1, 600)
    for own, adjusted, fellows in zip(p, benjamini_hochberg(p, family), family, strict=True):
        tests = p[(family == fellows) & (p >= 0)]
        bounds = [each * len(tests) / (tests <= each).sum() for each in tests[tests >= own]]
        assert adjusted == pytest.approx(min(bounds, default=np.nan), nan_ok=True)


@pytest.mark.parametrize("labels", [["W9", "W10", "W11"], ["2023-Q4", "2024-Q1", "2024-Q2"]])
def test_labels_of_one_pattern_are_in_the_order_of_their_numbers(labels):
    assert Groups.of(pl.DataFrame({"t": [None, *labels[::-1]]}), [], "t").segments.rows.tolist() == [
        3,
        2,
        1,
        0,
    ]


@pytest.mark.parametrize("labels", [["Jan", "Feb"], ["Q4 2023", "Q1 2024"]])
def test_other_text_gives_no_order(labels):
    with pytest.raises(DataError, match="order in time is not plain"):
        regpipe.fit(pl.DataFrame({"t": labels, "y": [1, 2]}), "y ~ 1", order_by="t")


@pytest.mark.parametrize(("key", "wanted"), [("007", 7), ("0,5", 0.5), ("2.50", 2.5), ("true", True)])
def test_a_row_to_predict_finds_its_group_by_value(key, wanted):
    result = regpipe.fit(pl.DataFrame({"g": [key, "7,000"], "y": [1, 2]}), "y ~ 1", "g")
    assert result.predict(pl.DataFrame({"g": [wanted]})).select("g", ".fitted").rows() == [(key, 1)]


def test_a_summary_does_not_hold_the_text_of_all_rows():
    rows = np.arange(50_000)
    frame = pl.DataFrame({"g": rows % 7, "f": rows % 3, "y": rows}).with_columns(
        (pl.col("g", "f").cast(str) + ", a name too long to be stored in place").name.keep()
    )
    summary = Summary.of(regpipe.fit(frame, "y ~ f", "g")._analysed.part, {})
    assert len(pickle.dumps(summary)) < 100_000

"""R's saved answers. `python tests/r/compare.py --save` makes them again."""

import json
from collections import Counter

import polars as pl
import pytest

from r.cases import FIXED
from r.compare import SAVED_ANSWERS, SAVED_TABLE, differences

SAVED = [json.loads(line) for line in SAVED_ANSWERS.read_text().splitlines()]
TABLE = pl.read_csv(SAVED_TABLE, try_parse_dates=True)


@pytest.mark.parametrize(("case", "answers"), SAVED, ids=[" ".join(map(str, c.values())) for c, _ in SAVED])
def test_every_table_has_rs_numbers(case, answers):
    tally = Counter()
    assert list(differences(case, TABLE, answers, tally)) == []
    assert tally["groups compared"] == 2


def test_the_saved_answers_are_those_of_the_listed_cases():
    assert [case for case, _ in SAVED] == FIXED


def test_the_comparison_notices_a_change_in_the_fifth_digit():
    case, answers = SAVED[0]
    assert list(differences(case, TABLE.with_columns(pl.col("y") * 1.00001), answers, Counter()))

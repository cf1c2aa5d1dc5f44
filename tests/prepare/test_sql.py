"""SQL means the same wherever it stands."""

from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

import regpipe
from regpipe.errors import ConfigError
from regpipe.prepare.sql import Sql

NOW = datetime(2026, 1, 11, 1, 30, tzinfo=timezone(timedelta(hours=2)))
ROW = pl.DataFrame(
    {
        "day": [date(2026, 1, 5)],
        "at": [datetime(2026, 1, 7, 12, tzinfo=UTC)],
        "n": pl.Series([3], dtype=pl.UInt8),
        "none": pl.Series([None], dtype=pl.Float64),
        "key": ["007"],
        "from": [1],
        "^a.*$": [1.5],
        "limit": [2],
    }
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7 / 2", 3.5),
        ("100000 * 100000", 10**10),
        ('"^a.*$" * 2', 3),
        ("1.0 / 3", 1 / 3),
        ("n - 5", -2),
        ("power(2, -n)", 0.125),
        ("day - DATE '2026-01-01'", 4),
        ("day - '2026-01-01'", 4),
        ("at - day", 2.5),
        ("abs(day - at) * 24", 60),
        ("at - day > interval '2 days'", True),
        ("day + 3", date(2026, 1, 8)),
        ("day - 0.5", datetime(2026, 1, 4, 12)),
        ("day + interval '6 hours'", datetime(2026, 1, 5, 6)),
        ("current_date", date(2026, 1, 10)),
        ("now()", datetime(2026, 1, 10, 23, 30)),
        ("current_date - day", 5),
        ("day >= current_date - 7", True),
        ("at > '2026-01-07T13:00+02:00'", True),
        ("date_trunc('month', day)", datetime(2026, 1, 1)),
        ("greatest(n, 5)", 5),
        ("greatest(none, 5)", None),
        ("least(5, sqrt(-n * 1.0))", None),
        ("case when ln(-1.0) > 0 then 1 else 0 end", 0),
        ("key = 7 and key = '007' and key <> '7'", True),
        ("from + limit", 3),
        ("date(at)", date(2026, 1, 7)),
        ("case day when '2026-01-05' then 1 else 0 end", 1),
        ("case n + 1 when 3 then 'a' when 4 then 'b' end", "b"),
        ("nullif(key, 7)", None),
        ("nullif(n - 1, 3)", 2),
        ("none <=> 1", False),
        ("trim(leading '0' from key)", "7"),
    ],
)
def test_values(text, value):
    assert Sql(text, "a setting", NOW).values(ROW).to_list() == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n ^ 2", "power"),
        ("log(n)", "log10"),
        ("n * 4000000000 * 4000000000", "too large"),
        ("day + at", "a date may have days"),
        ("n in (select 1 from read_csv('x'))", "other rows"),
        ("n; drop table t", "cannot be read"),
        ("nothing(n)", "unsupported function"),
        ("(" * 200 + "n" + ")" * 200, "nested"),
    ],
)
def test_slips_name_their_setting(text, message):
    with pytest.raises(ConfigError, match=f"a setting .* cannot be used: .*{message}"):
        Sql(text, "a setting").values(ROW)


def test_where_columns_and_checks_share_the_runs_time():
    days = [date(2026, 1, day) for day in range(1, 11)]
    result = regpipe.fit(
        pl.DataFrame({"day": days, "y": [2.0 * day.day for day in days]}),
        "y ~ age",
        as_of="2026-01-11T01:00+02:00",
        where="current_date - day < 5",
        columns={"age": "current_date - day"},
        checks=[{"name": "Dated", "require": "nobs = current_date - DATE '2026-01-05'"}],
    )
    assert result.coefficients["estimate"].to_list() == pytest.approx([20, -2])
    assert result.checks["passed"].to_list() == [True]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("n - count(*)", [-2, 2, 0]),
        ("n - avg(n) over (partition by site)", [-1, 0, 1]),
        ("count(*) over (partition by site)", [2, 1, 2]),
        ("rank() over (order by n desc)", [3, 1, 2]),
        ("n - sum(n) filter (where site = 'a')", [-3, 1, -1]),
    ],
)
def test_only_a_check_may_look_at_other_rows(text, values):
    groups = pl.DataFrame({"site": ["a", "b", "a"], "n": [1, 5, 3]})
    assert Sql(text, "a check", across_rows=True).values(groups).to_list() == values
    with pytest.raises(ConfigError, match="other rows"):
        Sql(text, "data.where").values(groups)


def test_the_words_of_a_window_may_be_names():
    frame = pl.DataFrame({"filter": [1], "over": [2], "desc": [3]})
    assert Sql("(filter) + over + desc", "a setting").values(frame).to_list() == [6]

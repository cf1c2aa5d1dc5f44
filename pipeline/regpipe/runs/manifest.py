"""`run.json`: what a run did, and to what."""

from datetime import datetime
from typing import Any, Literal

from regpipe.schema.account import Account, Record

FORMAT_VERSION = 1
SAME_INPUT = "The input is identical to the previous run's. If it should be new, its feed may have stopped."


class Comparison(Record):
    """How this run stands to the one before it."""

    state: Literal["first_run", "model_changed", "compared"] = "first_run"
    previous_run: str | None = None
    same_input: bool = False
    history: tuple[str, ...] = ()  # the earlier runs in the table of that name, newest first


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    run_id: str
    created: datetime
    now: datetime | None = None  # what SQL's `now()` was: the run's start, or `as_of`
    as_of: datetime | None = None  # only if it was given
    config_name: str
    trial: bool  # made by `fit` or `run --no-deliver`, so never the baseline for `changes`
    versions: dict[str, str]
    config: dict[str, Any]  # as in the TOML file, without secrets
    keys: tuple[str, ...] | None = (
        None  # the group columns as the tables name them; the first release omits it
    )
    data: Account
    predict_data: Account | None = None
    rows_used: int
    rows_excluded: dict[str, int]  # by the reason in `.excluded`
    groups: dict[str, int]  # by status
    comparison: Comparison = Comparison()
    verdict: str | None = None  # the report's headline; the first release omits it
    needs_attention: bool = False
    notices: tuple[str, ...]  # all of them, the loader's included
    report_notices: tuple[str, ...] = ()  # those of them that rendering gave
    timings: dict[str, float]  # seconds by stage

"""The `predictions` table: each new row, for each fitted group that it is meant for."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from regpipe.analyses import TABLES
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.predictions import PredictConfig
from regpipe.model import Fits
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.keys import spelled
from regpipe.model.own_units import OwnUnits
from regpipe.prepare import read_new_rows
from regpipe.schema.names import result_keys

NEW_ROW = ".new_row"


class Predictions(Computation[PredictConfig]):
    def across(self, fleet: Fleet, own: Frames) -> Output:
        at, paths = self.settings.at, self.settings.path
        if not (at or paths):
            return Output()
        keys, around = self.model.group_by, fleet.around
        needed = [name for name in self.model.parsed.predictor_columns if name not in keys]
        with tempfile.TemporaryDirectory(dir=around.scratch) as scratch:
            frames, account = read_new_rows(
                at, paths, around.data, self.columns, needed, keys, around.folder, Path(scratch)
            )
        table, unmatched = predictions(fleet.fits, frames)
        notices = [*(account.notices if account else ()), *unmatched]
        return Output({"predictions": table}, notices=notices, manifest={"predict_data": account})


def predictions(fits: Fits, frames: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[str]]:
    """The table, and a notice of rows that name no fitted group. A frame's rows all give the same keys."""
    keys, tables, lost, first = list(fits.model.group_by), [], pl.Series(dtype=pl.UInt32), 1
    made: set[str] = set()
    for frame in frames:
        numbered = frame.with_row_index(NEW_ROW, first)
        first += frame.height
        pairs = _pairs(numbered, fits.keys, [key for key in keys if key in frame.columns])
        lost = lost.append(numbered.join(pairs, on=NEW_ROW, how="anti")[NEW_ROW])
        rows = pairs.join(fits.keys, on=GROUP).join(numbered.drop(keys, strict=False), on=NEW_ROW)
        results = _with_own_units(fits.predict(rows), OwnUnits.of(fits.design.formula.response))
        if ".response" in (known := fits.evaluate(rows)).columns:
            results = results.with_columns((known[".response"] - results[".fitted"]).alias(".resid"))
        # A model of an earlier run's `.resid` has a column named like a result.
        rows = rows.rename({name: f"{name}_input" for name in results.columns if name in rows.columns})
        made.update(results.columns)
        tables.append(rows.hstack(results))
    table = pl.concat(tables, how="diagonal_relaxed").sort(GROUP, NEW_ROW).drop(GROUP, NEW_ROW)
    added = [name for name in TABLES["predictions"].columns if name in made and name in table.columns]
    renamed = dict(zip(keys, result_keys(keys), strict=True))
    # A new row's own column can hold the name that a key takes here.
    renamed |= {new: f"{new}_input" for old, new in renamed.items() if new != old and new in table.columns}
    table = table[[name for name in table.columns if name not in added] + added].rename(renamed)
    if lost.is_empty():
        return table, []
    shown = ", ".join(map(str, lost.sort().head(10))) + (
        f" and {len(lost) - 10:,} more" if len(lost) > 10 else ""
    )
    return table, [f"No fitted group matches {'row' if len(lost) == 1 else 'rows'} {shown} of [predict]."]


def _with_own_units(results: pl.DataFrame, units: OwnUnits | None) -> pl.DataFrame:
    if units is None:
        return results
    fitted, *ends = units.back(results.select(".fitted", ".pred_low", ".pred_high").to_numpy().T)
    own = {".response": fitted, ".response_low": np.minimum(*ends), ".response_high": np.maximum(*ends)}
    return results.hstack([nulled(each).alias(name) for name, each in own.items()])


def _pairs(rows: pl.DataFrame, groups: pl.DataFrame, given: list[str]) -> pl.DataFrame:
    """Each row's groups: those spelled as it is or, if there are none, those of the same value."""
    if not given:
        return rows.select(NEW_ROW).join(groups.select(GROUP), how="cross")

    def matched(rows: pl.DataFrame, by_value: bool) -> pl.DataFrame:
        left, right = (
            pl.DataFrame({name: frame[name]} | {key: spelled(frame[key], by_value) for key in given})
            for name, frame in ((NEW_ROW, rows), (GROUP, groups))
        )
        return left.join(right, on=given, nulls_equal=True).select(NEW_ROW, GROUP)

    exact = matched(rows, by_value=False)
    return pl.concat([exact, matched(rows.join(exact, on=NEW_ROW, how="anti"), by_value=True)])

"""Each sample's concentration with its interval, and each run's detection limits."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import polars as pl

from regpipe.analyses.calibration import CalibrationConfig
from regpipe.analyses.calibration.curves import Curves
from regpipe.analyses.calibration.roots import first_root
from regpipe.core.arrays import Floats, Ints, defined
from regpipe.core.distributions import t_critical
from regpipe.errors import DataError
from regpipe.formula import Column
from regpipe.load import cleaned
from regpipe.load.cells.text import respelled
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.model.numbering import first_rows, numbered
from regpipe.tables.part import Part

RANGES = pl.Series(["below", "within", "above", None])
ICH_LOD, ICH_LOQ = 3.3, 10
DIN_ALPHA, DIN_K = 0.01, 3


def unknowns(part: Part, curves: Curves, rows: Ints, settings: CalibrationConfig) -> pl.DataFrame:
    """The table, but for `accepted`. `rows` are the replicates, in input order."""
    plan, sigma = part.plan, part.results.group("sigma")
    names, of_row, firsts = _samples(part, rows, settings.sample)
    n, at = np.bincount(of_row), plan.groups.of_row[rows[firsts]]
    response = np.bincount(of_row, plan.rows.response[rows]) / n
    estimate = curves.solve(response, at)
    scatter = _scatter(part, curves, rows, of_row, firsts, estimate)

    def spread(x: Floats, own: Floats, at: Ints) -> Floats:
        return sigma[at] * np.sqrt(np.maximum(own + _squares(curves.along(x, at)), 0))

    own = scatter(estimate, slice(None))
    error = defined(own >= 0, spread(estimate, own, at) / np.abs(curves.slope(estimate, at)))
    t = t_critical(plan.model.level, part.results.group("df_residual"))[at]
    low, high = estimate - t * error, estimate + t * error
    if settings.interval == "inversion":

        def outside(x: Floats, which: Ints) -> Floats:
            miss = np.abs(response[which] - curves.height(x, at[which]))
            return np.asarray(miss - t[which] * spread(x, scatter(x, which), at[which]))

        low, high = (
            first_root(outside, estimate, side * t * error, end[at])
            for side, end in zip((-1, 1), curves.ends, strict=True)
        )
    every, rising = np.arange(len(sigma)), response * curves.direction[at]
    bottom, top = ((curves.height(x, every) * curves.direction)[at] for x in (curves.lowest, curves.highest))
    place = (rising >= bottom).astype(np.uint32) + (rising > top)
    place[np.isnan(rising)] = 3
    dilution = _dilutions(part, rows, of_row, firsts, settings)
    scaled = {"estimate": estimate, "std_error": error, "conf_low": low, "conf_high": high}
    return pl.DataFrame(
        {GROUP: at, "sample": names, "n": n, "response": nulled(response)}
        | {name: nulled(each * dilution) for name, each in scaled.items()}
        | {"range": RANGES.gather(place), "dilution": dilution, ".row": part.frame[".row"][rows[firsts]]}
    )


def detection_limits(part: Part, curves: Curves, method: str) -> tuple[Floats, Floats]:
    formula, every = part.plan.design.formula, np.arange(len(curves.lowest))
    zero, df = np.zeros(len(every)), part.results.group("df_residual")
    if not (isinstance(curves.sole_term, Column) and formula.intercept) or formula.response.children:
        return zero + np.nan, zero + np.nan
    unit = part.results.group("sigma") / (curves.centred[1] * curves.direction)
    if method == "ich":
        unit *= np.sqrt(_squares(curves.along(zero, every))) if part.plan.model.weights else 1
        return ICH_LOD * unit, ICH_LOQ * unit

    def error(x: Floats, at: Ints) -> Floats:
        return np.asarray(unit[at] * np.sqrt(1 + _squares(curves.along(x, at))))

    critical, t = t_critical(1 - 2 * DIN_ALPHA, df) * error(zero, every), t_critical(1 - DIN_ALPHA, df)
    loq = first_root(lambda x, at: x - DIN_K * t[at] * error(x, at), zero, critical, zero + np.inf)
    return 2 * critical, loq


def _squares(columns: list[Floats]) -> Floats:
    return reduce(np.add, (each * each for each in columns))


def _samples(part: Part, rows: Ints, column: str | None) -> tuple[pl.Series, Ints, Ints]:
    """Their names, each replicate's sample, and each sample's first replicate. Nameless rows stay apart."""
    places = np.arange(len(rows))
    if column is None:
        return part.frame[".row"][rows], places, places
    names = part.frame[column][rows]
    if names.dtype in (pl.String, pl.Categorical, pl.Enum):
        names = respelled(names.cast(pl.String), cleaned)
    frame = pl.DataFrame({GROUP: part.plan.groups.of_row[rows], "name": names})
    sample, distinct = numbered(frame, part.results.threads)
    leader = np.where(names.is_null().to_numpy(), places, first_rows(sample, distinct.height)[sample])
    firsts = np.flatnonzero(leader == places)
    return names[firsts], (np.cumsum(leader == places) - 1)[leader], firsts


def _scatter(
    part: Part, curves: Curves, rows: Ints, of_row: Ints, firsts: Ints, estimate: Floats
) -> Callable[[Floats, Ints | slice], Floats]:
    """1 / (n w), for some of the samples, with the weight that each would have at x."""
    plan, n = part.plan, np.bincount(of_row)
    if (weights := plan.model.parsed_weights) is None:
        return lambda x, which: 1 / n[which]
    formula, group = plan.design.formula, plan.groups.of_row[rows]
    amount = formula.predictor_columns[0]
    given = {name: plan.rows.values.column(name).high[rows] for name in weights.columns if name != amount}
    for name in given.keys() & formula.response.columns:
        given[name] = (np.bincount(of_row, given[name]) / n)[of_row]

    def variance(x: Floats, replicates: Ints | slice) -> Floats:
        columns = {name: each[replicates] for name, each in given.items()} | {amount: x}
        return 1 / curves.values(columns, group[replicates]).plain(weights)

    share = 1 / n
    if given.keys() - formula.response.columns:  # Replicates can differ in weight, and their variances add.
        each = variance(estimate[of_row], slice(None))
        share = (
            np.bincount(of_row, np.where(each == each[firsts][of_row], 1, each / each[firsts][of_row])) / n**2
        )
    return lambda x, which: share[which] * variance(x, firsts[which])


def _dilutions(part: Part, rows: Ints, of_row: Ints, firsts: Ints, settings: CalibrationConfig) -> Floats:
    if settings.dilution is None:
        return np.ones(len(firsts))
    given = part.plan.rows.values.column(settings.dilution).high[rows]
    given[np.isnan(given)] = 1
    shared = given[firsts]
    if (wrong := np.flatnonzero((given != shared[of_row]) | (given <= 0) | np.isinf(given))).size:
        place, first = wrong[0], firsts[of_row[wrong[0]]]
        row = part.frame.row(rows[place], named=True)
        whose = f'Sample "{row[settings.sample]}"' if settings.sample else "An unknown"
        whose += "".join(f' of {key} "{row[key]}"' for key in part.plan.model.group_by)
        fault = f"{whose} has the {settings.dilution} {given[place]:g} in row {row['.row']}"
        if given[place] == given[first]:
            raise DataError(f"{fault}. A dilution is a number above zero, or empty for 1.")
        raise DataError(
            f"{fault}, and {given[first]:g} in row {part.frame['.row'][int(rows[first])]}. "
            "Replicates must share their dilution: correct it, or give each dilution a name of its own."
        )
    return shared

"""Which misfits are findings. Each gets an urgency, its size over its threshold; 1 or more is a finding."""

from typing import NamedTuple

import numpy as np
import polars as pl

from regpipe.analyses.significance import LARGEST_P, LARGEST_P_IF_GROSS
from regpipe.analyses.standing_out import ALONE, MANY, MOST_URGENT, Fellows, over_threshold
from regpipe.core.evidence.outliers import HIGH_LEVERAGE
from regpipe.core.evidence.shifts import SHORTEST
from regpipe.core.evidence.stuck import SHORTEST_RUN
from regpipe.model.groups import GROUP

# Rival explanations of one scatter, of which a group is told only the surest.
RIVALS = ("curvature", "outlier", "shift", "lack_of_fit")
OTHER_TESTS = ("jump_p", "spread_p", "serial_p")
LEAST_SIZE, LEAST_HARM = 0.6, 2
LEAST_JUMP, LEAST_SIZE_WITH_JUMP = 4.25, 0.3
LEAST_CORRELATION, LEAST_SPREAD_RATIO, LEAST_LEVERAGE_ODDS = 0.4, 2, 15
OF_RESPONSE = 0.3  # of its standard deviation: scatter that a misfit must matter against
GROSS = 1.5  # times the scatter, both the group's and the fleet's
DOMINANT = 2  # a misfit of this size holds four fifths of the scatter, and makes runs and uneven spread
FAR_MOVE = 2  # standard errors, and spreads of the fleet
TIED = 1e-7  # a relative difference that may be rounding alone
PLAIN_STEP = 1e-7
SHARED_DATE = 0.1  # of the fleet

c = pl.col


class Measure(NamedTuple):
    size: pl.Expr
    sure: pl.Expr
    least: float
    ranges: float = 2  # interquartile, to the fleet's fence


def is_suspect() -> pl.Expr:
    """True of every group that can get a finding or a remark, whatever the others do."""
    p = pl.min_horizontal(pl.min_horizontal(f"{kind}_log_p" for kind in RIVALS).exp(), *OTHER_TESTS)
    marked = (c("stuck_length") >= SHORTEST_RUN) | (_leverage_odds() >= LEAST_LEVERAGE_ODDS)
    return ((p <= LARGEST_P_IF_GROSS) | marked).fill_null(False)


def with_p_values(groups: pl.DataFrame, fellows: Fellows) -> pl.DataFrame:
    """For all groups: their tests, and what is usual among their fellows."""
    others = c("nobs") - c("stuck_length")
    usual = (fellows.over(c("stuck_ties").sum()) + 0.5) / (fellows.over(others.sum()) + 1)
    # How often a row equals the one before: the fleet's rate, or the group's own where that is clearly more.
    tied = pl.max_horizontal(usual, (c("stuck_ties") + 10 * usual) / (others + 10))
    stuck_p = (c("nobs") * tied ** (c("stuck_length") - 1)).clip(upper_bound=1)
    return groups.with_columns(surest=_surest()).with_columns(
        *(c(f"{kind}_log_p").exp().alias(f"{kind}_p") for kind in RIVALS),
        stuck_p=pl.when(_run_lengths()[1]).then(stuck_p),
        best_gain=_of_best({kind: c(f"{kind}_gain") for kind in RIVALS}),
        usual=fellows.quantile(c("sigma"), 0.5),
        usual_repeats=fellows.quantile(c("lack_of_fit_left"), 0.5),
        usual_share=fellows.quantile(c("sigma") / c("sd"), 0.5),
        usual_rows=fellows.quantile(c("nobs"), 0.5),
        fellows=fellows.over(pl.len()),
        in_fleet=fellows.are_a_fleet,
    )


def explained(suspects: pl.DataFrame) -> pl.DataFrame:
    """Adds what each group's own evidence says: `best`, the surest explanation, and its figures."""
    tenth, long = _run_lengths()
    ends = pl.min_horizontal("stuck_row", "stuck_end"), pl.max_horizontal("stuck_row", "stuck_end")
    tied = (c("stuck_ties") + 0.5) / (c("nobs") - c("stuck_length") + 1)
    return suspects.with_columns(
        *(_alone(kind).alias(f"{kind}_alone") for kind in RIVALS),
        best=_of_best({kind: pl.lit(kind) for kind in RIVALS}),
        best_left=_of_best({kind: c(f"{kind}_left") for kind in RIVALS}),
        best_p=_of_best({kind: c(f"{kind}_p") for kind in RIVALS}),
        stuck_alone=long & (c("nobs") * tied ** (c("stuck_length") - 1) <= LARGEST_P),
        run_explains=tenth | c("outlier_row").is_between(*ends).fill_null(False),
    ).with_columns(
        dominance=(c("best_gain") / c("best_left")).fill_null(0),
        inflation=c("sigma") / c("best_left"),
        only_stuck=c("stuck_alone") & c("run_explains"),
    )


def judged(groups: pl.DataFrame, everyone: pl.DataFrame, fellows: Fellows, cutoff: float) -> pl.DataFrame:
    """Adds `rival` and `rival_urgency`, and the urgencies `stuck`, `lever`, `spread` and `serial`.

    `groups` are the suspects. Their `place` is that in `everyone`, whose sizes set the thresholds.
    """
    measures = _measures(cutoff)
    groups = groups.with_columns(
        **{f"{name}_size": each.size for name, each in measures.items()},
        **{f"{name}_sure": each.sure for name, each in measures.items()},
    )
    contested = {name: each for name, each in measures.items() if groups[f"{name}_sure"].any()}
    thresholds = everyone.with_columns(**{name: each.size for name, each in contested.items()}).select(
        **{name: fellows.threshold(c(name), each.least, each.ranges) for name, each in contested.items()},
        all=GROUP,
    )
    urgencies = dict.fromkeys(measures, pl.lit(0.0)) | {
        name: over_threshold(
            c(f"{name}_size"), c(f"{name}_sure"), pl.lit(thresholds[name].gather(groups["place"]))
        )
        for name in contested
    }
    for kind in RIVALS:
        # In a handful the usual scatter may be the group's own, which no misfit can exceed.
        alone = pl.max_horizontal(f"{kind}_size", c(f"{kind}_alone") / ALONE)
        urgencies[kind] = (
            pl.when("in_fleet").then(urgencies[kind]).when(f"{kind}_sure").then(alone).otherwise(0)
        )
    spreads = c("outlier_change").abs() / pl.when("in_fleet").then("outlier_spread").otherwise(0)
    moves = (c("outlier_p") <= cutoff) & (c("best") == "outlier")
    groups = groups.with_columns(
        **urgencies, move=pl.when(moves).then(pl.min_horizontal("outlier_errors", spreads) / FAR_MOVE)
    ).with_columns(
        rival_urgency=pl.max_horizontal(*RIVALS, "abrupt", "harm", "move"),
        rival=pl.when(c("abrupt") >= 1).then(pl.lit("shift")).otherwise(_named("")),
    )
    return _each_fault_once(_with_shared_dates(groups, fellows))


def _measures(cutoff: float) -> dict[str, Measure]:
    def sure(p: pl.Expr, gross: pl.Expr) -> pl.Expr:
        """Few rows cannot be very sure of anything, but the fleet's scatter speaks for a gross misfit too."""
        return (p <= cutoff) | gross & (p <= LARGEST_P_IF_GROSS)

    def rival(kind: str) -> Measure:
        gain, left = c(f"{kind}_gain"), c(f"{kind}_left")
        usual = c("usual_repeats" if kind == "lack_of_fit" else "usual")
        size = gain / pl.max_horizontal(left, pl.min_horizontal(usual, OF_RESPONSE * c("sd")))
        gross = gain >= GROSS * pl.max_horizontal(left, usual)
        return Measure(size, sure(c(f"{kind}_p"), gross), LEAST_SIZE, 2.5 if kind == "outlier" else 2)

    jump = c("jump") / pl.max_horizontal("jump_left", pl.min_horizontal("usual", "sd"))
    jumps = sure(pl.min_horizontal("jump_p", "shift_p"), c("jump") >= 2 * GROSS * c("usual"))
    jumps &= (c("best") != "outlier") & (c("shift_gain") >= LEAST_SIZE_WITH_JUMP * c("shift_left"))
    # A misfit that leaves much scatter behind is not large beside that, but may be beside the fleet's.
    harm = c("best_gain") / pl.max_horizontal("usual", c("usual_share") * c("sd"))
    harms = (c("best_p") <= LARGEST_P_IF_GROSS) & (c("dominance") >= 1) & c("in_fleet")
    odds = _leverage_odds()
    return {kind: rival(kind) for kind in RIVALS} | {
        "abrupt": Measure(jump, jumps, LEAST_JUMP),
        "harm": Measure(harm, harms, LEAST_HARM, 3),
        "stuck": Measure(c("stuck_length"), c("stuck_p") <= cutoff, SHORTEST_RUN),
        "lever": Measure(odds, c("roomy") & (odds >= LEAST_LEVERAGE_ODDS), LEAST_LEVERAGE_ODDS),
        "spread": Measure(c("spread_ratio").log(), c("spread_p") <= cutoff, np.log(LEAST_SPREAD_RATIO)),
        "serial": Measure(c("correlation").abs(), c("serial_p") <= cutoff, LEAST_CORRELATION),
    }


def remarks(groups: pl.DataFrame) -> pl.DataFrame:
    """The misfits that each group shows, whatever the others do: `finding`, and whether it is `slight`."""

    def sure(test: str) -> pl.Expr:
        return c(f"{test}_p") <= LARGEST_P_IF_GROSS

    seen = [sure(kind) & (c(f"{kind}_gain") >= LEAST_SIZE * c(f"{kind}_left")) for kind in RIVALS]
    is_plain = pl.any_horizontal(c(f"{kind}_alone") >= ALONE for kind in RIVALS)
    minor = (c("dominance") < DOMINANT) & ~c("only_stuck")
    others = {
        "unequal_spread": sure("spread") & (c("spread_ratio") >= LEAST_SPREAD_RATIO) & minor,
        "autocorrelation": sure("serial") & (c("correlation").abs() >= LEAST_CORRELATION) & minor,
        "influence": c("roomy") & (c("lever_hat") >= 0.95),
        "stuck": c("stuck_alone"),
    }
    kept = GROUP, "dominance", "inflation"
    rival = groups.filter(pl.any_horizontal(seen), ~c("only_stuck")).select(
        *kept,
        finding=_named("_alone"),
        slight=~is_plain & _named("_alone").is_in(["curvature", "shift"]),
    )
    rest = groups.select(*kept, **others).unpivot(index=kept, variable_name="finding").filter("value")
    return pl.concat([rival, rest.select(*kept, "finding", slight=False)], how="diagonal")


def _alone(kind: str) -> pl.Expr:
    """A misfit's size over the least, without a fleet. A smooth one must matter beside the whole response."""
    turns = (c("shift_terms") == 2) & (c("jump") < LEAST_JUMP * c("jump_left"))
    smooth = turns if kind == "shift" else pl.lit(kind == "curvature")
    floor = pl.when(smooth).then(OF_RESPONSE * c("sd"))
    size = c(f"{kind}_gain") / pl.max_horizontal(f"{kind}_left", floor) / LEAST_SIZE
    return pl.when(c(f"{kind}_p") <= LARGEST_P_IF_GROSS).then(size).otherwise(0)


def _named(ending: str) -> pl.Expr:
    """The surest explanation, but only repeats make a finding of a slight bend. `ending` names the sizes."""
    lacking = (c(f"lack_of_fit{ending}") >= 1) & (c(f"curvature{ending}") < 1) & (c("best") == "curvature")
    return pl.when(lacking).then(pl.lit("lack_of_fit")).otherwise("best")


def _of_best(values: dict[str, pl.Expr]) -> pl.Expr:
    """The value for the surest explanation."""
    return pl.coalesce(
        pl.when(c("surest") == number).then(values[kind]) for number, kind in enumerate(RIVALS)
    )


def _surest() -> pl.Expr:
    """The explanation's place in `RIVALS`. Of two that are one test, it is the first."""
    # A curve can always reach one far row, and then explains nearly as much as setting it aside.
    lever = pl.when(c("outlier_hat") >= HIGH_LEVERAGE).then(1.2).otherwise(1)
    # Far rows that one shift explains about as well lie together, though runs make that shift less sure.
    together = (c("outlier_terms") >= SHORTEST) & (c("shift_left") <= 1.25 * c("outlier_left"))
    plain = together & (c("shift_log_p") <= np.log(PLAIN_STEP))
    outlier = pl.when(plain).then(0).otherwise(c("outlier_log_p") * lever)
    values = [outlier if kind == "outlier" else c(f"{kind}_log_p") for kind in RIVALS]
    least = pl.min_horizontal(values) * (1 - TIED)
    return pl.coalesce(pl.when(each <= least).then(pl.lit(n, pl.Int8)) for n, each in enumerate(values))


def _run_lengths() -> tuple[pl.Expr, pl.Expr]:
    """Whether a run of one reading is a tenth of the rows; and whether it is long."""
    # Rounded or sorted data has plateaus of its own, so among other ties a run must be a tenth of the rows.
    length = c("stuck_length")
    tenth = (10 * length >= c("nobs")) & (length >= SHORTEST_RUN)
    return tenth, tenth | (100 * c("stuck_ties") <= c("nobs") - length) & (length > SHORTEST_RUN)


def _leverage_odds() -> pl.Expr:
    return (c("lever_hat") / (1 - c("lever_hat"))).clip(upper_bound=100)


def _with_shared_dates(groups: pl.DataFrame, fellows: Fellows) -> pl.DataFrame:
    """`date` is when many groups have an outlier or a shift. They then need to stand out from one another."""
    dates = (
        pl.when(c("rival") == kind, c(f"{kind}_p") <= LARGEST_P_IF_GROSS).then(f"{kind}_row_time")
        for kind in ("outlier", "shift")
    )
    groups = groups.with_columns(date=pl.when(~c("only_stuck")).then(pl.coalesce(dates)))
    if groups["date"].count() < MANY:
        return groups.with_columns(groups["date"].clear(groups.height))
    count = fellows.over(c("date").count(), "rival", "date")
    by_chance = fellows.over(c("date").count(), "rival") / c("usual_rows")
    many = count >= pl.max_horizontal(MANY, SHARED_DATE * c("fellows"), 4 * by_chance)
    groups = groups.with_columns(date=pl.when(many, "in_fleet").then("date"))
    fence = pl.when(c("date").is_not_null()).then(fellows.fence(c("rival_urgency"), 2, "rival", "date"))
    return groups.with_columns(c("rival_urgency") / pl.max_horizontal(fence, 1))


def _each_fault_once(groups: pl.DataFrame) -> pl.DataFrame:
    """One fault sets off several tests. The finding that names it takes the urgency of the others."""
    rival = c("rival_urgency") >= 1
    shifted = (rival & (c("rival") == "shift") & c("only_stuck")).fill_null(False)
    stuck = (c("stuck") >= 1) & c("run_explains") | shifted
    urgency = c("rival_urgency").clip(upper_bound=MOST_URGENT)
    explained = stuck | (c("dominance") >= DOMINANT)
    # A bend and a step make runs of their own. But runs also wander, and can pass for a less sure step.
    in_runs = (c("rival") == "shift") & (c("shift_p") <= PLAIN_STEP)
    in_runs |= c("unbent_correlation").abs() < LEAST_CORRELATION
    same_row = (c("rival") == "outlier") & (c("outlier_row") == c("lever_row"))
    return groups.with_columns(
        stuck=pl.when(stuck).then(pl.max_horizontal("stuck", urgency)).otherwise("stuck"),
        rival_urgency=pl.when(~stuck).then(urgency),
        lever=pl.when(~(rival & same_row).fill_null(False)).then("lever"),
        spread=pl.when(~explained).then("spread"),
        serial=pl.when(~explained, ~(rival & in_runs).fill_null(False)).then("serial"),
    )

"""Compares each estimate with the previous run's."""

from dataclasses import replace

import numpy as np
import polars as pl

from regpipe.analyses.changes.history import history
from regpipe.analyses.changes.numbering import number_groups, numbered, same_model
from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import BEFORE_MISFITS, Found, found, shared
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.focus import in_focus
from regpipe.analyses.significance import cutoff
from regpipe.analyses.standing_out import ALONE, MANY, SET, Fellows, over_threshold
from regpipe.core.arrays import Floats, norm
from regpipe.core.distributions import t_two_sided
from regpipe.core.evidence.sketch import DRAWS, sketch
from regpipe.model.fits import nulled
from regpipe.model.fitting import FittedBlock
from regpipe.model.groups import GROUP
from regpipe.model.naming import INTERCEPT
from regpipe.runs.manifest import SAME_INPUT, Comparison
from regpipe.runs.saved import SavedRun
from regpipe.tables.meaning import with_meaning
from regpipe.tables.part import Part

COLUMNS = ("term", "estimate", "std_error", "p_value", "reference")
STEPS = 4_000  # of a stored sketch, in a standard error
AT_A_TIME = 10_000  # sketches
OVERLAPPING = 0.7  # of the error that separate rows would give
LEAST_MOVE = 0.5  # standard errors
USUAL_MOVE, FAR_MOVE = 4, 5  # errors of the difference; and times the fleet's median of them
SURE_LOSS = 2.5  # standard errors of a count

c = pl.col


class Changes(Computation[None]):
    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        fit, frame, rows = block.fit.solution, block.plan.rows.values.frame, block.rows
        formula = self.model.parsed
        names = {*formula.response.columns, *formula.predictor_columns, *filter(None, [self.model.order_by])}
        values = {name: _coarse(frame[name].gather(rows.ravel())) for name in sorted(names)}
        identity = pl.DataFrame(values).hash_rows().to_numpy()
        draws = sketch(fit, identity.reshape(rows.shape))
        draws *= STEPS
        np.rint(draws.clip(-8 * STEPS, 8 * STEPS, out=draws), out=draws)
        return {"sketch": draws.astype(np.int16), "unit_error": norm(fit.r_inverse)}

    def in_partition(self, part: Part) -> Frames:
        groups = part.keys.select(GROUP, constant=nulled(part.results.group("constant")))
        sketches = part.coefficients.select(GROUP, "term").with_columns(
            pl.Series(".sketch", part.results.by_coefficient("sketch", DRAWS).astype(np.int16)),
            nulled(part.results.by_coefficient("unit_error")).alias(".unit_error"),
            # An estimate of any term may move, unless the user says which matter.
            focus=in_focus(part, self.wanted.focus) | (not self.wanted.focus),
        )
        return {"groups": groups, "sketches": sketches}

    def across(self, fleet: Fleet, own: Frames) -> Output:
        kept = {"sketches": own["sketches"].drop("focus")}
        if (previous := fleet.around.previous) is None:
            return Output(kept)
        compared = self._compare(fleet, own, previous)
        now, then = (
            sorted(each.sha256 for each in account.inputs)
            for account in (fleet.around.account, previous.manifest.data)
        )
        comparison = Comparison(
            state="compared" if compared else "model_changed",
            previous_run=previous.manifest.run_id,
            same_input=now == then,
            history=compared.manifest["history"] if compared else (),
        )
        output, notices = compared or Output(), [SAME_INPUT] * comparison.same_input
        return replace(
            output, tables={**kept, **output.tables}, notices=notices, manifest={"comparison": comparison}
        )

    def _compare(self, fleet: Fleet, own: Frames, previous: SavedRun) -> Output | None:
        """None if the model has changed, or the groups are now keyed by another kind of value."""
        model = self.model
        if not same_model(model, previous.model) or not (
            groups := number_groups(fleet.keys, model, previous)
        ):
            return None
        keys, before = groups
        sketches = own["sketches"].drop("focus").clear()  # the first release kept none
        if previous.has("sketches"):
            sketches = numbered(previous, "sketches", before, *sketches.drop(GROUP).columns)
        now = self._estimates(fleet.coefficients, fleet.fits_table, own["sketches"])
        now = now.with_columns(
            own["groups"]["constant"].gather(now[GROUP]), pl.Series(SET, fleet.sets).gather(now[GROUP])
        )
        then = self._estimates(
            numbered(previous, "coefficients", before, *COLUMNS),
            numbered(previous, "fits", before, ".df_tests", ".constants"),
            sketches,
        )
        both = (
            now.join(then, on=[GROUP, "term"], how="full", coalesce=True, suffix="_then")
            .sort(GROUP, "place", "term", nulls_last=True)
            .rename({"estimate_then": "previous"})
        )
        both = _with_change(both.with_columns(apart=_apart(both, own["sketches"], sketches)))
        moved, all_moved = _moved(fleet, both)
        shrunk, all_shrunk = _shrunk(fleet, numbered(previous, "glance", before, "nobs"))
        gone = found("gone", keys.filter(c(GROUP) >= fleet.keys.height).select(GROUP), 2 * BEFORE_MISFITS)
        tables = {"changes": both.select(GROUP, "term", "change", "previous", "estimate")}
        runs: tuple[str, ...] = ()
        if moved.rows.height:
            tables["history"], runs = history(fleet, moved.rows)
        earlier = numbered(previous, "findings", before, "finding", ".subject")
        # To move or shrink again is news each time.
        earlier = earlier.filter(~c("finding").is_in(["moved", "shrunk"]))
        return Output(
            tables,
            [moved, shrunk, gone],
            keys=keys,
            common=[all_moved, all_shrunk],
            earlier=earlier,
            manifest={"history": runs},
        )

    def _estimates(
        self, coefficients: pl.DataFrame, fits: pl.DataFrame, sketches: pl.DataFrame
    ) -> pl.DataFrame:
        # What scale() and poly() learned from the group's rows sets the units of its coefficients.
        learned = [c(name).arr.to_list() for name in sorted(fits.columns) if name.startswith(".constants:")]
        basis = pl.concat_list(learned).list.eval(pl.element().round_sig_figs(9).round(12)) if learned else 0
        # Sketches are in the order of the coefficients, and too large to carry along.
        beside = sketches.drop(GROUP, "term", ".sketch")
        return (
            with_meaning(coefficients.select(GROUP, *COLUMNS), self.design)
            .hstack(beside if beside.height else beside.clear(coefficients.height))
            .with_row_index("place")
            .drop_nulls("estimate")
            .join(fits.select(GROUP, df=".df_tests", basis=basis), on=GROUP, maintain_order="left")
        )


def _coarse(values: pl.Series) -> pl.Series:
    """Without a float's last bits, which a database's sums and means need not repeat from night to night."""
    if not values.dtype.is_numeric():
        return values
    return pl.Series((values.cast(pl.Float64).to_numpy().view(np.int64) + (1 << 15)) >> 16)


def _with_change(both: pl.DataFrame) -> pl.DataFrame:
    """`change` is null where it cannot be judged: without errors, or where the term has changed its sense."""
    shift, now, then = c("estimate") - c("previous"), c("std_error"), c("std_error_then")
    separate = (now**2 + then**2).sqrt()
    welch = (1 / ((now / separate) ** 4 / c("df") + (then / separate) ** 4 / c("df_then"))).fill_nan(1)
    # Rows that both runs have add nothing to the difference. The scatter is the previous run's, which no
    # change has inflated.
    overlapping = c("apart") < OVERLAPPING * (1 + (c(".unit_error") / c(".unit_error_then")) ** 2).sqrt()
    overlapping &= then > 0
    error = pl.when(overlapping).then(c("apart") * then).otherwise(separate)
    comparable = (c("meaning") == c("meaning_then")) & (c("basis") == c("basis_then"))
    both = both.with_columns(
        t=pl.when(comparable).then(shift / error),
        df=pl.when(overlapping).then(1 / (1 / c("df_then") + 1 / DRAWS)).otherwise(welch),
    )
    both = both.with_columns(p=nulled(t_two_sided(both["t"].to_numpy(), both["df"].to_numpy())))
    # In an exact fit, a term without a p-value is zero but for rounding.
    both_zero = (separate == 0) & c("p_value").is_null() & c("p_value_then").is_null()
    both_zero &= (c("term") != INTERCEPT) | (c("constant") == 0)
    same = (shift.abs() <= 1e-9 * c("previous").abs()) | both_zero.fill_null(False)
    return both.with_columns(
        change=pl.when(c("previous").is_null())
        .then(pl.lit("new"))
        .when(c("estimate").is_null())
        .then(pl.lit("gone"))
        .when((c("p") <= cutoff([both["p"]])) & (shift.abs() >= LEAST_MOVE * then) & ~same)
        .then(pl.lit("moved"))
        .when(c("p").is_not_null() | same)
        .then(pl.lit("steady"))
    )


def _apart(both: pl.DataFrame, now: pl.DataFrame, then: pl.DataFrame) -> pl.Series:
    """What chance does to the difference between the two estimates, in the previous one's standard errors."""
    ratios, apart = (both[".unit_error"] / both[".unit_error_then"]).to_numpy(), np.full(both.height, np.nan)
    known = np.flatnonzero(np.isfinite(ratios))
    for some in np.array_split(known, len(known) // AT_A_TIME + 1) if known.size else ():
        new = now[".sketch"].gather(both["place"].gather(some)).to_numpy()
        gaps = new * ratios[some, None] - then[".sketch"].gather(both["place_then"].gather(some)).to_numpy()
        apart[some] = np.sqrt(np.vecdot(gaps, gaps) / DRAWS + 1) / STEPS  # 1, for the sketches' rounding
    return nulled(apart)


def _moved(fleet: Fleet, both: pl.DataFrame) -> tuple[Found, Found]:
    """One finding for a group: about its clearest slope, or else its intercept."""
    fellows, size = Fellows((*Fellows.of(fleet.model).by, "term")), c("t").abs().fill_nan(0).clip(0, 1e4)
    many = fellows.over((c("change") == "moved").sum()) >= MANY
    fence = pl.when(fellows.are_a_fleet, many).then(FAR_MOVE * fellows.quantile(size, 0.5)).otherwise(0)
    moved = both.filter("focus").with_columns(size=size, fence=fence).filter(c("change") == "moved")
    far = (
        moved.filter(c("size") >= c("fence"))
        .with_columns(others=pl.len().over(GROUP) - 1)
        .sort(c("term") == INTERCEPT, "p", maintain_order=True)
        .unique(GROUP, keep="first", maintain_order=True)
    )
    urgency = (c("size") / c("fence").clip(USUAL_MOVE)).clip(1)
    return (
        found("moved", far, urgency, alone=c("others") == 0),
        shared("moved", moved.select(c(GROUP).unique()), fleet.sets),
    )


def _shrunk(fleet: Fleet, then: pl.DataFrame) -> tuple[Found, Found]:
    now = fleet.summary.glance.select(GROUP, pl.Series(SET, fleet.sets), now="nobs").filter(c("now") > 0)
    fellows, loss = Fellows.of(fleet.model), (c("nobs") - c("now")) / (c("nobs") + c("now")).sqrt()
    # Where the other groups' counts hold steady, chance explains less.
    most = (c("nobs") > 2 * c("now")) & (loss >= SURE_LOSS * fellows.quantile(loss.abs(), 0.75).clip(0.5, 1))
    size = (c("nobs") / c("now")).log()
    urgency = over_threshold(size, most, fellows.threshold(size, np.log(2) / ALONE))
    groups = now.join(then.filter(c("nobs") > 0), on=GROUP).with_columns(urgency=urgency).filter(most)
    return (
        found("shrunk", groups.filter(c("urgency") >= 1), c("urgency")),
        shared("shrunk", groups.select(GROUP), fleet.sets),
    )

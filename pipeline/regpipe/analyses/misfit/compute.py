"""Gathers each group's evidence, has it judged, and gives the findings their figures."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import Found, found, shared
from regpipe.analyses.fleet import Fleet
from regpipe.analyses.focus import in_focus
from regpipe.analyses.misfit import judgement
from regpipe.analyses.misfit.measures import BlockEvidence
from regpipe.analyses.misfit.row_names import RowNames, name_columns, time_column
from regpipe.analyses.standing_out import NORMAL_IQR, SET, Fellows
from regpipe.core.arrays import Flags, Floats, Ints, defined, floats
from regpipe.core.evidence.outliers import HIGH_LEVERAGE
from regpipe.model.fits import nulled
from regpipe.model.fitting import FittedBlock
from regpipe.model.groups import GROUP
from regpipe.model.numbering import with_own_text
from regpipe.model.ragged import Ragged
from regpipe.schema.analysis import LEVERAGE, ROBUST_ADVICE
from regpipe.tables.part import Part

ROWS_PER_COEFFICIENT = 4  # with fewer, some row has high leverage by the design's nature
NUMBERS = (
    *(f"{kind}_{each}" for kind in judgement.RIVALS for each in ("gain", "left", "log_p")),
    *("sd", "outlier_terms", "outlier_hat", "lever_hat", "spread_ratio", "spread_p"),
    *("jump", "jump_left", "jump_p", "stuck_length", "stuck_ties", "correlation", "serial_p"),
)
OF_SUSPECTS = ("outlier_amount", "shift_terms", "shift_amount", "shift_lasts", "unbent_correlation")
ROWS = ("outlier_row", "lever_row", "shift_row", "shift_end", "stuck_row", "stuck_end")
REMARKS = {"finding": pl.String, "slight": pl.Boolean, "inflation": pl.Float64}
BROKEN_DATA = ("outlier", "shift", "stuck")

c = pl.col


class Misfit(Computation[None]):
    def in_block(self, block: FittedBlock) -> dict[str, Floats]:
        return BlockEvidence(block, time_column(self.model, self.columns)).measures()

    def in_partition(self, part: Part) -> Frames:
        """Numbers for every group; and for suspects alone, the rows and estimates that a finding names."""
        measure, focus = part.results.measure, in_focus(part, self.wanted.focus).to_numpy()
        evidence = part.keys.select(GROUP).hstack([nulled(measure(name)).alias(name) for name in NUMBERS])
        suspects = np.flatnonzero(evidence.select(judgement.is_suspect()).to_series().to_numpy())
        columns = {GROUP: evidence[GROUP].gather(suspects)}
        columns |= {name: nulled(measure(name)[suspects]) for name in OF_SUSPECTS}
        places = nulled(np.concatenate([measure(name)[suspects] for name in ROWS])).cast(pl.Int64)
        naming = name_columns(self.model, self.columns, part.frame)
        for ending, column in zip(("", "_time", "_name"), naming, strict=True):
            cells = column.gather(places) if len(column) else column.clear(len(places))
            columns |= {
                name + ending: cells.slice(n * len(suspects), len(suspects)) for n, name in enumerate(ROWS)
            }
        for kind in BROKEN_DATA:
            columns |= _most_changed(part, suspects, kind, focus)
        return {"evidence": evidence, "suspects": with_own_text(pl.DataFrame(columns))}

    def p_values(self, fleet: Fleet, own: Frames) -> list[pl.Series]:
        tests = (*judgement.RIVALS, "spread", "serial", "stuck")
        return self._tested(fleet, own).select(f"{test}_p" for test in tests).get_columns()

    def across(self, fleet: Fleet, own: Frames) -> Output:
        if own["suspects"].is_empty():
            return Output({"remarks": own["suspects"].select(GROUP).hstack(pl.DataFrame(schema=REMARKS))})
        tested = self._tested(fleet, own)
        suspects = judgement.explained(self._suspects(fleet, tested, own["suspects"]))
        groups = judgement.judged(suspects, tested, Fellows.of(self.model), fleet.cutoff)
        remarks = judgement.remarks(suspects)
        table = remarks.select(GROUP, *REMARKS).sort(GROUP, maintain_order=True)
        table = table.filter(~c("finding").is_in(fleet.ignored))
        names = RowNames(self.model, self.columns, fleet.around.account)
        common, robust = self._common(fleet, groups, remarks, names), ROBUST_ADVICE not in fleet.ignored
        return Output({"remarks": table}, self._findings(groups, names, robust), common=common)

    def _tested(self, fleet: Fleet, own: Frames) -> pl.DataFrame:
        return fleet.once(self, lambda: self._with_p_values(fleet, own["evidence"]))

    def _with_p_values(self, fleet: Fleet, evidence: pl.DataFrame) -> pl.DataFrame:
        model, fellows, glance = self.model, Fellows.of(self.model), fleet.summary.glance
        runs_matter = bool(model.order_by) and model.standard_errors not in ("cluster", "newey-west")
        groups = (
            glance.select("nobs", "df_residual", "sigma")
            .hstack([*evidence, pl.Series(SET, fleet.sets)])
            .filter(c("sigma").is_not_null())
            .with_columns(
                # A factor's rare level has leverage 1 by its nature.
                roomy=(c("nobs") >= ROWS_PER_COEFFICIENT * (c("nobs") - c("df_residual")))
                & (not self.design.factors and LEVERAGE not in fleet.ignored),
                # A test is null where the errors allow for its fault.
                spread_p=pl.when(model.standard_errors == "classical").then("spread_p"),
                serial_p=pl.when(runs_matter).then("serial_p"),
            )
        )
        return judgement.with_p_values(groups, fellows)

    @staticmethod
    def _suspects(fleet: Fleet, tested: pl.DataFrame, suspects: pl.DataFrame) -> pl.DataFrame:
        """With `outlier_spread`: that of the estimate which the outlier moves, among the group's fellows."""
        suspects = suspects.filter(fleet.summary.glance["sigma"].gather(suspects[GROUP]).is_not_null())
        place = tested[GROUP].search_sorted(suspects[GROUP]).alias("place")
        suspects = tested[place].hstack([*suspects.drop(GROUP), place])
        moved = suspects["outlier_term"].filter(suspects["outlier_p"] <= fleet.cutoff).unique()
        estimates = fleet.summary.coefficients[GROUP, "term", "estimate"].filter(
            c("term").is_in(moved.implode())
        )
        estimates = estimates.with_columns(pl.Series(SET, fleet.sets).gather(estimates[GROUP]))
        quartiles = [c("estimate").quantile(share, "linear") for share in (0.25, 0.75)]
        spreads = estimates.group_by(SET, outlier_term="term").agg(
            outlier_spread=(quartiles[1] - quartiles[0]) / NORMAL_IQR
        )
        return suspects.join(spreads, on=[SET, "outlier_term"], how="left", maintain_order="left")

    def _findings(self, groups: pl.DataFrame, names: RowNames, robust: bool) -> list[Found]:
        design, urgency = self.design, c("rival_urgency")
        groups = groups.filter(pl.max_horizontal(urgency, "stuck", "lever", "spread", "serial") >= 1)
        if groups.is_empty():
            return []
        groups = groups.with_columns(
            c("outlier_terms", "stuck_length").cast(pl.Int64),
            straight=design.has_one_predictor and design.formula.variables[0].column is not None,
            weighted=self.model.weights is not None,
            response=pl.lit(str(design.formula.response)),
            ratio=c("lack_of_fit_gain") / c("lack_of_fit_left"),
        )
        rival = {kind: groups.filter(urgency >= 1, rival=kind) for kind in judgement.RIVALS}
        stuck, lever, spread, serial = (
            groups.filter(c(name) >= 1) for name in ("stuck", "lever", "spread", "serial")
        )
        outliers = names.one(self._with_effect(rival["outlier"], "outlier"), "outlier_row").with_columns(
            lone=c("outlier_terms") == 1,
            above=c("outlier_amount") > 0,
            distance=c("outlier_amount").abs() / c("outlier_left"),
        )
        pulling = c("lone") & (c("outlier_hat") >= HIGH_LEVERAGE)
        lever = names.one(self._with_effect(lever, "outlier"), "lever_row")
        shifts = names.span(self._with_effect(rival["shift"], "shift"), "shift").with_columns(
            turns=c("shift_terms") == 2,
            # The date of a new slope is seldom sharp, and would make it news on many nights.
            subject=pl.when(c("shift_terms") == 1).then("time"),
            lasts=c("shift_lasts") == 1,
            above=c("shift_amount") > 0,
            amount=c("shift_amount").abs(),
        )
        return [
            found("curvature", rival["curvature"], urgency),
            found("lack_of_fit", rival["lack_of_fit"], urgency),
            found("outlier", outliers.filter(~pulling), urgency),
            found("influence", outliers.filter(pulling), urgency, pulling=True, hat="outlier_hat"),
            found("influence", lever, c("lever"), pulling=False, hat="lever_hat"),
            found("shift", shifts, urgency),
            found(
                "stuck", names.span(self._with_effect(stuck, "stuck"), "stuck"), c("stuck"), subject="time"
            ),
            found("unequal_spread", spread, c("spread"), robust=robust),
            found("autocorrelation", serial, c("serial"), positive=c("correlation") > 0),
        ]

    def _with_effect(self, groups: pl.DataFrame, kind: str) -> pl.DataFrame:
        """What the answer would be without this fault."""
        design, term, estimate = self.design, c(f"{kind}_term"), c(f"{kind}_estimate")
        without = estimate + c(f"{kind}_change")
        one = "the mean" if not design.formula.terms else "the slope" if design.has_one_predictor else None
        return groups.with_columns(
            term=term,
            answer=pl.lit(one) if one and not self.wanted.focus else "the estimate for " + term,
            estimate=estimate,
            without=pl.when(without.abs() > 1e-9 * estimate.abs()).then(without).otherwise(0),  # not 7e-18
            matters=(c(f"{kind}_errors") >= 0.5).fill_null(False),
        )

    def _common(
        self, fleet: Fleet, groups: pl.DataFrame, remarks: pl.DataFrame, names: RowNames
    ) -> list[Found]:
        dated = groups.filter(c("date").is_not_null())
        dated = dated.select(
            GROUP,
            finding="rival",
            when=names.moment(dated["date"]),
            slight=False,
            broken=c("dominance") >= judgement.LEAST_SIZE,
        )
        told = groups.filter(c("rival_urgency") >= 1)[GROUP]
        gross = c("finding").is_in(judgement.RIVALS) & ~c("slight") & (c("dominance") >= judgement.DOMINANT)
        remarks = remarks.select(GROUP, "finding", "slight", broken=gross | (c("finding") == "stuck"))
        general = remarks.join(dated, on=[GROUP, "finding"], how="anti", maintain_order="left")
        general = general.remove(c("slight") & c(GROUP).is_in(told.implode()))
        members = pl.concat([dated, general], how="diagonal")
        robust = ROBUST_ADVICE not in fleet.ignored
        return [
            Found(kind, shared(kind, own, fleet.sets).rows.with_columns(robust=robust))
            for (kind,), own in sorted(members.partition_by("finding", as_dict=True).items())
        ]


@np.errstate(all="ignore")
def _most_changed(part: Part, groups: Ints, kind: str, focus: Flags) -> dict[str, pl.Series]:
    """Of each group's focus estimates, the one that this fault changes by most standard errors."""
    results, layout = part.results, Ragged(part.plan.columns.lengths[groups])
    own = (part.plan.columns.starts[groups] - layout.starts)[layout.owner] + np.arange(layout.size)
    change = results.by_coefficient(f"{kind}_change")[own]
    scatter = results.group("sigma") if kind == "stuck" else results.measure(f"{kind}_left")
    errors = np.abs(change) / results.by_coefficient("unit_error")[own] / scatter[groups][layout.owner]
    errors = np.where(focus[own] & np.isfinite(errors), errors, -1)
    most, place = np.maximum.reduceat(errors, layout.starts), np.empty(len(groups), np.intp)
    chosen = np.flatnonzero(errors >= (most - judgement.TIED * np.abs(most))[layout.owner])
    place[layout.owner[chosen]] = chosen
    term, estimate = part.coefficients["term"], results.by_column.get("estimate", np.empty(0))
    numbers = {"estimate": estimate[own[place]], "change": change[place], "errors": most}
    columns = {name: nulled(defined(most >= 0, each)) for name, each in numbers.items()}
    columns["term"] = term.gather(nulled(defined(most >= 0, floats(own[place]))).cast(pl.Int64))
    return {f"{kind}_{name}": column for name, column in columns.items()}

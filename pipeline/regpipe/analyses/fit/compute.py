"""Finds the groups that have no fit, or none that uses a predictor."""

import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import found
from regpipe.analyses.fleet import Fleet
from regpipe.schema.names import NOT_FITTED

URGENCY = 3.0  # a missing answer misleads nobody, so it comes after one that is plainly wrong


class NotFitted(Computation[None]):
    def across(self, fleet: Fleet, own: Frames) -> Output:
        no_fit = pl.col("status").is_in(NOT_FITTED)
        no_term_left = (pl.col("df") == 0) & bool(self.model.parsed.terms)
        groups = fleet.glance.filter(no_fit | no_term_left)
        return Output(findings=[found("not_fitted", groups, URGENCY, no_fit=no_fit)])

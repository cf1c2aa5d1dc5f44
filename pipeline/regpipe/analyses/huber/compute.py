"""Each row's weight in a Huber fit, and the groups whose fit did not converge."""

import numpy as np
import polars as pl

from regpipe.analyses.computation import Computation, Frames, Output
from regpipe.analyses.findings import found
from regpipe.analyses.fleet import Fleet
from regpipe.core.huber import MAX_STEPS
from regpipe.model.fits import nulled
from regpipe.model.groups import GROUP
from regpipe.tables.part import Part

URGENCY = 3.0


class HuberWeights(Computation[None]):
    def in_partition(self, part: Part) -> Frames:
        if not self.model.is_huber:
            return {}
        weight = part.results.by_row.get(".weight", np.full(part.frame.height, np.nan))
        groups = part.keys.select(GROUP, nobs=pl.Series(part.plan.usable.counts))
        return {
            "augmented": nulled(weight).to_frame(".weight"),
            "moving": groups.filter(part.results.group("converged") == 0),
        }

    def across(self, fleet: Fleet, own: Frames) -> Output:
        return Output(
            findings=[found("not_converged", own["moving"], URGENCY, steps=MAX_STEPS)] if own else []
        )

"""Sums over each group's reporting rows, and how far chance could take them from the baseline's fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regpipe.core.arrays import Flags, Floats, dot, floats, vecmat
from regpipe.core.blocks import Block, blocks
from regpipe.engine.threads import in_threads
from regpipe.formula import Call, Node
from regpipe.model.design import Shape
from regpipe.model.fitting import FittedBlock
from regpipe.model.own_units import log_rate
from regpipe.model.usable_rows import LARGEST
from regpipe.tables.part import Part


def ratio_rate(response: Node) -> float | None:
    """As `log_rate`, but log1p is a logarithm too: a percentage of its total would hide any change."""
    return 1.0 if isinstance(response, Call) and response.function == "log1p" else log_rate(response)


def measured(response: Node, name: Callable[[Node], str] = str) -> str:
    """What the percentage is of."""
    if not ratio_rate(response):
        return name(response)
    return name(response.children[0]) + " + 1" * (not log_rate(response))


def baseline_measures(block: FittedBlock) -> dict[str, Floats]:
    """Under Huber the residuals are the clipped ones, so a wild row hides no serial correlation."""
    fit, problem = block.fit.solution, block.fit.solution.problem
    lagged = dot(fit.unit_residual[:, 1:], fit.unit_residual[:, :-1])
    return {
        "rho": np.where(lagged > 0, lagged, 0),
        "mean_response": dot(block.picked.response, problem.present) / problem.n,
        "mean_variance": dot(1 / (problem.weight + (1 - problem.present)), problem.present) / problem.n,
    }


@dataclass(frozen=True)
class Totals:
    """By group, over the reporting rows that have a response, a prediction and any weight that is needed."""

    n: Floats
    actual: Floats
    difference: Floats
    error: Floats  # the standard error of the difference
    extrapolated: Floats
    cusum: Floats  # by row

    @classmethod
    def of(cls, part: Part, reporting: Flags) -> "Totals":
        plan, results, prepared = part.plan, part.results, part.plan.rows
        resid = part.by_row[".resid"].to_numpy()
        counted = reporting & (np.abs(resid) <= LARGEST)
        if prepared.weights is not None:
            counted &= (prepared.weights > 0) & np.isfinite(prepared.weights)
        segments, fits = plan.groups.segments.keeping(counted), results.fits()
        actual, difference, variance, extrapolated = np.zeros((4, len(plan.groups)))
        cusum = np.full(len(resid) + 1, np.nan)

        @np.errstate(all="ignore")
        def add_up(task: tuple[Shape, Block]) -> None:
            shape, block = task
            rows, present, groups = block.rows(), block.present(), block.groups
            ones, line = floats(present), fits.line(groups)
            running = np.cumsum(resid[rows] * ones, axis=1)
            cusum[np.where(present, rows, len(resid))] = running
            actual[groups], difference[groups] = dot(prepared.response[rows], ones), running[:, -1]
            x = prepared.ingredients.at(shape.slots, rows).less(line.centre)
            along = vecmat(dot(x, ones[:, None]), line.basis) * ~np.isnan(line.centred)
            own = ones if prepared.weights is None else 1 / prepared.weights[rows]
            variance[groups] = dot(own, ones) + dot(along, along)
            outside = np.zeros_like(present)
            for name, limits in fits.ranges.items():
                values = prepared.values.column(name).high[rows]
                outside |= (values < limits[groups, :1]) | (values > limits[groups, 1:])
            extrapolated[groups] = (outside & present).sum(axis=1)

        tasks = [
            (shape, block)
            for shape in plan.shapes
            for block in blocks(segments, shape.groups[segments.counts[shape.groups] > 0], len(shape.slots))
        ]
        in_threads(add_up, tasks, results.threads)
        rho = results.measure("rho")
        share = variance * (1 + rho) / (1 - rho) / results.group("df_residual")
        error = results.group("residual_length") * np.sqrt(share)
        return cls(floats(segments.counts), actual, difference, error, extrapolated, cusum[:-1])

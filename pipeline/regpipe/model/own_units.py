"""A response that is a logarithm or a root, and the way back to its own units."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from regpipe.core.arrays import Floats
from regpipe.formula import Call, Column, Node
from regpipe.formula.functions import options

LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


def log_rate(node: Node) -> float | None:
    """If `node` is a logarithm, what one unit of it is in natural logarithms."""
    if isinstance(node, Call) and node.function in LOG_BASES:
        return math.log(options(node).get("base", LOG_BASES[node.function]))
    return None


@dataclass(frozen=True)
class OwnUnits:
    column: Column
    function: str
    rate: float | None  # see `log_rate`

    @classmethod
    def of(cls, response: Node) -> "OwnUnits | None":
        match response:
            case Call(function, (Column() as column, *_)) if function in (*LOG_BASES, "log1p", "sqrt"):
                return cls(column, function, log_rate(response))
        return None

    @np.errstate(all="ignore")
    def back(self, values: ArrayLike) -> Floats:
        """No root is negative, so a bound below zero stands for zero."""
        x = np.asarray(values, np.float64)
        if self.rate:
            return np.exp(x * self.rate)
        return np.expm1(x) if self.function == "log1p" else np.maximum(x, 0) ** 2

    @np.errstate(all="ignore")
    def forth(self, values: ArrayLike) -> Floats:
        x = np.asarray(values, np.float64)
        if self.rate:
            return np.log(x) / self.rate
        return np.log1p(x) if self.function == "log1p" else np.sqrt(x)

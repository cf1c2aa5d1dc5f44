"""How much an estimate may change by chance between two runs that share some of their rows.

Each row draws random signs from its own values, so it has the same signs in every run. The estimates that
those signs give, taken as responses, are the sketch. The difference between two runs' sketches is then a
sample of what noise alone does to the difference between their estimates, whichever rows came or went.
"""

import numpy as np
from numpy.typing import NDArray

from regpipe.core.arrays import Floats, matmul
from regpipe.core.solve import Solution

DRAWS = 32


def sketch(fit: Solution, identity: NDArray[np.uint64]) -> Floats:
    """(groups, columns, draws), on the scale of a standard error over sigma. `identity` hashes each row."""
    bits = np.unpackbits(identity.astype("<u4", order="C").view(np.uint8), axis=1).reshape(
        *identity.shape, DRAWS
    )
    if not isinstance(span := fit.qr.span, np.ndarray):
        return matmul(fit.r_inverse, np.stack([span.matvec(2.0 * bits[..., k] - 1) for k in range(DRAWS)], 2))
    q = span.astype(np.float32, order="C")
    along = np.stack([q @ bits[..., k : k + 8].astype(np.float32) for k in range(0, DRAWS, 8)], axis=2)
    signed = 2 * along.reshape(*q.shape[:2], DRAWS) - q.sum(axis=2, keepdims=True)
    return matmul(fit.r_inverse, signed.astype(np.float64))

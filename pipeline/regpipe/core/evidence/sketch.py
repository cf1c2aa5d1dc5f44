"""How much an estimate may change by chance between two runs that share some of their rows.

Each row draws random signs from its own values, so it has the same signs in every run. The estimates that
those signs give, taken as responses, are the sketch. The difference between two runs' sketches is then a
sample of what noise alone does to the difference between their estimates, whichever rows came or went.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from regpipe.core.arrays import matmul, norm, vecmat
from regpipe.core.solve import Solution

DRAWS = 32
SIGNS = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) - 1  # by byte
STRETCH = 8_192  # rows whose signs stay in the processor's cache


def sketch(fit: Solution, identity: NDArray[np.uint64]) -> NDArray[np.float32]:
    """(groups, columns, draws), in standard errors; zero where aliased. `identity` hashes each row."""
    codes, q = identity.astype("<u4", order="C")[..., None].view(np.uint8), fit.qr.span
    unit = np.nan_to_num(fit.r_inverse / norm(fit.r_inverse)[..., None])
    if not isinstance(q, np.ndarray):
        along = [q.matvec(SIGNS[codes[..., k // 8], k % 8]) for k in range(DRAWS)]
        return matmul(unit, np.stack(along, axis=2)).astype(np.float32)
    pull, draws = np.empty(q.shape, np.float32), np.zeros((*q.shape[:2], DRAWS), np.float32)
    for column in range(q.shape[1]):
        pull[:, column] = vecmat(unit[:, column], q)
    count = max(1, STRETCH // q.shape[2])
    for first, row in product(range(0, len(q), count), range(0, q.shape[2], STRETCH)):
        groups, rows = slice(first, first + count), slice(row, row + STRETCH)
        signs = SIGNS.take(codes[groups, rows], axis=0)
        draws[groups] += pull[groups, :, rows] @ signs.reshape(*signs.shape[:2], DRAWS)
    return draws

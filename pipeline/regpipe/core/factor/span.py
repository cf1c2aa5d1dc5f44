"""Q for a design with a large factor: a few numbers for each row, and the levels' own basis."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from regpipe.core.arrays import (
    Flags,
    Floats,
    Ints,
    dot,
    floats,
    gram,
    matmul,
    matvec,
    roughness,
    vecmat,
)


@dataclass(frozen=True, eq=False, repr=False)
class LevelRows:
    level: Ints  # (groups, rows)
    count: int

    @cached_property
    def _bins(self) -> Ints:
        return self.level + self.count * np.arange(len(self.level))[:, None]

    def sums(self, by_row: Floats) -> Floats:
        sums = np.bincount(self._bins.ravel(), by_row.ravel(), len(self.level) * self.count)
        return sums.astype(np.float64, copy=False).reshape(-1, self.count)

    def spread(self, by_level: Floats) -> Floats:
        return by_level.ravel()[self._bins]

    def earlier(self, by_row: Floats) -> Floats:
        """For each row, the sum over the rows of its level before it."""
        order = np.argsort(self.level.astype(np.uint16), axis=1, kind="stable")
        through, sums = np.empty(by_row.shape), self.sums(by_row)
        np.put_along_axis(through, order, np.take_along_axis(by_row, order, axis=1).cumsum(axis=1), axis=1)
        return through - by_row - self.spread(sums.cumsum(axis=1) - sums)

    def __getitem__(self, groups: Flags | Ints) -> "LevelRows":
        return LevelRows(self.level[groups], self.count)


@dataclass(frozen=True, eq=False, repr=False)
class FactorSpan:
    """Q, as its columns' coordinates along the levels and then along `within`."""

    levels: LevelRows
    unit: Floats  # each row's entry in its level's indicator, scaled to length 1
    within: Floats
    coordinates: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.coordinates.shape[:2], self.unit.shape[1])

    def __getitem__(self, groups: Flags | Ints) -> "FactorSpan":
        return FactorSpan(
            self.levels[groups], self.unit[groups], self.within[groups], self.coordinates[groups]
        )

    def matvec(self, vector: Floats) -> Floats:
        return matvec(
            self.coordinates, np.hstack([self.levels.sums(self.unit * vector), matvec(self.within, vector)])
        )

    def vecmat(self, vector: Floats) -> Floats:
        by_level, within = np.hsplit(vecmat(vector, self.coordinates), [self.levels.count])
        return self.unit * self.levels.spread(by_level) + vecmat(within, self.within)

    def hat(self) -> Floats:
        return reduce(np.add, np.square(self.within).swapaxes(0, 1), np.square(self.unit))

    def gram(self, weight: Floats) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        across = np.empty((len(weight), self.levels.count, self.within.shape[1]))
        for j in range(self.within.shape[1]):
            across[..., j] = self.levels.sums(self.unit * weight * self.within[:, j])
        mixed = matmul(matmul(by_level, across), within.mT)
        of_levels = matmul(by_level * self.levels.sums(self.unit**2 * weight)[:, None], by_level.mT)
        return of_levels + mixed + mixed.mT + matmul(matmul(within, gram(self.within, weight)), within.mT)

    def roughness(self, present: Floats) -> Floats:
        after, before, same = self.unit[:, 1:], self.unit[:, :-1], np.diff(self.levels.level) == 0
        of_levels = dot(after**2 + before**2 - 2 * after * before * same, present[:, 1:])
        return of_levels + roughness(self.within, present)

    def in_order(self, order: Ints) -> "FactorSpan":
        level, unit = np.take_along_axis(self.levels.level, order, 1), np.take_along_axis(self.unit, order, 1)
        within = np.take_along_axis(self.within, order[:, None], axis=2)
        return FactorSpan(LevelRows(level, self.levels.count), unit, within, self.coordinates)

    def columns(self) -> Floats:
        by_level, within = np.split(self.coordinates, [self.levels.count], axis=2)
        q = np.take_along_axis(by_level, self.levels.level[:, None], axis=2)
        q *= self.unit[:, None]
        q += matmul(within, self.within)
        return q


class LevelBasis(NamedTuple):
    q: Floats  # (groups, columns, levels), along the levels' indicators scaled to length 1
    r_inverse: Floats


def indicators(mass: Floats) -> LevelBasis:
    """Without an intercept. `mass` is each level's total weight."""
    eye = np.broadcast_to(np.eye(mass.shape[1]), (*mass.shape, mass.shape[1]))
    return LevelBasis(eye, eye / np.sqrt(mass)[:, None])


def helmert(mass: Floats) -> LevelBasis:
    """The intercept, and then each level against the reference and the levels after it."""
    after = np.cumsum(np.column_stack([mass[:, 0], mass[:, :0:-1]]), axis=1)[:, ::-1]  # the reference too
    own, others = mass[:, 1:] / after[:, :-1], after[:, 1:] / after[:, :-1]
    scale = np.column_stack([after[:, 0], mass[:, 1:] * others]) ** -0.5
    step, each = np.column_stack([-scale[:, 0], own * scale[:, 1:]]), np.arange(mass.shape[1])
    against, earlier = (each > each[:, None]) | (each == 0), (each > each[:, None]) & (each[:, None] > 0)
    q, r_inverse = floats(against) * -step[..., None], floats(earlier) * step[:, None]
    q[:, each[1:], each[1:]], r_inverse[:, each, each] = others * scale[:, 1:], scale
    q *= np.sqrt(mass)[:, None]
    return LevelBasis(q, r_inverse)

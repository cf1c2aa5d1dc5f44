"""When a group stands out from those that it is compared with, and when a fault is the fleet's."""

from dataclasses import dataclass

import polars as pl

from regpipe.config.model import ModelConfig

SET = ".set"
NORMAL_IQR = 1.349
SMALLEST_FLEET = 8  # fewer groups are a handful, and judged by size alone
MANY = 5  # what fewer groups have is never the fleet's
NEARLY = 2 / 3  # of the least size: where many come this near, those just past it are no news
MOST_URGENT = 1e5  # beside an exact fit, sizes know no bounds
ALONE = 1.25  # times the least size, where no fleet shows that a misfit is unusual


@dataclass(frozen=True)
class Fellows:
    """Expressions that compare a frame's rows with those that share the columns `by`."""

    by: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: ModelConfig) -> "Fellows":
        return cls((SET,) if model.compare_within else ())

    def over(self, summary: pl.Expr, *more: str) -> pl.Expr:
        return summary.over(*self.by, *more) if self.by or more else summary

    def quantile(self, values: pl.Expr, share: float, *more: str) -> pl.Expr:
        return self.over(values.quantile(share, "linear"), *more)

    def fence(self, size: pl.Expr, ranges: float = 2, *more: str) -> pl.Expr:
        """So many interquartile ranges above the upper quartile; a little more, so that equals stay below."""
        low, high = size.quantile(0.25, "linear"), size.quantile(0.75, "linear")
        return self.over(high + (ranges * (high - low)).clip(high.abs() / 100), *more)

    @property
    def are_a_fleet(self) -> pl.Expr:
        return self.over(pl.len()) >= SMALLEST_FLEET

    def threshold(self, size: pl.Expr, least: float, ranges: float = 2) -> pl.Expr:
        """A size that is large enough for a finding, and beyond the fleet's fence."""
        shared = self.over((size >= NEARLY * least).sum()) >= MANY
        fence = pl.when(shared).then(self.fence(size, ranges).clip(least)).otherwise(least)
        return pl.when(self.are_a_fleet).then(fence).otherwise(ALONE * least)


def over_threshold(size: pl.Expr, sure: pl.Expr, threshold: pl.Expr) -> pl.Expr:
    """A finding's urgency: 1 or more where it is sure and large."""
    return pl.when(sure).then(size / threshold).fill_nan(0).fill_null(0)

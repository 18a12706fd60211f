"""Estimate weighted sums of a model's coefficients, by whichever inference its method has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from jaxsel.analysis.intervals import intervals, p_values
from jaxsel.models import Estimates, Inference
from jaxsel.selection import Selection

COLUMNS = ["coef", "se", "p", "lower", "upper"]


@dataclass(frozen=True)
class Fitted:
    """A model's estimates over all k columns of a data set.

    Attributes
    ----------
    covariance
        (k, k), after a likelihood has been maximised.
    draws
        (draws, k), from a posterior.
    """

    estimates: Estimates
    level: float
    covariance: np.ndarray | None = None
    draws: np.ndarray | None = None

    @classmethod
    def of(cls, found: Selection, level: float, draws: np.ndarray | None = None) -> "Fitted":
        """`draws` are (chains, draws, p), without any intercept."""
        estimates, covariance = found.estimates, found.summary.get("coef_covariance")
        if covariance is not None:
            shown = ~np.isnan(estimates.se)
            covariance = np.where(np.outer(shown, shown), covariance, 0.0)
        if draws is not None:
            start = len(estimates.coef) - draws.shape[-1]
            draws = np.pad(np.nan_to_num(np.concatenate(draws)), ((0, 0), (start, 0)))
        return cls(estimates, level, covariance, draws)

    def placed(self, positions: np.ndarray, width: int) -> "Fitted":
        """A fit to some columns, as one to all `width`. A position of -1 is no column."""
        source = np.full(width + 1, len(positions))
        source[positions] = np.arange(len(positions))

        def spread(values: np.ndarray | None, fill: float) -> np.ndarray | None:
            if values is None:
                return None
            return np.insert(values, len(positions), fill, axis=-1)[..., source[:-1]]

        own, square = self.estimates, spread(self.covariance, 0.0)
        estimates = own._replace(
            coef=spread(own.coef, 0.0), se=spread(own.se, np.nan), limits=spread(own.limits, np.nan)
        )._replace(pooling=spread(own.pooling, np.nan))
        return Fitted(estimates, self.level, None if square is None else spread(square.T, 0.0))

    def estimate(self, weights: np.ndarray) -> pd.DataFrame:
        """`COLUMNS` for each row of `weights` (m, k).

        A multiple of one coefficient keeps the method's own limits, such as profile ones.
        """
        own, used = self.estimates, weights != 0
        coef, se = combine(own.coef, weights), np.full(len(weights), np.nan)
        if self.covariance is not None:
            se = np.sqrt(((weights @ self.covariance) * weights).sum(axis=1).clip(0))
            se[np.isnan(coef) | (se == 0)] = np.nan
        wald = own._replace(coef=coef, se=se, limits=None, inference=np.int32(Inference.WALD))
        if own.pooling is not None:  # a sum gets the least degrees of freedom among its parts
            wald = wald._replace(
                pooling=np.where(used & ~np.isnan(own.se), own.pooling[0], np.inf).min(axis=1)[None]
            )
        found = np.array([coef, se, p_values(wald), *intervals(wald, self.level)])
        if self.draws is not None:
            sums, tail = self.draws @ weights.T, (1 - self.level) / 2
            found[1], found[3:] = sums.std(axis=0, ddof=1), np.quantile(sums, [tail, 1 - tail], 0)

        used &= (own.coef != 0) | ~np.isnan(own.se)
        single = used.sum(axis=1) == 1
        column = used[single].argmax(axis=1)
        factor = weights[single, column]
        limits = np.sort(np.array(intervals(own, self.level))[:, column] * factor, axis=0)
        found[1:, single] = [own.se[column] * np.abs(factor), p_values(own)[column], *limits]
        return pd.DataFrame(found.T, columns=COLUMNS)

    def test(self, weights: np.ndarray, sizes: np.ndarray) -> tuple[float, int, float] | None:
        """Wald's statistic, df and p for all rows of `weights` giving 0. They may be dependent.

        `sizes` (k,) are those of the weights before any were cancelled, to tell rounding by.
        """
        if self.covariance is None:
            return None
        inside = (np.diag(self.covariance) > 0) & (sizes > 0)
        _, strengths, axes = np.linalg.svd(weights[:, inside] / sizes[inside], full_matrices=False)
        if not len(basis := axes[strengths > 1e-8] * sizes[inside]):
            return None
        sums, df = basis @ self.estimates.coef[inside], len(basis)
        spread = basis @ self.covariance[np.ix_(inside, inside)] @ basis.T
        statistic = float(sums @ np.linalg.lstsq(spread, sums, rcond=1e-15)[0])
        pooling = self.estimates.pooling
        if np.isfinite(
            rest := float(self.estimates.df if pooling is None else pooling[0, inside].min())
        ):
            return statistic / df, df, float(fdtrc(df, rest, statistic / df))
        return statistic, df, float(chdtrc(df, statistic))


def combine(coef: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., m) weighted sums of `coef` (..., k), missing only where they need a missing one."""
    lost = np.isnan(coef) @ (weights != 0).T
    return np.where(lost, np.nan, np.nan_to_num(coef) @ weights.T)


def with_ratios(table: pd.DataFrame, ratio: str | None) -> pd.DataFrame:
    """With the exponentials of ``coef``, ``lower`` and ``upper``, if they mean anything."""
    if ratio is None:
        return table
    with np.errstate(over="ignore"):
        values = np.exp(table[["coef", "lower", "upper"]].to_numpy(float)).T
    return table.assign(**dict(zip((ratio, "ratio_lower", "ratio_upper"), values, strict=True)))

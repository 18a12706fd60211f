"""The intervals and p-values of any method's estimates. Analyses and studies both use these."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from jaxsel.models import Estimates, Inference


class Intervals(NamedTuple):
    """Shaped like the coefficients. Missing for a column with no standard error or limits."""

    lower: np.ndarray
    upper: np.ndarray


def intervals(estimates: Estimates, level: float) -> Intervals:
    """The limits that the method found, or else Wald's."""
    distinct, which = np.unique(df := _df(estimates), return_inverse=True)
    margin = stdtrit(distinct, (1 + level) / 2)[which].reshape(df.shape) * _wald_se(estimates)
    wald = estimates.coef - margin, estimates.coef + margin
    return Intervals(*(_own(estimates, row, values) for row, values in enumerate(wald)))


def p_values(estimates: Estimates) -> np.ndarray:
    """For each coefficient being zero, where the kind of inference has such a test."""
    with np.errstate(all="ignore"):
        ratio = np.abs(estimates.coef / _wald_se(estimates))
    return _own(estimates, 2, 2 * stdtr(_df(estimates), -ratio))


def _df(estimates: Estimates) -> np.ndarray:
    pooling = estimates.pooling
    return np.asarray(estimates.df)[..., None] if pooling is None else pooling[..., 0, :]


def _wald_se(estimates: Estimates) -> np.ndarray:
    wald = np.isin(estimates.inference, [Inference.WALD, Inference.GIVEN])[..., None]
    if estimates.limits is not None:
        wald = wald & np.isnan(estimates.limits[..., 0, :])
    return np.where(wald, estimates.se, np.nan)


def _own(estimates: Estimates, row: int, otherwise: np.ndarray) -> np.ndarray:
    if estimates.limits is None:
        return otherwise
    return np.where(np.isnan(own := estimates.limits[..., row, :]), otherwise, own)

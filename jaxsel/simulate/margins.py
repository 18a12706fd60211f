"""Margins: each turns a standard normal into a covariate, which makes the copula Gaussian."""

from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtr, ndtri

from jaxsel.errors import require
from jaxsel.pytrees import Values, record

_REACH = 8.0  # standard normals beyond this have probability 1e-15
_KNOTS = 2**14 + 1
_MOST_VALUES = 100_000


class Margin(Protocol):
    """A pytree that maps standard normals to a covariate's values."""

    def __call__(self, z: Array) -> Array: ...


@record
class Normal:
    """A normal covariate."""

    mean: Values = 0.0
    sd: Values = 1.0

    def __call__(self, z: Array) -> Array:
        return self.mean + self.sd * z


@record
class Discrete:
    """``values[i]`` where the normal lies between ``cuts[i - 1]`` and ``cuts[i]``."""

    cuts: Values
    values: Values

    def __call__(self, z: Array) -> Array:
        method = "compare_all" if len(self.cuts) < 32 else "scan"
        return jnp.asarray(self.values)[jnp.searchsorted(self.cuts, z, method=method)]


@record
class Tabulated:
    """A continuous quantile function, interpolated between closely spaced normal scores."""

    quantiles: Values

    def __call__(self, z: Array) -> Array:
        position = (jnp.clip(z, -_REACH, _REACH) + _REACH) * ((_KNOTS - 1) / (2 * _REACH))
        knot = jnp.minimum(position.astype(jnp.int32), _KNOTS - 2)
        below, above = jnp.asarray(self.quantiles)[jnp.stack([knot, knot + 1])]
        return below + (position - knot) * (above - below)


@record
class Standardised:
    """A margin, shifted and scaled to the mean 0 and the SD 1."""

    margin: Margin
    mean: Values
    sd: Values

    @classmethod
    def of(cls, margin: Margin) -> "Standardised":
        """Find the moments by the midpoint rule over the normal."""
        z = np.linspace(-_REACH, _REACH, 8 * _KNOTS)
        with jax.enable_x64(True):
            values, shares = np.asarray(margin(jnp.asarray(z))), np.exp(-(z**2) / 2)
        mean = np.average(values, weights=shares)
        squares = shares * (values - mean) ** 2
        require(squares.sum() > 0, "The distribution does not vary.")
        require(
            squares[abs(z) > 6].sum() < 0.05 * squares.sum(), "Its tails are too heavy for an SD."
        )
        return cls(margin, mean, np.sqrt(squares.sum() / shares.sum()))

    def __call__(self, z: Array) -> Array:
        return (self.margin(z) - self.mean) / self.sd


def binary(probability: float) -> Discrete:
    """1 with the given probability, else 0."""
    return ordinal([1 - probability, probability])


def ordinal(probabilities: Sequence[float], values: Sequence[float] | None = None) -> Discrete:
    """The given values, by default 0, 1, 2 and so on, in the order of the normal."""
    shares = np.asarray(probabilities, float)
    require(
        len(shares) > 1 and (shares >= 0).all(), "Give two or more probabilities, none below 0."
    )
    require(abs(shares.sum() - 1) < 1e-6, f"The probabilities sum to {shares.sum():g}, not to 1.")
    levels = np.arange(len(shares)) if values is None else np.asarray(values)
    require(len(levels) == len(shares), "Give one value for each probability.")
    return Discrete(ndtri(np.minimum(shares.cumsum()[:-1], 1)), levels.astype(float))


def from_scipy(distribution: Any) -> Margin:
    """The margin of a frozen `scipy.stats` distribution, such as ``gamma(2, scale=3)``."""
    if hasattr(distribution, "pmf"):
        low, high = distribution.ppf(ndtr(-_REACH)), distribution.isf(ndtr(-_REACH))
        require(high - low < _MOST_VALUES, f"A count may take at most {_MOST_VALUES:,} values.")
        values = np.arange(low, high + 1)
        return Discrete(ndtri(distribution.cdf(values[:-1])), values)
    z = np.linspace(-_REACH, _REACH, _KNOTS)
    quantiles = np.where(z < 0, distribution.ppf(ndtr(z)), distribution.isf(ndtr(-z)))
    require(np.isfinite(quantiles).all(), "The distribution's quantiles are not all finite.")
    return Tabulated(quantiles)

"""One data set, as arrays."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.pytrees import Values


class Data(NamedTuple):
    """One data set of n rows.

    Attributes
    ----------
    x : (n, p)
        Covariates, with no intercept column.
    y : (n,)
        The outcome: 0 or 1, or any number for the linear family.
    time : (n,), optional
        Follow-up time, for the Cox family.
    strata : (n,) integers, optional
        Cox strata, or the matched sets.
    weights : (n,), optional
        Frequency weights. A row of weight zero is padding.
    """

    x: Values
    y: Values
    time: Values = None
    strata: Values = None
    weights: Values = None


def weighted(values: Array, weights: Array | None) -> Array:
    """`values` times the row weights, which run along the last axis."""
    return values if weights is None else values * weights


def total_weight(data: Data) -> Array:
    """The number of rows, counting weights."""
    return jnp.asarray(float(len(data.y))) if data.weights is None else data.weights.sum()


def mean(values: Array, data: Data) -> Array:
    """The weighted mean of `values` (..., n) over the rows of `data`."""
    return values @ weighted(jnp.ones(len(data.y)), data.weights) / total_weight(data)


def column_means(data: Data) -> Array:
    """(p,) the weighted means of the covariates, without transposing them."""
    if data.weights is not None:
        return data.weights @ data.x / total_weight(data)
    rows, width = data.x.shape
    abreast = math.gcd(rows, 8)  # several short rows fill a vector register
    sums = jnp.ones(rows // abreast) @ data.x.reshape(rows // abreast, abreast * width)
    return sums.reshape(abreast, width).sum(axis=0) / rows


def standard_deviation(values: Array, data: Data, means: Array | None = None) -> Array:
    """The sample standard deviation (divisor n - 1) of `values` (..., n) about their `means`."""
    means = mean(values, data) if means is None else means
    squares = weighted((values - means[..., None]) ** 2, data.weights)
    return jnp.sqrt(squares.sum(axis=-1) / (total_weight(data) - 1))

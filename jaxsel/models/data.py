"""One data set as arrays, and the roles that its rows' values play."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.pytrees import Values


class Role(NamedTuple):
    """How one field of `Data`, with a value for each row, is read, checked and moved about."""

    column: str  # its name in an exported replicate
    labels: bool = False  # whole numbers that only say which rows belong together
    non_negative: bool = False
    whole: bool = False
    outcome: bool = False  # part of the outcome, and so permuted with it
    given: bool = True  # by the user, under the role's name


#: Every field of `Data` but `x`.
ROLES = {
    "y": Role("y", outcome=True),
    "time": Role("time", non_negative=True, outcome=True),
    "strata": Role("stratum", labels=True),
    "weights": Role("weight", non_negative=True, whole=True),
    "origin": Role("origin", labels=True, given=False),
}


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
        Frequencies: a row of weight w is w equal rows, and one of weight zero is padding.
    origin : (n,) integers, optional
        In a resample, the row of the original data of which each row is a copy.
    """

    x: Values
    y: Values
    time: Values = None
    strata: Values = None
    weights: Values = None
    origin: Values = None

    def roles(self) -> dict[str, Values]:
        """The `ROLES` that these data have."""
        return {name: values for name in ROLES if (values := getattr(self, name)) is not None}

    def take(self, rows: Array) -> "Data":
        """Some of the rows."""
        return jax.tree.map(lambda values: jnp.take(values, rows, axis=0, mode="clip"), self)

    def numbers(self) -> dict[str, Values]:
        """The fields that are not labels, `x` among them."""
        return {"x": self.x} | {k: v for k, v in self.roles().items() if not ROLES[k].labels}


def weighted(values: Array, weights: Array | None) -> Array:
    """`values` times a number for each row, such as its frequency. Rows run along the last axis."""
    return values if weights is None else values * weights


def frequencies(data: Data) -> Array:
    """(n,) the copies of each row."""
    return weighted(jnp.ones(len(data.y)), data.weights)


def total_weight(data: Data) -> Array:
    """The number of rows, counting weights."""
    return jnp.asarray(float(len(data.y))) if data.weights is None else data.weights.sum()


def mean(values: Array, data: Data) -> Array:
    """The weighted mean of `values` (..., n) over the rows of `data`."""
    return values @ frequencies(data) / total_weight(data)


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

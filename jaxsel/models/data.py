"""One data set as arrays, and the roles that its rows' values play."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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
    spoils_likelihood: bool = False  # so that only sandwich errors and Wald tests hold


#: The fields of `Data` but `x` and `imputed`; and the exposure, which becomes an offset.
ROLES = {
    "y": Role("y", outcome=True),
    "time": Role("time", non_negative=True, outcome=True),
    "strata": Role("stratum", labels=True),
    "weights": Role("weight", non_negative=True, whole=True),
    "origin": Role("origin", labels=True, given=False),
    "entry": Role("entry", non_negative=True, outcome=True),
    "offset": Role("offset", outcome=True),
    "exposure": Role("exposure", non_negative=True, outcome=True),
    "cluster": Role("cluster", labels=True, spoils_likelihood=True),
    "sampling_weights": Role(
        "sampling_weight", non_negative=True, outcome=True, spoils_likelihood=True
    ),
    "draws": Role("draws", given=False),
    "worth": Role("worth", given=False),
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
    entry : (n,), optional
        A Cox row is at risk for entry < t <= time.
    offset : (n,), optional
        Added to the linear predictor.
    cluster : (n,) integers, optional
        The independent units.
    sampling_weights : (n,), optional
        The people whom a row stands for. Their scale changes nothing.
    draws : (n,), optional
        In a resample, how often each row's cluster was drawn. `weights` count that too.
    worth : (n,), optional
        After `weighed`, the sampling weight of one copy. `weights` then count that too.
    imputed : Data, optional
        Of m imputations, the fields that differ between them: (n, m, p) and (n, m).
    """

    x: Values
    y: Values
    time: Values = None
    strata: Values = None
    weights: Values = None
    origin: Values = None
    entry: Values = None
    offset: Values = None
    cluster: Values = None
    sampling_weights: Values = None
    draws: Values = None
    worth: Values = None
    imputed: Any = None

    @classmethod
    def of(cls, x: Values, exposure: Values = None, **roles: Values) -> "Data":
        """From NumPy arrays for the roles that a user gives."""
        if exposure is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                roles["offset"] = np.log(exposure, dtype=float) + roles.get("offset", 0.0)
        return cls(x, **roles)

    def weighed(self) -> "Data":
        """As a likelihood takes them: any sampling weights, with a mean of 1, within `weights`."""
        if self.sampling_weights is None:
            return self
        counted = jnp.where(self.sampling_weights == 0, 0.0, frequencies(self))
        worth = self.sampling_weights * (counted.sum() / (counted @ self.sampling_weights))
        return self._replace(
            weights=counted * worth, sampling_weights=None, worth=jnp.where(worth > 0, worth, 1.0)
        )

    def completed(self) -> "Data":
        """The imputations as a batch."""
        own = jax.tree.map(lambda values: jnp.asarray(values).swapaxes(0, 1), self.imputed)
        shared = jax.tree.map(
            lambda values: jnp.broadcast_to(values, (len(own.x), *values.shape)),
            self._replace(imputed=None),
        )
        return shared._replace(**{name: a for name, a in own._asdict().items() if a is not None})

    def copies(self) -> Array | None:
        """(n,) the frequencies alone."""
        return self.weights if self.worth is None else jnp.rint(self.weights / self.worth)

    def counts(self) -> np.ndarray:
        """(n,) `weights`, or else ones, of data on the host."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def roles(self) -> dict[str, Values]:
        """The `ROLES` that these data have."""
        return {name: a for name, a in self._asdict().items() if name in ROLES and a is not None}

    def take(self, rows: Array) -> "Data":
        """Some of the rows."""
        return jax.tree.map(lambda values: jnp.take(values, rows, axis=0, mode="clip"), self)

    def numbers(self) -> dict[str, Values]:
        """The fields that are not labels, `x` among them."""
        return {"x": self.x} | {k: v for k, v in self.roles().items() if not ROLES[k].labels}


def stacked(batch: Data, stratified: bool) -> Data:
    """m imputations, `weighed`, as one data set in which each counts 1 / m.

    If `stratified`, each imputation has strata of its own.
    """
    count, rows = batch.y.shape
    ones, turn = jnp.ones((count, rows)), jnp.arange(count, dtype=jnp.int32)[:, None]
    origin = jnp.arange(rows, dtype=jnp.int32) if batch.origin is None else batch.origin
    batch = batch._replace(
        weights=weighted(ones, batch.weights) / count,
        worth=weighted(ones, batch.worth) / count,
        origin=origin + 0 * turn,
    )
    if stratified:
        strata = 0 * batch.origin if batch.strata is None else batch.strata
        batch = batch._replace(strata=strata * count + turn)
    return jax.tree.map(lambda values: values.reshape(count * rows, *values.shape[2:]), batch)


def weighted(values: Array, weights: Array | None) -> Array:
    """`values` times a number for each row, such as its frequency. Rows run along the last axis."""
    return values if weights is None else values * weights


def with_offset(predictor: Array, offset: Array | None) -> Array:
    """The whole predictor (..., n)."""
    return predictor if offset is None else predictor + offset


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

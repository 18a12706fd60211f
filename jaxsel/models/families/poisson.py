"""Poisson regression."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxsel.models.data import Data, mean, weighted, with_offset
from jaxsel.models.families.base import Family, PathEnd
from jaxsel.models.products import cross_products
from jaxsel.pytrees import Values, record


@record
class Counts:
    """Poisson counts. The predictor is the log rate, over a time that is uniform on `exposure`."""

    exposure: tuple[Values, Values] | None = None

    name: ClassVar[str] = "poisson"
    draws: ClassVar[tuple[str, ...]] = ("y",)
    binary: ClassVar[bool] = False

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None, dict[str, Array]]:
        roles = {}
        if self.exposure is not None:
            key, own = jax.random.split(key)
            time = jax.random.uniform(own, predictor.shape, jnp.float64, *self.exposure)
            roles["offset"] = jnp.log(time)
        expected = jnp.exp(with_offset(predictor, roles.get("offset")))
        return jax.random.poisson(key, expected, dtype=jnp.int64).astype(float), None, roles


class Saturated(NamedTuple):
    """The data, and the model that fits every count exactly."""

    data: Data
    predictor: Array  # (n,) 0 for a count of 0
    log_likelihood: Array


class Poisson(Family):
    """Counts whose log mean is the linear predictor."""

    name = "poisson"
    title = "Poisson regression"
    ratio = "rate_ratio"
    expects = "a count (0, 1, 2 and so on)"
    optional = ("weights", "offset", "exposure")
    collapsible = True
    distribution = Counts
    path_end = PathEnd(lag=4, gain=1e-4, share=0.999)

    def invalid(self, y: np.ndarray) -> np.ndarray:
        return (y < 0) | (y != np.floor(y))

    def information_count(self, data: Data) -> tuple[int, str]:
        rows, events = super().information_count(data), int(weighted(data.y, data.weights).sum())
        return min(rows, (events, "events"))

    def prepare(self, design: Array, data: Data) -> tuple[Array, Saturated]:
        best = _exact_predictor(data)
        terms = data.y * (best - 1) - gammaln(data.y + 1)
        return design, Saturated(data, best, weighted(terms, data.weights).sum())

    def varies(self, outcome: Saturated) -> Array:
        return (weighted(outcome.data.y, outcome.data.weights) > 0).any()

    def null_intercept(self, outcome: Saturated) -> Array:
        data = outcome.data
        exposure = 1.0 if data.offset is None else mean(jnp.exp(data.offset), data)
        return jnp.log(mean(data.y, data) / exposure)

    def log_likelihood(self, outcome: Saturated, predictor: Array) -> Array:
        # Measured from the saturated model, large counts lose no digits.
        terms = _shortfall(outcome.data, outcome.predictor, predictor)
        return outcome.log_likelihood - weighted(terms, outcome.data.weights).sum()

    def sway(self, change: Array) -> Array:
        return jnp.abs(change).max()

    def saturated(self, outcome: Saturated) -> Array:
        return outcome.log_likelihood

    def row_deviances(self, data: Data, predictor: Array) -> Array:
        return 2 * _shortfall(data, _exact_predictor(data), predictor)

    def evaluate(self, outcome: Saturated, predictor: Array) -> tuple[Array, Array]:
        y, weights = outcome.data.y, outcome.data.weights
        residual = y - jnp.exp(_used(predictor, outcome.data))
        return self.log_likelihood(outcome, predictor), weighted(residual, weights)

    def information(
        self, design: Array, outcome: Saturated, predictor: Array
    ) -> tuple[Array, Array]:
        data = outcome.data
        matrix = cross_products(design, weighted(jnp.exp(_used(predictor, data)), data.weights))
        return matrix, jnp.diag(matrix)

    def mean(self, predictor: Array) -> Array:
        return jnp.exp(predictor)

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        error = mean((data.y - jnp.exp(_used(predictor, data))) ** 2, data)
        return super().measures(predictor, data) | {"mse": error}


def _exact_predictor(data: Data) -> Array:
    return jnp.log(jnp.where(data.y == 0, 1.0, data.y))


def _shortfall(data: Data, best: Array, predictor: Array) -> Array:
    """How far each row's log-likelihood lies below that at its `best` predictor."""
    gap = _used(predictor, data) - best
    excess = jnp.expm1(gap)
    return jnp.where(data.y > 0, data.y * (excess - gap), 1 + excess)


def _used(predictor: Array, data: Data) -> Array:
    """The whole predictor. A row that is only padding must not overflow."""
    predictor = with_offset(predictor, data.offset)
    return predictor if data.weights is None else jnp.where(data.weights > 0, predictor, 0.0)

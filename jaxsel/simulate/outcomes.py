"""Outcomes, given each person's linear predictor."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.pytrees import Values, record


class Outcome(Protocol):
    """A pytree that draws `y` (n,) and, for survival outcomes, the time observed."""

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, Array | None]: ...


@record
class Bernoulli:
    """Disease, with the predictor as its log odds."""

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        uniform = jax.random.uniform(key, predictor.shape, jnp.float64)
        return (uniform < jax.nn.sigmoid(predictor)).astype(float), None


@record
class Gaussian:
    """The predictor plus normal noise."""

    sd: Values = 1.0

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        return predictor + self.sd * jax.random.normal(key, predictor.shape, jnp.float64), None


@record
class Counts:
    """Poisson counts, with the predictor as their log mean."""

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        return jax.random.poisson(key, jnp.exp(predictor), dtype=jnp.int64).astype(float), None


@record
class Weibull:
    """Event times with the cumulative hazard ``rate * exp(predictor) * t**shape``.

    Each person is followed for a time that is uniform on `follow_up`, or until the event.
    """

    shape: Values = 1.0
    rate: Values = 1.0
    follow_up: tuple[Values, Values] | None = None

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, Array]:
        event_key, end_key = jax.random.split(key)
        exposure = jax.random.exponential(event_key, predictor.shape, jnp.float64)
        time = jnp.exp((jnp.log(exposure / self.rate) - predictor) / self.shape)
        end = self.end_of_follow_up(end_key, len(predictor))
        return (time <= end).astype(float), jnp.minimum(time, end)

    def end_of_follow_up(self, key: Array, size: int) -> Array:
        """Each person's censoring time."""
        if self.follow_up is None:
            return jnp.full(size, jnp.inf)
        return jax.random.uniform(key, (size,), jnp.float64, *self.follow_up)

"""Which values of a sample go missing."""

from collections.abc import Mapping
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models import Data
from jaxsel.models.families.logistic import intercept_for
from jaxsel.pytrees import Values, record, static
from jaxsel.simulate.covariates import combine
from jaxsel.simulate.population import OUTCOME, People


class Missingness(Protocol):
    """A pytree that marks gaps."""

    def __call__(self, key: Array, people: People) -> Array:
        """(n, V) for each of the variables that it was made for."""


@record
class Mechanism:
    """A value is missing with log odds that are linear in covariates and in the outcome.

    Their intercept makes `share` the expected fraction that is missing in each sample.
    """

    share: Values
    weights: Mapping[str, Values]

    def __call__(self, key: Array, people: People) -> Array:
        score = combine({OUTCOME: people.y} | people.covariates, self.weights)
        intercept = intercept_for(self.share, score, Data(None, people.y))
        return jax.random.uniform(key, score.shape, float) < jax.nn.sigmoid(intercept + score)


@record
class Mechanisms:
    """One for each variable. They act independently."""

    each: tuple[Mechanism, ...]

    def __call__(self, key: Array, people: People) -> Array:
        keys = jax.random.split(key, len(self.each))
        return jnp.stack([draw(k, people) for draw, k in zip(self.each, keys, strict=True)], 1)


@record
class Patterns:
    """Each person gets the gaps of a real row whose outcome is on the same side of `cut`.

    The first `low` rows of `table` (N, V) are those at or below it.
    """

    table: Values
    cut: Values
    low: int = static()

    def __call__(self, key: Array, people: People) -> Array:
        lot, high = jax.random.uniform(key, people.y.shape, float), len(self.table) - self.low
        rows = jnp.where(people.y > self.cut, self.low + lot * high, lot * self.low)
        return jnp.take(self.table, rows.astype(jnp.int32), axis=0, mode="clip") > 0

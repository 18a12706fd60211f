"""Logistic regression."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data, mean, weighted
from jaxsel.models.families.base import Family
from jaxsel.models.families.logs import log_product
from jaxsel.models.products import cross_products


@dataclass(frozen=True)
class Logistic(Family):
    """A 0/1 outcome with log odds equal to the linear predictor."""

    name = "logistic"
    binary = True

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        # log(1 + exp(eta)) = max(eta, 0) + log(1 + exp(-|eta|)), which never overflows.
        linear = outcome.y * predictor - jnp.maximum(predictor, 0.0)
        odds = jnp.exp(-jnp.abs(predictor))
        if outcome.weights is not None:
            return outcome.weights @ (linear - jnp.log1p(odds))
        return linear.sum() - log_product(1 + odds)

    def null_intercept(self, outcome: Data) -> Array:
        rate = mean(outcome.y, outcome)
        return jnp.log(rate / (1 - rate))

    def evaluate(self, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        odds = jnp.exp(-jnp.abs(predictor))
        y = outcome.y  # less the fitted probability, with no digit lost when that is near 0 or 1
        residual = jnp.where(predictor > 0, y - 1 + y * odds, y + (y - 1) * odds) / (1 + odds)
        return self.log_likelihood(outcome, predictor), weighted(residual, outcome.weights)

    def information(self, design: Array, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        matrix = cross_products(design, weighted(_variance(predictor), outcome.weights))
        return matrix, jnp.diag(matrix)

    def firth_outcome(self, design: Array, outcome: Data, coef: Array, inverse: Array) -> Data:
        """Each row weighs 1 plus its leverage, as in the data that Firth's score corresponds to."""
        leverage = _variance(coef @ design) * ((inverse @ design) * design).sum(axis=0)
        return outcome._replace(weights=weighted(1 + leverage, outcome.weights))


def _variance(predictor: Array) -> Array:
    odds = jnp.exp(-jnp.abs(predictor))
    return odds / (1 + odds) ** 2

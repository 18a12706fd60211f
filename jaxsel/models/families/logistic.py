"""Logistic regression."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.concordance import concordance
from jaxsel.models.data import Data, mean, weighted
from jaxsel.models.families.base import Family, PathEnd
from jaxsel.models.families.logs import log_near_one, log_product
from jaxsel.models.products import cross_products
from jaxsel.pytrees import record

_SUREST = math.log(1e5 - 1)  # a prediction is never surer than 1 - 1e-5, so one miss is not fatal


@record
class Bernoulli:
    """Disease, with the predictor as its log odds."""

    name: ClassVar[str] = "bernoulli"
    draws: ClassVar[tuple[str, ...]] = ("y",)
    binary: ClassVar[bool] = True

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        uniform = jax.random.uniform(key, predictor.shape, jnp.float64)
        return (uniform < jax.nn.sigmoid(predictor)).astype(float), None


class Logistic(Family):
    """A 0/1 outcome with log odds equal to the linear predictor."""

    name = "logistic"
    title = "Logistic regression"
    ratio = "odds_ratio"
    binary = True
    optional = ("weights",)
    distribution = Bernoulli
    path_end = PathEnd(relative=False, share=0.999)

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        # log(1 + exp(eta)) = max(eta, 0) + log(1 + exp(-|eta|)), which never overflows.
        linear = outcome.y * predictor - jnp.maximum(predictor, 0.0)
        odds = jnp.exp(-jnp.abs(predictor))
        if outcome.weights is not None:
            return outcome.weights @ (linear - log_near_one(odds))
        return linear.sum() - log_product(1 + odds)

    def null_intercept(self, outcome: Data) -> Array:
        rate = mean(outcome.y, outcome)
        return jnp.log(rate / (1 - rate))

    def evaluate(self, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        likely = predictor > 0  # one test for both uses, so that the derivative holds at 0 too
        odds = jnp.exp(jnp.where(likely, -predictor, predictor))
        y = outcome.y  # less the fitted probability, with no digit lost when that is near 0 or 1
        residual = jnp.where(likely, y - 1 + y * odds, y + (y - 1) * odds) / (1 + odds)
        return self.log_likelihood(outcome, predictor), weighted(residual, outcome.weights)

    def information(self, design: Array, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        matrix = cross_products(design, weighted(_variance(predictor), outcome.weights))
        return matrix, jnp.diag(matrix)

    def row_deviances(self, data: Data, predictor: Array) -> Array:
        against = jnp.clip((1 - 2 * data.y) * predictor, -_SUREST, _SUREST)
        return 2 * (jnp.maximum(against, 0.0) + log_near_one(jnp.exp(-jnp.abs(against))))

    def firth_outcome(self, design: Array, outcome: Data, coef: Array, inverse: Array) -> Data:
        """Each row weighs 1 plus its leverage, as in the data that Firth's score corresponds to."""
        leverage = _variance(coef @ design) * ((inverse @ design) * design).sum(axis=0)
        return outcome._replace(weights=weighted(1 + leverage, outcome.weights))

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        brier = mean((data.y - jax.nn.sigmoid(predictor)) ** 2, data)
        return {"concordance": concordance(predictor, data), "brier": brier}


def _variance(predictor: Array) -> Array:
    odds = jnp.exp(-jnp.abs(predictor))
    return odds / (1 + odds) ** 2

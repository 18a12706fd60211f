"""Logistic regression."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.concordance import concordance
from jaxsel.models.data import Data, mean, weighted, with_offset
from jaxsel.models.families.base import Family, PathEnd
from jaxsel.models.families.logs import log_near_one, log_product
from jaxsel.models.pattern import Pattern
from jaxsel.models.products import cross_products
from jaxsel.pytrees import record

_SUREST = math.log(1e5 - 1)  # a prediction is never surer than 1 - 1e-5, so one miss is not fatal
_HALVINGS = 56


@record
class Bernoulli:
    """Disease, with the predictor as its log odds."""

    name: ClassVar[str] = "bernoulli"
    draws: ClassVar[tuple[str, ...]] = ("y",)
    binary: ClassVar[bool] = True
    by_person: ClassVar[bool] = True

    def __call__(self, key: Array, predictor: Array) -> tuple[Array, None]:
        uniform = jax.random.uniform(key, predictor.shape, jnp.float64)
        return (uniform < jax.nn.sigmoid(predictor)).astype(float), None


class Logistic(Family):
    """A 0/1 outcome with log odds equal to the linear predictor.

    Attributes
    ----------
    repeated
        False promises that no frequency is above 1.
    """

    name = "logistic"
    title = "Logistic regression"
    ratio = "odds_ratio"
    binary = True
    optional = ("weights", "offset")
    distribution = Bernoulli
    path_end = PathEnd(relative=False, share=0.999)
    repeated: bool = True

    def adapted(self, pattern: Pattern) -> "Logistic":
        return self.changed(repeated=pattern.repeated)

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        # log(1 + exp(eta)) = max(eta, 0) + log(1 + exp(-|eta|)), which never overflows.
        predictor = with_offset(predictor, outcome.offset)
        linear = outcome.y * predictor - jnp.where(predictor > 0, predictor, 0.0)
        odds = _lesser_odds(predictor)
        if outcome.weights is not None and (self.repeated or outcome.worth is not None):
            return outcome.weights @ (linear - log_near_one(odds))
        return weighted(linear, outcome.weights).sum() - log_product(
            1 + weighted(odds, outcome.weights)
        )

    def null_intercept(self, outcome: Data) -> Array:
        rate = mean(outcome.y, outcome)
        if outcome.offset is None:
            return jnp.log(rate / (1 - rate))
        return intercept_for(rate, outcome.offset, outcome)

    def evaluate(self, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        whole = with_offset(predictor, outcome.offset)
        odds = _lesser_odds(whole)
        y = outcome.y  # less the fitted probability, with no digit lost when that is near 0 or 1
        residual = jnp.where(whole > 0, y - 1 + y * odds, y + (y - 1) * odds) / (1 + odds)
        return self.log_likelihood(outcome, predictor), weighted(residual, outcome.weights)

    def information(self, design: Array, outcome: Data, predictor: Array) -> tuple[Array, Array]:
        matrix = cross_products(design, weighted(_variance(predictor, outcome), outcome.weights))
        return matrix, jnp.diag(matrix)

    def separable(self, outcome: Data) -> bool:
        return isinstance(outcome, Data)

    def sway(self, change: Array) -> Array:
        return jnp.abs(change).max()

    def row_deviances(self, data: Data, predictor: Array) -> Array:
        against = jnp.clip(
            (1 - 2 * data.y) * with_offset(predictor, data.offset), -_SUREST, _SUREST
        )
        return 2 * (jnp.maximum(against, 0.0) + log_near_one(jnp.exp(-jnp.abs(against))))

    def firth_outcome(self, design: Array, outcome: Data, coef: Array, inverse: Array) -> Data:
        """Each row weighs 1 plus its leverage, as in the data that Firth's score corresponds to."""
        leverage = _variance(coef @ design, outcome) * ((inverse @ design) * design).sum(axis=0)
        return outcome._replace(weights=weighted(1 + leverage, outcome.weights))

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        predictor = with_offset(predictor, data.offset)
        brier = mean((data.y - jax.nn.sigmoid(predictor)) ** 2, data)
        return {"concordance": concordance(predictor, data), "brier": brier}


def intercept_for(rate: Array, offset: Array, data: Data) -> Array:
    """What to add to the log odds `offset` (n,) for a mean risk of `rate` in the rows of `data`."""

    def halve(_: Array, ends: Array) -> Array:
        low = mean(jax.nn.sigmoid(ends.mean() + offset), data) < rate
        return jnp.where(jnp.stack([low, ~low]), ends.mean(), ends)

    ends = jnp.log(rate / (1 - rate)) - jnp.stack([offset.max(), offset.min()])
    return lax.fori_loop(0, _HALVINGS, halve, ends).mean()


def _lesser_odds(predictor: Array) -> Array:
    """exp(-|eta|), by the test that its users make, so that their derivatives hold at 0 too."""
    return jnp.exp(jnp.where(predictor > 0, -predictor, predictor))


def _variance(predictor: Array, data: Data) -> Array:
    odds = jnp.exp(-jnp.abs(with_offset(predictor, data.offset)))
    return odds / (1 + odds) ** 2

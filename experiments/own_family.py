"""Probit regression, given only by its log-likelihood. Every method then works with it.

python -m experiments.own_family
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

import jaxsel
from jaxsel.models.data import Data, weighted


class Probit(jaxsel.Family):
    """A 0/1 outcome whose probability is the normal distribution function of the predictor."""

    name = "probit"
    binary = True

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        return weighted(log_ndtr((2 * outcome.y - 1) * predictor), outcome.weights).sum()


def draw(key: Array, predictor: Array) -> tuple[Array, None]:
    """Outcomes from the same model."""
    return jnp.heaviside(predictor + jax.random.normal(key, predictor.shape), 0.0), None


STUDY = jaxsel.Study(
    name="own-family",
    replicates=200,
    scenarios=[
        {
            "name": "probit",
            "covariates": {"x": {"count": 6}},
            "effects": {"x1": 0.6, "x2": -0.25},
            "outcome": {"distribution": draw, "intercept": -0.5},
            "sample": {"size": 150},
            "analysis": {"family": Probit()},
        }
    ],
    methods=[jaxsel.Stepwise(), jaxsel.ABE(), jaxsel.SSVS()],
)

if __name__ == "__main__":
    print(jaxsel.run(STUDY))

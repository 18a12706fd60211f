"""Poisson regression, given only by its log-likelihood. Every method then works with it.

python -m experiments.own_family
"""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

import jaxsel
from jaxsel.models.data import Data, weighted


class Poisson(jaxsel.Family):
    """Counts with a log link."""

    name = "poisson"

    def log_likelihood(self, outcome: Data, predictor: Array) -> Array:
        terms = outcome.y * predictor - jnp.exp(predictor) - gammaln(outcome.y + 1)
        return weighted(terms, outcome.weights).sum()


STUDY = jaxsel.Study(
    name="own-family",
    replicates=200,
    scenarios=[
        {
            "name": "counts",
            "covariates": {"x": {"count": 6}},
            "effects": {"x1": 0.4, "x2": -0.15},
            "outcome": {"distribution": "poisson", "intercept": 0.5},
            "sample": {"size": 150},
            "analysis": {"family": Poisson()},
        }
    ],
    methods=[jaxsel.Stepwise(), jaxsel.ABE(), jaxsel.SSVS()],
)

if __name__ == "__main__":
    print(jaxsel.run(STUDY))

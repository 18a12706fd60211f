"""A population: covariates, their effects, and an outcome."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models import Data
from jaxsel.models.data import ROLES
from jaxsel.precision import require_float64
from jaxsel.pytrees import Values, record
from jaxsel.simulate.covariates import Columns, Source, combine, product
from jaxsel.simulate.outcomes import Outcome


class People(NamedTuple):
    """n people. Every array is (n,)."""

    covariates: Columns
    y: Array
    time: Array | None = None
    strata: Array | None = None

    def data(self, terms: Sequence[str]) -> Data:
        """The data set with one column for each covariate or interaction in `terms`."""
        x = jnp.stack([product(self.covariates, term) for term in terms], axis=1)
        return Data(x, **{name: a for name, a in self._asdict().items() if name in ROLES})

    def take(self, rows: Array) -> "People":
        """Some of the people."""
        return jax.tree.map(lambda values: values[rows], self)


@record
class Population:
    """How people arise. The linear predictor is `intercept` plus the `effects` of the terms."""

    covariates: Source
    effects: Mapping[str, Values]
    outcome: Outcome
    intercept: Values = 0.0

    def predictor(self, covariates: Columns) -> Array:
        """The linear predictor of each person."""
        return self.intercept + combine(covariates, self.effects)


def draw_population(key: Array, population: Population, size: int) -> People:
    """Draw `size` independent people."""
    require_float64()
    covariate_key, outcome_key = jax.random.split(key)
    covariates = population.covariates(covariate_key, size)
    return People(covariates, *population.outcome(outcome_key, population.predictor(covariates)))

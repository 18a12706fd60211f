"""A population: covariates, their effects, and an outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from jaxsel.models import Data
from jaxsel.models.data import ROLES, with_offset
from jaxsel.precision import require_float64
from jaxsel.pytrees import Values, record, static
from jaxsel.simulate.covariates import Columns, Source, combine, product
from jaxsel.simulate.margins import Margin
from jaxsel.simulate.outcomes import Outcome

OUTCOME, STRATUM, OFFSET = "outcome", "(stratum)", "(offset)"


class People(NamedTuple):
    """n people. Every array is (n,)."""

    covariates: Columns
    y: Array
    time: Array | None = None
    strata: Array | None = None
    entry: Array | None = None
    offset: Array | None = None

    def data(self, terms: Sequence[str]) -> Data:
        """The data set with one column for each covariate or interaction in `terms`."""
        x = jnp.stack([product(self.covariates, term) for term in terms], axis=1)
        return Data(x, **{name: a for name, a in self._asdict().items() if name in ROLES})

    def take(self, rows: Array) -> "People":
        """Some of the people."""
        return jax.tree.map(lambda values: values[rows], self)


@record
class DrawnEffect:
    """An effect that differs between replicates: 0 with the probability `absent`, else a draw."""

    margin: Margin
    absent: Values = 0.0

    def __call__(self, key: Array) -> Array:
        size, presence = jax.random.normal(key, (2,), jnp.float64)
        return jnp.where(ndtr(presence) < self.absent, 0.0, self.margin(size))


@record
class Population:
    """How people arise. The linear predictor is `intercept` plus the `effects` of the terms.

    Attributes
    ----------
    drawn_effects
        Those that `realised` draws anew.
    consequences
        Covariates that are derived after the outcome, which they know as `OUTCOME`, in the order
        of `consequence_names`.
    stratified
        Whether the covariate `STRATUM` labels strata, on which the outcome then depends.
    """

    covariates: Source
    effects: Mapping[str, Values]
    outcome: Outcome
    intercept: Values = 0.0
    drawn_effects: Mapping[str, DrawnEffect] | None = None
    consequences: tuple[Callable[[Columns], Array], ...] = ()
    consequence_names: tuple[str, ...] = static(default=())
    stratified: bool = static(default=False)

    def predictor(self, covariates: Columns) -> Array:
        """The linear predictor of each person."""
        return self.intercept + combine(covariates, self.effects)

    def realised(self, key: Array) -> "Population":
        """The population of one replicate."""
        drawn = sorted((self.drawn_effects or {}).items())
        effects = {term: draw(jax.random.fold_in(key, j)) for j, (term, draw) in enumerate(drawn)}
        return replace(self, effects={**self.effects, **effects}, drawn_effects=None)


def draw_population(key: Array, population: Population, size: int) -> People:
    """Draw `size` independent people."""
    require_float64()
    covariate_key, outcome_key = jax.random.split(key)
    covariates = population.covariates(covariate_key, size)
    strata = {"strata": covariates[STRATUM].astype(jnp.int32)} if population.stratified else {}
    offset = covariates.get(OFFSET)
    predictor = with_offset(population.predictor(covariates), offset)
    y, time, *others = population.outcome(outcome_key, predictor, **strata)
    for name, derive in zip(population.consequence_names, population.consequences, strict=True):
        covariates[name] = derive({OUTCOME: y} | covariates)
    return People(covariates, y, time, **strata, **{"offset": offset} | dict(*others))

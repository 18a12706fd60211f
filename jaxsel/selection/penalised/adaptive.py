"""The adaptive lasso's penalty factors."""

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import mean
from jaxsel.pytrees import Values, when
from jaxsel.selection.penalised.criteria import chosen, cross_validated
from jaxsel.selection.penalised.fitting import Specification
from jaxsel.selection.penalised.refits import Refitter
from jaxsel.status import Status

_RIDGE_PENALTIES = 100


def adapted(specification: Specification, power: Values, held: Array) -> Specification:
    """With each term's factor divided by a `power` of its size in a first fit.

    The size is the SD of the term's part of the predictor, over the root of its number of columns.
    """
    ridge = specification._replace(l1_ratio=0.0, standardize=True)
    problem, groups, factors = ridge.problem, ridge.groups, ridge.factors
    data, scaled = problem.data, ridge.standardised(problem.data)
    coef, aliased, status = Refitter(problem, scaled.design, data, len(data.y))(scaled.usable)
    exists = (status == Status.OK) & ~aliased.any() & (scaled.usable.sum() < problem.size)

    def by_ridge(_: Array) -> Array:
        return chosen(cross_validated(ridge, ridge.grid(_RIDGE_PENALTIES), held), None, False).coef

    coef = when(~exists, by_ridge, scaled.restored(coef, problem.model.intercepts))
    parts = groups.total((coef[:, None] * problem.columns).T).T
    variance = mean((parts - mean(parts, data)[:, None]) ** 2, data)
    size = jnp.sqrt(variance / jnp.maximum(groups.total(scaled.usable), 1))
    return specification._replace(factors=jnp.where(factors > 0, factors * size**-power, 0.0))

"""Standard errors that do not rely on the likelihood's own variance."""

import jax.numpy as jnp
from jax import Array

from jaxsel.models.ordering import (
    group_starts,
    running_max,
    running_sum,
    sort_order,
    take,
)
from jaxsel.models.problem import Problem
from jaxsel.models.products import cross_products, times


def sandwich(problem: Problem, coef: Array, bread: Array) -> Array:
    """The covariance (k, k) from the spread of the scores of the independent units."""
    family, data, unit = problem.model.family, problem.data, problem.model.unit
    scores = family.scores(problem.design, problem.outcome, coef)
    copies = data.copies() if unit == family.unit else data.draws
    if unit is not None:
        order = sort_order([labels := getattr(data, unit)])
        starts = group_starts([take(labels, order)])
        scores = running_sum(take(scores, order), starts) * jnp.roll(starts, -1)
        copies = None if copies is None else running_max(take(copies, order), starts)
    each = None if copies is None else 1 / jnp.where(copies > 0, copies, 1.0)
    return times(times(bread, cross_products(scores, each)), bread)

"""The covariance of one fit: the likelihood's own, or the sandwich that does not rely on it."""

from typing import Any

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
from jaxsel.models.sweep import inverse, sweep


def fit_covariance(problem: Problem, fit: Any) -> Array:
    """(k, k) for a `Fit` to one data set, in terms of the centred columns."""
    family, bread = problem.model.family, fit.inverse_information
    if problem.model.robust:
        return sandwich(problem, fit.coef, bread)
    if problem.model.firth:
        outcome = family.firth_outcome(problem.design, problem.outcome, fit.coef, bread)
        matrix, _ = family.information(problem.design, outcome, fit.coef @ problem.design)
        return inverse(sweep(matrix, fit.columns, jnp.zeros(len(matrix))).tableau, fit.columns)
    return bread * family.dispersion.scale(fit.value, fit.columns.sum(), problem.data).variance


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

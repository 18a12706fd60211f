"""Wald tests that cannot be read from the information: robust ones, and pooled ones."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models.newton import Fit
from jaxsel.models.pooling import complete_df, d1_df, imputations
from jaxsel.models.problem import Problem
from jaxsel.models.sandwich import fit_covariance
from jaxsel.models.sweep import ALIASED, border, inverse, sweep


def wald_tests(problem: Problem, fit: Fit, columns: Array, filled: Array) -> tuple[Array, Array]:
    """For the terms of `fit` that have the (T, width) design `columns`: statistics and df.

    A statistic is on the scale of chi-squared. Over its own degrees of freedom it is referred to F,
    with the second result as those of the denominator.
    """
    spread, width = fit.spread, fit.columns.sum()
    within = fit_covariance(problem, fit) if spread is None else spread.within

    def one(columns: Array, active: Array) -> tuple[Array, Array]:
        block = columns[:, None], columns
        least = ALIASED * jnp.diag(within[block])
        tableau, _ = sweep(border(within[block], fit.coef[columns]), active, least)
        if spread is None:
            return -tableau[-1, -1], problem.size - width
        count = jnp.maximum(active.sum(), 1)
        increase = (inverse(tableau, active) * spread.between[block]).sum() / count
        df = d1_df(increase, count, imputations(problem), complete_df(problem, width))
        return -tableau[-1, -1] / (1 + increase), df

    return jax.vmap(one)(columns, filled & fit.columns[columns])

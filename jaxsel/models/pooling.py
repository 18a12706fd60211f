"""Rubin's rules: one estimate and one test from the fits to several imputations."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import frequencies
from jaxsel.models.problem import Problem
from jaxsel.models.products import cross_products


class Spread(NamedTuple):
    """The two parts of a pooled covariance. Both are (k, k)."""

    within: Array
    between: Array  # times 1 + 1 / m, for the number of imputations being finite

    @classmethod
    def of(cls, coefs: Array, covariances: Array) -> "Spread":
        """From the m fits."""
        count, centred = len(coefs), (coefs - coefs.mean(axis=0)).T
        between = cross_products(centred, None) * (1 + 1 / count) / (count - 1)
        return cls(covariances.mean(axis=0), between)


def imputations(problem: Problem) -> int:
    """m."""
    assert problem.imputed is not None
    return len(problem.imputed.size)


def complete_df(problem: Problem, width: Array) -> Array:
    """Had nothing been missing. A partial likelihood counts only events."""
    if problem.model.family.has_intercept:
        return jnp.maximum(problem.size - width, 1.0)
    return jnp.maximum(frequencies(problem.data) @ problem.data.y - width, 1.0)


def barnard_rubin(increase: Array, count: int, complete: Array) -> Array:
    """The degrees of freedom of one estimate, from its relative `increase` in variance."""
    share = increase / (1 + increase)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    return 1 / (share**2 / (count - 1) + 1 / observed)


def missing_information(increase: Array, df: Array) -> Array:
    """Its fraction of missing information."""
    return (increase + 2 / (df + 3)) / (increase + 1)


def d1_df(increase: Array, width: Array, count: int, complete: Array) -> Array:
    """The denominator's degrees of freedom in the D1 test of `width` coefficients.

    They are Reiter's (2007) where those exist, and otherwise those of Li and others (1991), but no
    more than one coefficient would have.
    """
    single, t = barnard_rubin(increase, count, complete), width * (count - 1.0)
    a, star = increase * t / (t - 2), (complete + 1) / (complete + 3) * complete
    near, far = star - 2 * (1 + a), star - 4 * (1 + a)
    terms = near / (1 + a) ** 2 + 8 * near / (1 + a) / far + 4 / (1 + a)
    terms += 4 / near + 16 * near / far**2 + 8 / far
    reiter = 4 + far / (1 + a**2 * terms / (t - 4))
    few = t * (1 + 1 / width) * (1 + 1 / increase) ** 2 / 2
    li = jnp.where(t > 4, 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2, few)
    several = jnp.where((t > 4) & (far > 0), reiter, jnp.minimum(li, single))
    return jnp.where(width > 1, several, single)

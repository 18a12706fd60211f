"""A Gaussian stand-in for the likelihood, under which the coefficients integrate out.

Each coefficient is split as ``base + increment``. The base has the spike's prior (or the only
prior, for the intercept and forced terms). The increment is zero unless the term is in, and then
makes up the difference to the slab. With the bases integrated out, what remains is a choice of
columns in a linear model, where a term enters or leaves by a pivot. Unlike rank-one updates of
the joint covariance, that stays accurate however narrow the spike is. Increments are measured in
their prior SDs.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxsel.selection.ssvs.posterior import Posterior

_RIDGE = 1e-9  # keeps the information positive definite; any surrogate leaves the chain exact
_CLOSE = 0.7  # the correlation from which two terms are also flipped as a pair


class Tuning(NamedTuple):
    """What warm-up adapts. It is frozen before any draw is kept."""

    centre: Array  # (k,) where the log-likelihood is expanded
    score: Array  # (k,)
    information: Array  # (k, k)
    error_precision: Array  # that of a linear model, which those two assume; else 1
    stiffness: Array  # 1 for independent proposals; above 1, they stay nearer to the last draw
    tempered_share: Array  # the share of proposals that discount the surrogate
    stretches: Array  # in each step

    def gain(self, old: Array, new: Array) -> Array:
        """The surrogate's change from the coefficients `old` to `new`."""
        slope = self.score - ((old + new) / 2 - self.centre) @ self.information
        return (slope * (new - old)).sum(axis=-1)


class Surrogate(NamedTuple):
    """The factorisations that proposals need. Vectors are (k,) and matrices (k, k)."""

    tuning: Tuning
    roots: Array  # (3, k, k) of the information, of `precision` and of `base_covariance`
    linear: Array  # h, where the surrogate is h'b - b'Hb / 2
    base_pull: Array  # precision times mean of the bases' prior
    base_covariance: Array  # given the increments
    precision: Array  # of the increments, all in, with the bases integrated out
    coupling: Array  # the bases' precision times the increments' prior SD
    slab_distance: Array  # (T,) the squared length of each term's prior mean increment
    pull: Array  # the increments' linear term, less what `linear` adds to it
    close_ranks: Array  # (T, T) for each free term, a running count of those that can replace it
    prior_table: Array

    def localised(self, coef: Array, trust: Array, noise: Array) -> Array:
        """The linear term of the surrogate to the power `trust`, times a pseudo-observation about
        `coef` that has the rest of the stiffness."""
        weight = self.tuning.stiffness - trust
        pseudo = weight * (coef @ self.tuning.information)
        return trust * self.linear + pseudo + jnp.sqrt(weight) * noise

    def increment_linear(self, linear: Array) -> Array:
        """The increments' linear term, for a likelihood with the linear term `linear`."""
        return (linear @ self.base_covariance) * self.coupling + self.pull

    def coef(self, linear: Array, increment: Array, noise: Array) -> Array:
        """Draw the whole coefficients, given the increments."""
        pull = linear + self.base_pull + self.coupling * increment
        return pull @ self.base_covariance + noise


def expand(posterior: Posterior, coefs: Array, stiffness: Array, everywhere: Array) -> Tuning:
    """Expand the log-likelihood about the chains' positions `coefs` (chains, k)."""
    centre, score, information, precision = posterior.expansion(coefs, everywhere)
    ridge = _RIDGE * (jnp.diag(information) + 1 / posterior.slab_variance)
    information += jnp.diag(ridge)
    return Tuning(centre, score, information, precision, stiffness, jnp.zeros(()), jnp.int32(0))


def factorise(posterior: Posterior, tuning: Tuning) -> Surrogate:
    """Integrate out the bases."""
    indicators = posterior.indicators
    covariate = posterior.by_column(jnp.ones_like(indicators.free))
    always = posterior.by_column(indicators.w == 1)
    base_precision = covariate / jnp.where(
        always, posterior.slab_variance, posterior.spike_variance
    )
    base_mean = jnp.where(always, posterior.slab_mean, 0.0)
    unit = jnp.sqrt(posterior.slab_variance - posterior.spike_variance)
    coupling, increment_mean = base_precision * unit, posterior.slab_mean / unit

    # The intercept's prior ties the centred coefficients together, so it joins the likelihood.
    loading = posterior.intercept_loading / posterior.intercept_variance
    curvature = tuning.stiffness * tuning.information + jnp.outer(
        loading, posterior.intercept_loading
    )
    base_pull = base_precision * base_mean + loading * posterior.intercept_mean
    factor = _cholesky(curvature + jnp.diag(base_precision))
    base_root = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
    base_covariance = base_root.T @ base_root
    absorbed = unit[:, None] * curvature @ base_covariance
    # H - H G H equals H G D, which has no cancellation.
    precision = absorbed * coupling
    precision = (precision + precision.T) / 2 + jnp.eye(len(unit))
    pull = (loading * posterior.intercept_mean) @ base_covariance * coupling
    pull += increment_mean - absorbed @ (base_precision * base_mean)
    terms = posterior.terms
    columns = terms.columns + posterior.problem.model.intercepts
    return Surrogate(
        tuning,
        jnp.stack([_cholesky(tuning.information).T, _cholesky(precision).T, base_root]),
        tuning.score + tuning.information @ tuning.centre,
        base_pull,
        base_covariance,
        precision,
        coupling,
        jnp.where(terms.filled, increment_mean[columns] ** 2, 0.0).sum(axis=1),
        pull,
        _close_terms(posterior, precision) @ np.tri(len(indicators.w)).T,
        indicators.table(),
    )


def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def _close_terms(posterior: Posterior, precision: Array) -> Array:
    terms, free = posterior.terms, posterior.indicators.free
    scale = jnp.sqrt(jnp.diag(precision))
    close = jnp.abs(precision) > _CLOSE * scale * scale[:, None]
    columns = jnp.where(terms.filled, terms.columns, terms.columns[:, :1])
    columns += posterior.problem.model.intercepts
    close = close[columns].any(axis=1)[:, columns].any(axis=2)
    return close & free & free[:, None] & ~jnp.eye(len(free), dtype=bool)

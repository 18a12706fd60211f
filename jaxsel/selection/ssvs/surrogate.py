"""A Gaussian stand-in for the likelihood, under which the coefficients integrate out.

Each coefficient is split as ``base + increment``. The base has the spike's prior (or the only
prior, for the intercept and forced terms). The increment is zero unless the term is in, and then
makes up the difference to the slab. With the bases integrated out, what remains is a choice of
columns in a linear model, where a term enters or leaves by a pivot. Unlike rank-one updates of
the joint covariance, that stays accurate however narrow the spike is.
"""

from typing import NamedTuple

import jax.numpy as jnp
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

    def log_likelihood(self, coef: Array) -> Array:
        """The surrogate, up to a constant."""
        shift = coef - self.centre
        return ((self.score - 0.5 * shift @ self.information) * shift).sum(axis=-1)


class Surrogate(NamedTuple):
    """The factorisations that proposals need. Vectors are (k,) and matrices (k, k)."""

    tuning: Tuning
    information_root: Array
    linear: Array  # h, where the surrogate is h'b - b'Hb / 2
    base_precision: Array
    base_pull: Array  # precision times mean of the bases' prior
    base_covariance: Array  # given the increments
    base_root: Array
    precision: Array  # of the increments, all in, with the bases integrated out
    precision_root: Array
    increment_precision: Array
    increment_mean: Array
    pull: Array  # the increments' linear term, less what `linear` adds to it
    close: Array  # (T, T) pairs of free terms that can stand in for each other
    prior_table: Array

    def increment_linear(self, linear: Array) -> Array:
        """The increments' linear term, for a likelihood with the linear term `linear`."""
        return (linear @ self.base_covariance) * self.base_precision + self.pull

    def coef(self, linear: Array, increment: Array, noise: Array) -> Array:
        """Draw the whole coefficients, given the increments."""
        pull = linear + self.base_pull + self.base_precision * increment
        return pull @ self.base_covariance + noise @ self.base_root


def expand(posterior: Posterior, coefs: Array, stiffness: Array) -> Tuning:
    """Expand the log-likelihood about the chains' positions `coefs` (chains, k)."""
    centre, score, information, precision = posterior.expansion(coefs)
    ridge = _RIDGE * (jnp.diag(information) + 1 / posterior.slab_variance)
    return Tuning(centre, score, information + jnp.diag(ridge), precision, stiffness, jnp.zeros(()))


def factorise(posterior: Posterior, tuning: Tuning) -> Surrogate:
    """Integrate out the bases."""
    indicators = posterior.indicators
    covariate = posterior.by_column(jnp.ones_like(indicators.free))
    always = posterior.by_column(indicators.w == 1)
    base_precision = covariate / jnp.where(
        always, posterior.slab_variance, posterior.spike_variance
    )
    base_mean = jnp.where(always, posterior.slab_mean, 0.0)
    increment_precision = 1 / (posterior.slab_variance - posterior.spike_variance)

    # The intercept's prior ties the centred coefficients together, so it joins the likelihood.
    loading = posterior.intercept_loading / posterior.intercept_variance
    curvature = tuning.stiffness * tuning.information + jnp.outer(
        loading, posterior.intercept_loading
    )
    base_pull = base_precision * base_mean + loading * posterior.intercept_mean
    factor = _cholesky(curvature + jnp.diag(base_precision))
    base_root = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
    base_covariance = base_root.T @ base_root
    absorbed = curvature @ base_covariance
    # H - H G H equals H G D, which has no cancellation.
    precision = absorbed * base_precision
    precision = (precision + precision.T) / 2 + jnp.diag(increment_precision)
    pull = (loading * posterior.intercept_mean) @ base_covariance * base_precision
    pull += increment_precision * posterior.slab_mean - absorbed @ (base_precision * base_mean)
    return Surrogate(
        tuning,
        _cholesky(tuning.information).T,
        tuning.score + tuning.information @ tuning.centre,
        base_precision,
        base_pull,
        base_covariance,
        base_root,
        precision,
        _cholesky(precision).T,
        increment_precision,
        posterior.slab_mean,
        pull,
        _close_terms(posterior, precision),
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
